"""`unfamiliar`, from training to `inspect`, `compare`, a trace and an export."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete

from lightning_rl import BC, DQN, PPO, TD3, EnvData, OfflineData, compare, load
from lightning_rl.experiments.export import export_policy
from tests.helpers import ROOT, fit, run_cli, tiny


class Dial(gym.Env):
    """The level goes from `low` to `low` + 1 in five steps, and then to `last`. The gear is never 2."""

    observation_space = Dict(critic=Box(-1e3, 1e3, (1,)), gear=Discrete(3), level=Box(-1e3, 1e3, (1,)))
    action_space = Discrete(2)

    def __init__(self, low=0.0, last=None):
        self.levels = [*np.linspace(low, low + 1, 5), *([] if last is None else [last])]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def observe(self):
        level = self.levels[self.time % len(self.levels)]
        return {"critic": np.zeros(1, np.float32), "gear": self.time % 2, "level": np.float32([level])}

    def step(self, action):
        self.time += 1
        return self.observe(), float(action), self.time == len(self.levels), False, {}


def dials(steps=40, **arguments):
    return EnvData(f"{__name__}:Dial", steps, env_kwargs=arguments, eval_episodes=0)


def strange(agent, level, gear=0, **more):
    found = agent.policy().inspect({"gear": gear, "level": [level]} | more)
    assert found["unfamiliar"] == bool(len(found["unfamiliar_columns"]))
    return found["unfamiliar_columns"].tolist()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    fit(tiny(PPO, normalize_obs=False), dials(), folder := tmp_path_factory.mktemp("dial"))
    return folder


def test_inspect_names_the_columns_that_the_policy_reads(run):
    agent = load(run)
    assert [strange(agent, level) for level in (0, 1.04, 1.06, -0.06)] == [[], [], ["level"], ["level"]]
    assert strange(agent, 0.5, critic=[900]) == []
    found = agent.policy().inspect({"gear": [2, 1, 2], "level": [[0], [1], [7]]})
    assert found["unfamiliar"].tolist() == [True, False, True]
    assert found["unfamiliar_columns"].tolist() == [["gear", ""], ["", ""], ["level", "gear"]]


def test_a_resumed_run_has_the_record_of_an_unbroken_one():
    whole = fit(tiny(DQN), dials(60))
    fit(tiny(DQN), dials(30), "run")
    resumed = fit(tiny(DQN), dials(60), "run", ckpt_path="run/checkpoints/last.ckpt")
    assert resumed.input_form.seen.state() == whole.input_form.seen.state()
    assert whole.input_form.seen.steps == 60


def test_a_warm_start_keeps_what_its_checkpoint_saw(run):
    agent = fit(tiny(PPO, normalize_obs=False).init_from(run), dials(10, low=1.0))
    assert [strange(agent, level) for level in (0, 2, 3)] == [[], [], ["level"]]


@pytest.mark.filterwarnings("ignore:The dataset has no timeouts")
def test_a_log_counts_offline_and_mixed_in_under_its_own_names():
    log = pd.DataFrame({"clock": 1.7e9 + np.arange(9), "heat": np.arange(9.0), "valve": np.linspace(0, 1, 9)})
    roles = {"observations": ["clock", "heat"], "actions": "valve", "rewards": "r", "terminals": "done"}
    policy = fit(tiny(BC), OfflineData(log.assign(r=1, done=1), 1, columns=roles, held_out=0)).policy()
    assert not policy.inspect(log)["unfamiliar"].any()
    assert policy.inspect({"clock": 1.7e9 + 10, "heat": 3})["unfamiliar_columns"].tolist() == ["clock"]

    arrays = {"observations": np.tile([1, 0, 50.0], (9, 1)), "actions": np.zeros((9, 1)), "rewards": np.ones(9)}
    np.savez("log.npz", **arrays, terminals=np.ones(9), timeouts=np.zeros(9))
    agent = fit(tiny(TD3), EnvData("Pendulum-v1", 10, dataset="log.npz", eval_episodes=0))
    assert agent.policy().inspect([[1, 0, 50], [1, 0, 60]])["unfamiliar"].tolist() == [False, True]


def test_a_stored_run_without_a_record_claims_nothing_even_once_resumed():
    shutil.copytree(ROOT / "tests/released/format_2/PPO", "run")
    assert run_cli("fit", "--resume", "run", "--data.steps", 120).status == 0
    agent = load("run/checkpoints/last.ckpt")
    assert "unfamiliar" not in agent.policy().inspect(np.zeros(4))
    assert compare([agent, "random"], data=EnvData("CartPole-v1"), episodes=1).unfamiliar == {}


def test_compare_and_a_trace_count_the_steps(run):
    shifted = "--data.env_kwargs", "{last: 5}", "--episodes", 5
    outcome = run_cli("compare", run, "random", *shifted, "--out", "out")
    line = f"{run}: 16.7% of its steps were unfamiliar, in level."
    assert line in outcome.out and line in Path("out/compare.html").read_text("utf-8"), outcome.err
    assert "random: " not in outcome.out
    assert run_cli("test", "--ckpt_path", run, *shifted, "--trace", "trace.csv").status == 0
    trace = pd.read_csv("trace.csv").fillna("")
    assert trace.unfamiliar.tolist() == [0, 0, 0, 0, 0, 1] * 5
    assert trace.unfamiliar_columns.tolist() == ["", "", "", "", "", "level"] * 5


def test_in_a_batch_only_the_steps_of_the_episodes_count(run):
    def batch(num_envs):
        return gym.vector.SyncVectorEnv([Dial, lambda: Dial(last=5)][:num_envs])

    result = compare({"run": run, "random": "random"}, data=EnvData(batch, vectorized=True, num_envs=2), episodes=2)
    assert result.unfamiliar == {"run": pytest.approx(1 / 11)}


def test_an_export_carries_the_ranges_of_its_inputs(run):
    export_policy(load(run), "policy.pt2")
    torch.export.load("policy.pt2", extra_files=(files := {"metadata.json": ""}))
    assert json.loads(files["metadata.json"])["ranges"] == {
        "obs.level": {"columns": ["level"], "low": [-0.05], "high": [1.05]},
        "obs.gear": {"columns": ["gear"], "values": [[0, 1]]},
    }
