"""Lightning's habits hold."""

import copy
import json
import random
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning import Trainer
from lightning.pytorch.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger

from lightning_rl import DQN, PPO, SAC, TD3, EnvData, InputError, RunError, load
from lightning_rl.callbacks import RunCheckpoint, StopOnReward
from lightning_rl.runs.checkpoint import read_checkpoint
from tests.helpers import assert_same_run, assert_same_weights, curves, fit, run_cli, tiny, trainer_for
from tests.toy_envs import Counter, Faulty, Target


def pendulum(steps=100, **options):
    return EnvData("Pendulum-v1", steps=steps, **{"max_episode_steps": 10, "eval_episodes": 2} | options)


def test_a_bare_trainer_trains_to_the_budget_and_leaves_a_run_folder(capsys):
    agent = tiny(PPO)
    Trainer(accelerator="cpu").fit(agent, pendulum(110, eval_every=10))
    assert agent.trainer.max_epochs == -1  # Lightning's own 1000 would cut a long run short
    folder = Path("lightning_logs/version_0")
    files = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
    assert {name for name in files if not name.startswith(("events", ".", "hparams"))} == {
        *("config.yaml", "summary.json", "episodes.csv", "evaluations.csv"),
        *("checkpoints/best.ckpt", "checkpoints/last.ckpt"),
    }
    assert agent.progress.steps == 110
    assert (folder / "episodes.csv").read_text().splitlines()[0] == "step,return,length"
    assert {"train/return", "train/length", "loss/actor", "time/steps_per_second"} <= curves(folder).keys()
    shown = capsys.readouterr().err
    assert "110/110 steps" in shown
    assert "lightning-rl test --ckpt_path" in shown


def test_the_config_of_a_python_run_repeats_it_on_the_command_line_even_if_it_was_not_seeded():
    torch.rand(3)
    trainer_for("python").fit(tiny(SAC), pendulum())
    assert (
        run_cli("fit", "--config", "python/config.yaml", "--out", "command", "--trainer.accelerator", "cpu").status == 0
    )
    assert_same_run("python", "command")


def test_evaluating_more_changes_nothing_that_is_learned():
    class Careless(Counter):
        def step(self, action):
            obs, _, *rest = super().step(action)
            return obs, np.random.rand() + random.random() + float(torch.rand(())), *rest

    often, never = (
        fit(tiny(SAC), EnvData(Careless, steps=100, eval_every=10, eval_episodes=count)) for count in (3, 0)
    )
    assert len(often.progress.evaluations) == 10
    assert_same_weights(often.state_dict(), never.state_dict())


def test_max_steps_counts_cycles_and_the_run_resumes_from_there():
    fit(tiny(TD3), pendulum(eval_episodes=0), "whole")
    assert fit(tiny(TD3), pendulum(eval_episodes=0), "part", max_steps=4).progress.steps == 40
    fit(tiny(TD3), pendulum(eval_episodes=0), "elsewhere", ckpt_path="part/checkpoints/last.ckpt", max_steps=100)
    assert_same_run("whole", "elsewhere")


def test_a_second_fit_goes_on_with_the_same_trainer_and_starts_a_new_run_with_another():
    whole = fit(tiny(TD3), pendulum(200))
    agent = fit(tiny(TD3), pendulum(100), "run")
    agent.trainer.fit(agent, pendulum(200))
    assert_same_weights(whole.state_dict(), agent.state_dict())

    fit(agent, pendulum(10), "next")
    assert (agent.progress.steps, agent.progress.updates) == (10, 0)
    assert_same_weights(whole.actor.state_dict(), agent.actor.state_dict())
    assert not agent.run.stream.context.policy.warming_up  # a trained policy fills the buffer
    with pytest.raises(InputError, match="already holds a run"):
        fit(agent, pendulum(), "run")


def test_stock_callbacks_and_loggers_work():
    stock = ModelCheckpoint("stock", monitor="eval/return", mode="max")
    callbacks = [stock, EarlyStopping("eval/return", mode="max", patience=2), LearningRateMonitor()]
    agent = fit(
        tiny(TD3), EnvData(Counter, steps=1000, eval_every=20), "unused", logger=CSVLogger("logs"), callbacks=callbacks
    )
    assert agent.progress.steps == 60
    assert TD3.load_from_checkpoint(stock.best_model_path).progress.steps == 20
    assert "loss/critic" in Path("logs/lightning_logs/version_0/metrics.csv").read_text()
    assert Path("logs/lightning_logs/version_0/checkpoints/best.ckpt").is_file()
    with pytest.raises(InputError, match="holds a TD3, not a SAC"):
        SAC.load_from_checkpoint(stock.best_model_path)
    assert fit(tiny(TD3), EnvData(Counter, steps=40), "resumed", ckpt_path=stock.best_model_path).progress.steps == 40


