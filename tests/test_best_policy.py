"""Which policy a run folder hands over, and that no figure comes from an episode that was cut."""

import json
import signal
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from gymnasium import Env, make, register, spaces
from gymnasium.vector import SyncVectorEnv
from lightning import Callback

from lightning_rl import DQN, PPO, TSRL, EnvData, MultiAgentData, OfflineData, compare, load
from lightning_rl.acting import player
from lightning_rl.callbacks import RunCheckpoint, StopOnReward
from lightning_rl.experiments.trials.ranking import write_ranking
from lightning_rl.runs.checkpoint import read_checkpoint
from lightning_rl.utils.errors import InputError
from tests.helpers import AtStep, assert_same_run, assert_same_weights, fit, run_cli, tiny, trainer_for

LAST = "run/checkpoints/last.ckpt"


class Scripted(Env):
    """Pays what the test says, whatever the action: `pay` at each step, and `noise` times a number from its seed."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)
    pay, noise, length = 0.0, 0.0, 1

    def __init__(self, bonus=0.0):
        self.bonus = bonus

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.sign = 0, (-1) ** (seed or 0)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        reward = self.pay + self.bonus + self.noise * self.sign
        return np.zeros(1, np.float32), reward, self.time == self.length, False, {}


def batch(num_envs, max_episode_steps=None):
    return SyncVectorEnv([partial(make, "Scripted-v0", max_episode_steps)] * num_envs)


register("Scripted-v0", Scripted, vector_entry_point=batch)


@pytest.fixture
def script(monkeypatch):
    """Makes a callback that changes the env at the given steps of the run."""
    for name in ("pay", "noise", "length"):
        monkeypatch.setattr(Scripted, name, getattr(Scripted, name))

    class Script(Callback):
        def __init__(self, changes):
            self.changes = changes

        def on_train_batch_end(self, trainer, agent, *_):
            for name, value in self.changes.get(agent.progress.steps, {}).items():
                setattr(Scripted, name, value)

    return Script


def data(steps, **settings):
    return EnvData("Scripted-v0", steps, **{"eval_every": 10} | settings)


def best(folder="run"):
    found = json.loads(Path(folder, "summary.json").read_text())["best"]
    assert load(folder).progress.steps == found["step"]
    return found["step"], found["score"], found["by"]


@pytest.mark.parametrize(("episodes", "by"), [(2, "evaluation"), (0, "training")])
def test_a_policy_from_before_learning_neither_wins_nor_stops_the_run(script, episodes, by):
    Scripted.pay, callbacks = 9.0, [script({30: {"pay": 1.0}}), RunCheckpoint(window=5)]
    fit(
        tiny(DQN, warmup_steps=45),
        data(80, eval_episodes=episodes),
        "run",
        callbacks=[*callbacks, StopOnReward(5, 5, by)],
    )
    assert best() == (80, 1, by)


def test_a_run_that_stops_in_its_warm_up_hands_over_no_policy():
    fit(tiny(DQN, warmup_steps=45), data(80), "run", max_steps=2)
    with pytest.raises(InputError, match=r"once learning has begun.*last\.ckpt"):
        load("run")


@pytest.mark.parametrize(("noise", "winner"), [(0.0, 10), (9.0, 20)])
def test_a_lead_that_luck_explains_goes_to_the_later_policy(script, noise, winner):
    changes = {10: {"pay": 2.0}, 20: {"pay": 1.0, "noise": noise}, 30: {"pay": -2.0}}
    fit(tiny(PPO), data(30), "run", callbacks=[script(changes)])
    assert best()[0] == winner


def test_the_last_policy_competes_however_the_run_ends_and_resuming_stays_exact(script):
    def run(folder, *callbacks, **options):
        Scripted.pay, changes = 0.0, {30: {"pay": 5.0}, 40: {"pay": -1.0}}
        fit(tiny(PPO), data(40, eval_every=20), folder, callbacks=[script(changes), *callbacks], **options)

    run("limited", max_steps=3)
    with pytest.raises(SystemExit):
        run("run", AtStep(30, lambda _: signal.raise_signal(signal.SIGTERM)))
    assert best("limited") == best() == (30, 5, "evaluation")
    fit(tiny(PPO), data(10, eval_every=1000), "short")
    assert best("short") == (10, 5, "evaluation")
    run("whole")
    Scripted.pay = 5.0
    fit(tiny(PPO), data(40, eval_every=20), "run", ckpt_path=LAST, callbacks=[script({40: {"pay": -1.0}})])
    assert_same_run("run", "whole")


@pytest.mark.parametrize(
    "change", [{}, {"eval_env_kwargs": {"bonus": 0}}, {"eval_seed": 3}, {"eval_episodes": 3}, {"eval_scenarios": [{}]}]
)
def test_other_evaluation_settings_start_the_record_anew_and_keep_the_earlier_policy(script, change):
    fit(tiny(PPO), data(10), "run")
    Scripted.pay = -1.0
    fit(tiny(PPO), data(20, **change), "run", ckpt_path=LAST)
    assert best()[0] == (20 if change else 10)
    kept = [read_checkpoint(path)["lightning_rl"]["progress"]["steps"] for path in Path("run").rglob("best*.old")]
    assert kept == [10] * bool(change)


def test_a_stored_run_goes_on_ranking_by_training_returns():
    stored = Path(__file__).parent / "released/format_2/PPO/checkpoints/last.ckpt"
    fit(load(stored), EnvData("CartPole-v1", 110, max_episode_steps=30, eval_episodes=1), "run", ckpt_path=stored)
    assert best()[2] == "training"


def test_every_command_says_which_checkpoint_a_folder_stands_for(capsys):
    fit(tiny(PPO), data(10), "run")
    said = f"Using the policy in {Path('run/checkpoints/best.ckpt')}."
    for command in (
        ["test", "--ckpt_path", "run"],
        ["export", "--ckpt_path", "run", "--out", "policy.pt2"],
        ["fit", "--init_from", "run", "--data.env", "Scripted-v0", "--data.steps", 10, "--out", "next"],
    ):
        assert run_cli(*command).err.count(said) == 1
    for use in (load, lambda run: compare([run, "random"])):
        capsys.readouterr()
        use("run")
        assert capsys.readouterr().err.count(said) == 1


def test_whatever_takes_an_untrained_policy_says_so(capsys):
    def says_so(use):
        capsys.readouterr()
        use()
        return "It is untrained" in capsys.readouterr().err

    fit(tiny(DQN, warmup_steps=45), data(10), "run")
    for command in (
        ["test", "--ckpt_path", "run"],
        ["export", "--ckpt_path", "run", "--out", "policy.pt2"],
        ["fit", "--init_from", "run", "--data.env", "Scripted-v0", "--data.steps", 10, "--out", "next"],
    ):
        assert "It is untrained" in run_cli(*command).err
    assert says_so(lambda: load("run").save("copy.ckpt"))
    assert says_so(lambda: load("copy.ckpt"))
    assert says_so(lambda: compare(["next", "random"], episodes=2))
    assert says_so(lambda: trainer_for().test(tiny(DQN), data(10), ckpt_path=LAST, verbose=False))
    fit(tiny(DQN, warmup_steps=45), data(60), "run", ckpt_path=LAST)
    fit(tiny(DQN, warmup_steps=45).init_from("run"), data(10), "warm")
    assert not says_so(lambda: [load("run"), load("warm")])


@pytest.mark.parametrize(("pay", "winner"), [(-1.0, 0), (0.0, 20)])
def test_the_policy_that_a_run_starts_from_competes(script, pay, winner):
    first = fit(tiny(PPO), data(10), "first")
    fit(tiny(PPO).init_from("first"), data(20), "run", callbacks=[script({10: {"pay": pay}})])
    assert best() == (winner, 0, "evaluation")
    if not winner:
        assert_same_weights(load("run").state_dict(), first.state_dict())


def test_pretraining_hands_over_no_policy():
    random = np.random.default_rng(0)
    log = {"observations": random.normal(size=(40, 3)), "actions": random.uniform(-1, 1, (40, 1))}
    log |= {"rewards": np.zeros(40), "timeouts": np.arange(40) % 10 == 9}
    logged = partial(OfflineData, log, 10, env="Pendulum-v1", max_episode_steps=10, eval_every=100, eval_episodes=1)
    fit(tiny(TSRL, tdm_steps=2, tdm_warmup_steps=1), logged(), "run", max_steps=1)
    assert not Path("run/checkpoints/best.ckpt").exists() and load(LAST).provenance.is_untrained
    fit(tiny(TSRL, tdm_steps=2, tdm_warmup_steps=1), logged(), "run", ckpt_path=LAST)
    assert best()[0] == 10 and not load("run").provenance.is_untrained


class Switching(Scripted):
    """Pays 2 for one action in the first 200 episodes, and from then on 1 for the other."""

    def follow_run(self, seed, episodes):
        self.is_second = episodes >= 200

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, float(action if self.is_second else 2 - 2 * action), *rest


register("Switching-v0", Switching)


@pytest.mark.parametrize("episodes", [1, 0])
def test_the_best_policy_is_that_of_the_task_that_the_run_has_reached(episodes):
    agent = partial(tiny, DQN, lr=0.2, gamma=0.5, buffer_size=60, epsilon=0.8, hidden=[])
    whole = fit(agent(), EnvData("Switching-v0", 500, eval_every=100, eval_episodes=episodes), "run")
    assert best()[0] > 200 and load("run").policy()(np.zeros(1)) == 1
    assert "mean return 1.00" in run_cli("test", "--ckpt_path", "run").out
    if episodes:
        assert_same_weights(
            whole.state_dict(), fit(agent(), EnvData("Switching-v0", 500, eval_episodes=0)).state_dict()
        )


def test_a_recording_says_when_its_last_episode_is_cut(script, monkeypatch):
    pytest.importorskip("minari")
    record, Scripted.length = partial(run_cli, "record", "--random", "--data.env", "Scripted-v0"), 3
    assert "unfinished" in record("--steps", 7, "--out", "cut").out
    assert "unfinished" not in record("--steps", 6, "--out", "whole").out
    monkeypatch.setattr(player, "LONGEST_EPISODE", 8)
    Scripted.length = None
    outcome = record("--out", "endless")
    assert outcome.status == 2 and "had not ended after 8 steps" in outcome.err and not Path("endless").exists()


@pytest.mark.parametrize("options", [{}, {"vectorized": True}])
def test_an_episode_that_a_resumed_run_starts_again_counts_from_its_new_start(script, monkeypatch, options):
    Scripted.pay, Scripted.length = 1.0, 7
    fit(tiny(PPO), data(20, num_envs=2, **options), "run")
    step = Scripted.step
    monkeypatch.setattr(Scripted, "step", lambda *given: (np.ones(1, np.float32), *step(*given)[1:]))
    with pytest.warns(UserWarning, match="differs from an unbroken"):
        agent = fit(tiny(PPO), data(60, num_envs=2, **options), "run", ckpt_path=LAST)
    assert [episode[1:3] for episode in agent.progress.episodes] == [(7, 7)] * 6


def test_an_episode_is_played_until_it_ends_by_itself(script):
    Scripted.pay, Scripted.length = 1.0, 12_000
    assert "mean return 12000.00" in run_cli("test", "--random", "--data.env", "Scripted-v0", "--episodes", 1).out


@pytest.mark.parametrize(
    "kind",
    [
        partial(EnvData, "Scripted-v0"),
        partial(EnvData, "Scripted-v0", num_envs=2, vectorized=True),
        partial(MultiAgentData, "mpe2.simple_spread_v4:parallel_env", env_kwargs={"max_cycles": 99}),
    ],
    ids=["single", "batched", "team"],
)
def test_an_episode_that_never_ends_has_no_return(script, monkeypatch, kind):
    if kind.func is MultiAgentData:
        pytest.importorskip("mpe2")
    monkeypatch.setattr(player, "LONGEST_EPISODE", 8)
    Scripted.length = None
    with pytest.warns(UserWarning, match="no score.*max_episode_steps"):
        assert fit(tiny(PPO), kind(steps=20), "run").progress.evaluations == []
    for command in (["test", "--ckpt_path", "run"], ["compare", "run", "random", "--out", "out"]):
        outcome = run_cli(*command)
        assert (outcome.status, outcome.out) == (2, "")
        assert "had not ended after 8 steps" in outcome.err
    limited = run_cli("test", "--ckpt_path", "run", "--data.max_episode_steps", 12, "--episodes", 1)
    assert "length 12" in limited.out, limited.err
    assert "after 12 steps" in run_cli("test", "--ckpt_path", "run", "--steps", 12).out


@pytest.mark.parametrize(("pay", "winner"), [(1.0, (20, None)), (-1.0, (10, -1))])
def test_a_policy_that_never_ends_its_episode_competes_with_what_it_earned(script, monkeypatch, pay, winner):
    monkeypatch.setattr(player, "LONGEST_EPISODE", 8)
    Scripted.pay = pay
    with pytest.warns(UserWarning, match="no score"):
        fit(tiny(PPO), data(20), "run", callbacks=[script({20: {"length": None}})])
    assert best()[:2] == winner


def test_runs_of_different_envs_are_compared_once_their_arguments_are_dropped():
    for bonus in (1, 2):
        fit(tiny(PPO), data(10, env_kwargs={"bonus": bonus}), f"run_{bonus}")
    outcome = run_cli("compare", "run_1", "run_2", "--data.env_kwargs", "null", "--episodes", 2, "--out", "out")
    assert outcome.status == 0, outcome.err
    assert Path("out/returns.csv").read_text().splitlines()[1].endswith("0.0,0.0")


@pytest.mark.parametrize(("held_out", "ranks"), [(None, [1, 1]), ({"bonus": 0}, [1, 2])])
def test_trials_are_ranked_together_only_if_one_env_scored_them(held_out, ranks):
    for bonus in (1, 2):
        fit(tiny(PPO), data(10, env_kwargs={"bonus": bonus}, eval_env_kwargs=held_out), f"out/seed_{bonus}")
    rows = write_ranking(Path("out"), ["seed_1", "seed_2"], {})
    assert [row["rank"] for row in rows] == ranks
    assert rows[1]["env"] == ("Scripted-v0" if held_out else "Scripted-v0 with env_kwargs.bonus=2")
