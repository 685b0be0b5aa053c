"""A StopIteration or a sys.exit(0) in the user's code is a failure, and a signal to a worker is none."""

import os
import signal
import sys
from functools import partial
from pathlib import Path

import pytest
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from lightning import Callback

from lightning_rl import PPO, EnvData, InputError, MultiAgentData, RunError, compare
from lightning_rl.envs.batched.journaled_env import Start
from lightning_rl.envs.batched.pool import ProcessPool
from lightning_rl.envs.making import EnvRecipe
from lightning_rl.runs.folder import read_summary
from tests.agents.envs import Scripted
from tests.helpers import AtStep, fit, run_cli, tiny
from tests.toy_envs import Counter

WAYS = {"StopIteration": lambda: next(iter(())), "SystemExit": lambda: sys.exit(0)}
each_way = pytest.mark.parametrize("way", WAYS)


def quitting(base, way, method, **options):
    """An env whose method quits at its second call."""
    env = base(**options)
    sound, calls = getattr(env, method), iter([True])
    setattr(env, method, lambda *given, **named: sound(*given, **named) if next(calls, False) else WAYS[way]())
    return env


def data_of(form, way, method):
    one = partial(quitting, Counter, way, method)
    options = {"steps": 40, "num_envs": 2, "eval_episodes": 0}
    if form == "team":
        return MultiAgentData(partial(quitting, Scripted, way, method), **options)
    if form == "batch":
        return EnvData(lambda num_envs: SyncVectorEnv([one] * num_envs), vectorized=True, **options)
    return EnvData(one, subprocesses=form == "workers", **options)


@each_way
@pytest.mark.parametrize("method", ["step", "reset"])
@pytest.mark.parametrize("form", ["plain", "workers", "batch", "team"])
def test_training_fails(form, method, way):
    with pytest.raises(RunError, match=f"raised {way}"):
        fit(tiny(PPO), data_of(form, way, method))


def rows_run_out(way):
    return quitting(Counter, way, "step")


def never_made(way):
    WAYS[way]()


@each_way
@pytest.mark.parametrize("maker", ["rows_run_out", "never_made"])
@pytest.mark.parametrize("command", ["check", "test --random", "record --random --episodes 2 --out log"])
def test_commands_fail(command, maker, way):
    outcome = run_cli(*command.split(), f"--data.env={__name__}:{maker}", f"--data.env_kwargs={{way: {way}}}")
    assert outcome.status and way in outcome.err


@each_way
def test_evaluation_and_rules_fail(way):
    with pytest.raises(RunError, match=f"raised {way}.* evaluated"):
        fit(tiny(PPO), EnvData(Counter, 10, eval_env=partial(rows_run_out, way)))
    with pytest.raises(InputError, match=f"raised {way}"):
        compare({"rule": lambda obs: WAYS[way](), "random": "random"}, data=EnvData(Counter), episodes=2)


@each_way
@pytest.mark.parametrize(
    "hook",
    [
        "train_epoch_start",
        "train_batch_end",
        "validation_start",
        "validation_batch_end",
        "train_epoch_end",
        "train_end",
    ],
)
def test_a_callback_fails_the_run(hook, way):
    callback = type("Quitting", (Callback,), {f"on_{hook}": lambda *_, **__: WAYS[way]()})()
    with pytest.raises(RunError, match=f"raised {way}"):
        fit(
            tiny(PPO),
            EnvData(Counter, 20, eval_every=10, eval_episodes=1),
            "run",
            callbacks=[callback],
            num_sanity_val_steps=0,
        )
    assert read_summary(Path("run"))["status"] == "failed"


@each_way
@pytest.mark.parametrize("method", ["build", "update", "held_out_losses"])
def test_an_algorithm_fails_the_command(method, way, monkeypatch):
    monkeypatch.setattr(PPO, method, lambda *_, **__: WAYS[way]())
    outcome = run_cli("fit", "--model=PPO", "--model.rollout_steps=10", "--data.env=CartPole-v1", "--data.steps=10")
    assert outcome.status == 1 and f"error: Your code raised {way}" in outcome.err


@pytest.mark.posix
def test_sigterm_without_checkpoints_is_no_success():
    with pytest.raises(SystemExit) as stop:
        fit(tiny(PPO), EnvData(Counter, 40), callbacks=[AtStep(10, lambda _: signal.raise_signal(signal.SIGTERM))])
    assert stop.value.code == 143


def test_a_module_that_exits_as_it_is_imported_is_named():
    Path("script.py").write_text("raise SystemExit(0)\n")
    for options in (["--random", "--data.env=script:Env"], ["--policy=script:rule", "--data.env=CartPole-v1"]):
        outcome = run_cli("test", *options)
        assert outcome.status == 2 and "SystemExit: 0 (script.py, line 1)" in outcome.err


def test_a_close_that_exits_only_closes():
    class Game(Counter):
        def close(self):
            sys.exit()

    agent = fit(tiny(PPO), EnvData(Game, 20, eval_episodes=2))
    assert (agent.progress.steps, agent.progress.evaluations[-1].mean) == (20, 3)


def in_workers(num_envs, way=None):
    class Failing(Counter):
        def step(self, action):
            return os._exit(0) if way == "crash" else WAYS[way]() if way else super().step(action)

    return AsyncVectorEnv([Counter] * (num_envs - 1) + [Failing])


@pytest.mark.parametrize(
    ("way", "message"), [("crash", "lost its worker"), ("SystemExit", "lost its worker"), ("StopIteration", "raised")]
)
def test_a_failed_worker_of_a_batch_is_one_line(way, message):
    env = [f"--data.env={__name__}:in_workers", "--data.vectorized=true", f"--data.env_kwargs={{way: {way}}}"]
    outcome = run_cli("check", *env, "--data.num_envs=2")
    assert outcome.status == 1 and "ERROR" not in outcome.out
    assert outcome.err.count("\n") == 1 and f"in_workers {message}" in outcome.err


@pytest.mark.posix
def test_workers_outlast_what_is_sent_to_the_process_group():
    def send_all(processes):
        for process in processes:
            for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP, signal.SIGTERM, signal.SIGINT):
                os.kill(process.pid, number)

    pool = ProcessPool(EnvRecipe(Counter), 1)
    send_all(pool.envs.processes)
    assert pool.call("begin", {0: Start(0, None, 0, 0)}) == [0]
    pool.close()

    class Sending(Callback):
        def on_train_batch_end(self, *_):
            send_all(batch.processes)

    batch = in_workers(2)
    assert fit(tiny(PPO), EnvData(batch, 60, eval_episodes=0), callbacks=[Sending()]).progress.steps == 60
    assert len(batch.reset()[0]) == 2  # it is left open
    batch.close()


def test_help_is_no_failure_where_a_library_has_wrapped_exit(monkeypatch):
    def exit(code=0, original=sys.exit):  # as wandb does
        original(code)

    monkeypatch.setattr(sys, "exit", exit)
    assert run_cli("report", "--help").status == 0
    assert run_cli("check", f"--data.env={__name__}:never_made", "--data.env_kwargs={way: SystemExit}").status