def test_trainer_test_and_validate_evaluate_the_best_checkpoint():
    data = pendulum(eval_every=20)
    agent = fit(tiny(SAC), data, "run", callbacks=[RunCheckpoint(best_by="evaluation")])
    best = max(evaluation.mean for evaluation in agent.progress.evaluations)
    assert agent.trainer.validate(agent, data, ckpt_path="best", verbose=False)[0]["eval/return"] == pytest.approx(best)
    [tested] = trainer_for().test(SAC(hidden=[8, 8]), data, ckpt_path="run/checkpoints/best.ckpt", verbose=False)
    assert tested["test/length"] == 10
    assert tested["test/return"] != pytest.approx(best)  # other episodes


def test_best_needs_a_full_window_and_holds_the_weights_that_earned_it():
    class Fading(Counter):
        episodes = 0

        def reset(self, **options):
            self.episodes += 1
            self.reward = {1: 100.0, 4: 3.0, 5: 60.0, 6: 60.0}.get(self.episodes, 0.0)
            return super().reset(**options)

    def run(steps, folder):
        data = EnvData(Fading, env_kwargs={"limit": 10}, steps=steps, eval_episodes=0)
        fit(tiny(TD3), data, folder, callbacks=[RunCheckpoint(window=3)])
        return json.loads(Path(folder, "summary.json").read_text())["best"]

    assert run(20, "short") == {"score": None, "step": 20, "by": "training"}
    assert run(100, "long") == {"score": 410, "step": 60, "by": "training"}
    run(50, "before")
    best, before = read_checkpoint("long")["state_dict"], read_checkpoint("before/checkpoints/last.ckpt")["state_dict"]
    assert not any("target" in name for name in best)
    assert_same_weights(best, {name: before[name] for name in best})


def test_stop_on_reward_needs_a_full_window_and_stays_stopped_on_resume():
    def run(threshold, **options):
        return fit(
            tiny(TD3), EnvData(Counter, steps=200), "run", callbacks=[StopOnReward(threshold, window=10)], **options
        )

    assert run(3).progress.steps == 30
    assert json.loads(Path("run/summary.json").read_text())["status"] == "solved"
    assert run(3, ckpt_path="run/checkpoints/last.ckpt").progress.steps == 30
    assert run(3.01, ckpt_path="run/checkpoints/last.ckpt").progress.steps == 200


def test_info_keys_are_logged():
    fit(tiny(PPO), EnvData(Target, steps=40, max_episode_steps=5, log_info=["error"]), "run")
    assert {"train/error", "train/is_success", "eval/error", "eval/is_success"} <= curves("run").keys()


@pytest.mark.parametrize("limit", [5, 250])
def test_the_episode_limit_replaces_the_envs_own(limit):
    agent = fit(tiny(TD3, updates=1, update_every=50), pendulum(250, max_episode_steps=limit), "run")
    assert {episode.length for episode in agent.progress.episodes} == {limit}
    assert curves("run")["eval/length"][-1][1] == limit
    assert (agent.run.stream.buffer.columns["discount"][:250] > 0).all()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("observation", "returned an observation that is NaN or infinite at step 45"),
        ("reward", "returned a reward that is NaN or infinite at step 45"),
        ("raise", r"raised OSError: the valve is stuck \(toy_envs.py, line \d+\) at step 45"),
        ("huge", r"loss/critic became (infinite|NaN) at step 50"),
    ],
)
def test_a_fault_names_its_source_and_step_and_keeps_the_last_good_checkpoint(fault, message):
    data = EnvData(Faulty, env_kwargs={"fault": fault, "at": 45}, steps=200, eval_episodes=0)
    with pytest.raises(RunError, match=message):
        fit(tiny(TD3, batch_size=256), data, "run", callbacks=[RunCheckpoint(every=20)])
    assert load("run/checkpoints/last.ckpt").progress.steps == 40
    assert json.loads(Path("run/summary.json").read_text())["status"] == "failed"


def test_an_env_that_cannot_repeat_an_episode_gets_a_warning_and_a_new_one():
    class Unseeded(Counter):
        def observe(self):
            return np.random.default_rng().random(1, np.float32)

    fit(tiny(TD3), EnvData(Unseeded, steps=20), "run")
    with pytest.warns(UserWarning, match="did not repeat its open episode"):
        agent = fit(tiny(TD3), EnvData(Unseeded, steps=40), "run", ckpt_path="run/checkpoints/last.ckpt")
    assert [episode.step for episode in agent.progress.episodes][5:8] == [18, 23, 26]


