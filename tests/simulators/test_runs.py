"""Whole runs on imitated simulators: evaluation in a borrowed env, curricula, resuming, logs and export."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from lightning import Callback

from lightning_rl import PPO, SAC, EnvData
from lightning_rl.runs.checkpoint import SECTION, read_checkpoint
from tests.helpers import assert_same_weights, curves, fit, run_cli, tiny
from tests.simulators.imitations import FALL, LIMIT, IsaacLab, OnlyOnce, ProtocolEnv

pytestmark = pytest.mark.usefixtures("imitated")
SIZES = {"num_envs": 2, "eval_every": 14, "eval_episodes": 2}  # an evaluation after every 7 steps of the batch


class Curriculum(Callback):
    """At each cycle's start, and whether the terrain was then as the last cycle left it."""

    def __init__(self):
        self.clocks, self.levels = [], []

    def on_train_batch_end(self, trainer, agent, *_):
        data = agent.run.data
        self.clocks.append(data.call("common_step_counter"))
        self.levels.append(data.call("scene").terrain.terrain_levels.tolist())


@pytest.mark.parametrize("env", ["mjlab:Task", "isaaclab:Task"])
def test_evaluating_and_resuming_leave_the_curriculum_to_training(env, tmp_path):
    seen, settings = Curriculum(), SIZES | {"stagger_episodes": False}
    agent = fit(tiny(PPO, rollout_steps=7), EnvData(env, 14, **settings), tmp_path, callbacks=[seen])
    assert agent.progress.evaluations[-1].mean == (FALL + LIMIT) / 2
    assert env == "mjlab:Task" or IsaacLab.latest.is_closed
    with pytest.warns(UserWarning, match="open episodes start again, in the curriculum that it had reached"):
        last = tmp_path / "checkpoints/last.ckpt"
        fit(tiny(PPO, rollout_steps=7), EnvData(env, 28, **settings), tmp_path, ckpt_path=last, callbacks=[seen])
    assert seen.clocks == [7, 14]
    assert np.diff(seen.levels, axis=0).tolist() == [[2, 1]]  # one level for each episode that training finished
    assert curves(tmp_path)["Episode_Reward/speed"] == [(14, 7), (28, 7)]
    assert read_checkpoint(last)[SECTION]["data"]["simulator"]["clock"] == 14


def test_one_env_serves_a_whole_run_and_replay_does_not_reach_across_an_evaluation():
    make = OnlyOnce()
    data = EnvData(make, 42, vectorized=True, action_limit=2, stagger_episodes=False, **SIZES)
    agent = fit(tiny(SAC, update_every=2, updates=1, n_step=3), data)
    assert make.env.is_closed and [each.mean for each in agent.progress.evaluations] == [(FALL + LIMIT) / 2] * 3
    assert {(each.total_reward, each.length) for each in agent.progress.episodes} == {(FALL, FALL), (LIMIT, LIMIT)}
    columns = agent.run.stream.buffer.columns
    assert columns["vector"][1:42:2, 1].tolist() == [0, 1, 2, 3, 4, 0, 1] * 3
    assert agent.run.stream.buffer.successors(torch.tensor([11, 13]))[1].tolist() == [True, False]


def test_evaluation_waits_for_ten_episodes_unless_told_otherwise():
    data = EnvData(OnlyOnce(), num_envs=4, vectorized=True, env_kwargs={"limit": 1000})
    data.spaces()
    assert data.eval_every == 10 * 1000 * 4
    with pytest.warns(UserWarning, match="never sees their later steps"):
        tiny(PPO).prepare(EnvData(OnlyOnce(), num_envs=4, vectorized=True, eval_every=8))