def test_a_policy_takes_batches_and_a_copy_of_the_agent_has_its_own():
    agent = fit(tiny(DQN), EnvData("CartPole-v1", steps=40, eval_episodes=1))
    batch = np.random.default_rng(0).normal(size=(50, 4))
    actions = agent.policy()(batch)
    assert actions.tolist() == [agent.policy()(list(obs)) for obs in batch]
    twin = copy.deepcopy(load_without_trainer(agent))
    with torch.no_grad():
        twin.q[-1][-1].weight.neg_(), twin.q[-1][-1].bias.neg_()
    assert twin.policy()(batch).tolist() == (1 - actions).tolist()
    with pytest.raises(InputError, match=r"shape \(3,\)"):
        agent.policy()([1, 2, 3])


def load_without_trainer(agent):
    loaded = type(agent).from_checkpoint(agent.provenance.snapshot())
    loaded.policy()(np.zeros((50, 4)))
    return loaded


def test_mixed_precision_trains_and_keeps_float32_weights():
    agents = [fit(tiny(SAC), pendulum(), precision=precision) for precision in ("bf16-mixed", "32-true")]
    mixed, full = (agent.critics.weights[0] for agent in agents)
    assert mixed.dtype == torch.float32
    assert not torch.equal(mixed, full)
    torch.testing.assert_close(mixed, full, atol=0.05, rtol=0)
    with pytest.raises(InputError, match="precision 64-true"):
        fit(tiny(SAC), pendulum(), precision=64)


def test_testing_the_best_checkpoint_cannot_rewind_the_run():
    data = pendulum(eval_every=20)
    agent = fit(tiny(SAC), data, "run")
    table = Path("run/episodes.csv").read_text()
    agent.trainer.test(agent, data, ckpt_path="best", verbose=False)
    assert len(agent.progress.episodes) == 10
    with pytest.raises(InputError, match="replaced this run's weights"):
        agent.trainer.fit(agent, pendulum(200))
    assert Path("run/episodes.csv").read_text() == table


def test_the_way_of_ranking_survives_resuming_by_the_other_door():
    def best():
        return json.loads(Path("run/summary.json").read_text())["best"]

    fit(tiny(SAC), pendulum(40), "run", callbacks=[RunCheckpoint(best_by="evaluation")])
    assert run_cli("fit", "--resume", "run", "--data.steps", 60, "--trainer.accelerator", "cpu").status == 0
    assert best()["by"] == "evaluation"
    fit(tiny(SAC), pendulum(80), "run", ckpt_path="run/checkpoints/last.ckpt")
    assert best()["by"] == "evaluation"
    with pytest.raises(InputError, match="the run's own"):
        fit(tiny(SAC), pendulum(), "other", callbacks=[ModelCheckpoint(monitor="eval/return", filename="best")])


def test_assigning_to_a_setting_takes_effect_or_is_refused():
    agent = tiny(TD3)
    agent.lr = 0.05
    assert_same_weights(fit(agent, pendulum()).state_dict(), fit(tiny(TD3, lr=0.05), pendulum()).state_dict())
    with pytest.raises(InputError, match="hidden cannot change"):
        agent.hidden = [3]


def test_an_env_that_scales_its_action_in_place_resumes_exactly():
    class Halving(Counter):
        def step(self, action):
            action *= 0.5
            self.count += 1 + action[0]
            return self.observe(), 1.0, False, False, {}

    whole = fit(tiny(TD3), EnvData(Halving, steps=40, eval_episodes=0))
    fit(tiny(TD3), EnvData(Halving, steps=20, eval_episodes=0), "run")
    resumed = fit(tiny(TD3), EnvData(Halving, steps=40, eval_episodes=0), "run", ckpt_path="run/checkpoints/last.ckpt")
    assert_same_weights(whole.state_dict(), resumed.state_dict())


def test_cpu_seconds_add_up_over_resumes_and_are_unknown_in_another_folder():
    def spent(folder, steps, **options):
        start = time.process_time()
        fit(tiny(DQN), EnvData("CartPole-v1", steps, eval_episodes=0), folder, **options)
        return json.loads(Path(folder, "summary.json").read_text())["cpu_seconds"], time.process_time() - start

    counted, whole = spent("run", 300)
    assert 0 < counted <= whole + 0.05
    summary = Path("run/summary.json")
    summary.write_text(json.dumps(json.loads(summary.read_text()) | {"cpu_seconds": 100}))
    counted, whole = spent("run", 600, ckpt_path="run/checkpoints/last.ckpt")
    assert 100 < counted <= 100 + whole + 0.05
    assert spent("other", 700, ckpt_path="run/checkpoints/last.ckpt")[0] is None