def test_eval_env_kwargs_give_evaluation_an_env_of_its_own():
    data = EnvData(ProtocolEnv, 28, vectorized=True, eval_env_kwargs={"limit": 9}, stagger_episodes=False, **SIZES)
    agent = fit(tiny(PPO, rollout_steps=7), data)
    assert agent.progress.evaluations[-1].mean == (FALL + 9) / 2
    assert [each.step for each in agent.progress.episodes if each.length == LIMIT] == [10, 20]


def test_an_env_object_is_lent_and_left_open():
    agent = fit(tiny(PPO, rollout_steps=7), EnvData(env := ProtocolEnv(2), 14, eval_episodes=2))
    assert agent.progress.evaluations[-1].mean == (FALL + LIMIT) / 2 and not env.is_closed


class Saved(ProtocolEnv):
    names = ("state", "episode_length_buf")

    def state_dict(self):
        return {name: getattr(self, name) for name in self.names}

    def load_state_dict(self, state):
        vars(self).update(state)


def test_an_env_with_its_whole_state_resumes_exactly_and_one_with_a_part_restarts(tmp_path, monkeypatch):
    def train(env, steps, folder=None, **options):
        data = EnvData(env, steps, vectorized=True, **SIZES)
        return fit(tiny(PPO, rollout_steps=7), data, folder, **options).state_dict()

    last = tmp_path / "checkpoints/last.ckpt"
    train(Saved, 14, tmp_path)
    assert_same_weights(train(Saved, 28, ckpt_path=last), train(Saved, 28))
    monkeypatch.setattr(Saved, "names", ("largest_action",))
    train(Saved, 14, tmp_path / "part")
    with pytest.warns(UserWarning, match="start again"):
        train(Saved, 28, ckpt_path=tmp_path / "part/checkpoints/last.ckpt")


def test_the_recipe_can_be_tried_without_evaluation_and_with_one_setting_changed():
    recipe = "fit", "--config", "ppo/locomotion", "--model.hidden", "[8]", "--data.env", "mjlab:Task"
    recipe += "--data.num_envs", 2, "--data.steps", 40, "--data.eval_episodes", 0
    assert "eval_episodes is 0" in run_cli(*recipe, "--best_by", "evaluation").err
    changes = "--data.env_kwargs", "{sim.dt: 1, rewards: {speed: {weight: 2}}}", "--data.env_kwargs.sim.dt", 0.01
    outcome = run_cli(*recipe, *changes, "--data.env_kwargs.rewards.speed.weight", 3, "--out", "run")
    assert outcome.status == 0 and "/? steps" not in outcome.err  # its first rollout overshoots the budget
    stored = yaml.safe_load(Path("run/config.yaml").read_text())["data"]["init_args"]["env_kwargs"]
    assert stored == {"sim.dt": 0.01, "rewards": {"speed": {"weight": 3}}}


def test_the_commands_serve_a_simulator(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    env = "--data.env", "mjlab:Task", "--data.num_envs", 2
    assert "No fault" in run_cli("check", "--data.env", "isaaclab:Task", "--seconds", 0).out
    sizes = "--model.rollout_steps", 12, "--model.hidden", "[8]", "--data.steps", 48
    assert run_cli("fit", "--model", "PPO", *env, *sizes, "--out", "run").status == 0
    assert "mean return 4.00" in run_cli("test", "--ckpt_path", "run").out
    assert run_cli("report", "run", "--out", "report").status == 0
    assert "Curriculum/clock, Episode_Reward/speed, Metrics/height" in (tmp_path / "report/index.html").read_text()
    assert run_cli("export", "--ckpt_path", "run", "--out", "policy.onnx").status == 0
    session = onnxruntime.InferenceSession("policy.onnx")
    assert [port.name for port in session.get_outputs()] == ["actions"]
    metadata = session.get_modelmeta().custom_metadata_map
    assert (metadata["joint_names"], metadata["default_joint_pos"]) == ("hip,knee", "0.5,-1.0")
    assert metadata["clip"] == "-1;1,-2;2" and json.loads(metadata["robot"])["step_dt"] == 0.02
