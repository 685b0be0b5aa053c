"""Masks and mixed actions in `test`, `compare`, `record`, `export` and logs."""

import csv

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest

from lightning_rl import CQL, DQN, EnvData, InputError, OfflineData, load
from tests.helpers import fit, run_cli, tiny

ENVS = "tests.masks.envs"


def succeed(*arguments):
    outcome = run_cli(*arguments)
    assert outcome.status == 0, outcome.err
    return outcome.out


def train(folder, model, *arguments):
    settings = "--data.action_masks", "true", "--data.steps", 40, "--data.eval_episodes", 1, "--model.hidden", "[8]"
    succeed("fit", "--model", model, *settings, *arguments, "--out", folder)


@pytest.mark.parametrize("env", ["Gated", "gated_batch"])
def test_a_mixed_action_all_the_way(env, tmp_path):
    run, batched = tmp_path / "run", str(env == "gated_batch").lower()
    data = "--data.env", f"{ENVS}:{env}", "--data.env_kwargs", "{actions: Dict}", "--data.vectorized", batched
    train(run, "PPO", *data, "--data.num_envs", 2, "--model.rollout_steps", 10)
    succeed("test", "--ckpt_path", run, "--trace", tmp_path / "trace.csv")
    with (tmp_path / "trace.csv").open(encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            assert row[f"obs/action_mask_{int(row['action/machine']) - 1}"] == "1"
            assert 1 <= float(row["action/speed_0"]) <= 3
    succeed("compare", run, f"{ENVS}:first_machine", "random", "--episodes", 4, "--out", tmp_path / "page")
    assert "4 episodes" in succeed("record", "--ckpt_path", run, "--episodes", 4, "--out", tmp_path / "log")
    if env == "Gated":
        succeed("export", "--ckpt_path", run, "--out", tmp_path / "policy.onnx")
        obs, mask = np.random.default_rng(0).random((3, 2), np.float32), np.eye(3, dtype=bool)
        session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
        machine, speed = session.run(["action.machine", "action.speed"], {"obs": obs, "action_mask": mask})
        assert machine.tolist() == [1, 2, 3]
        np.testing.assert_allclose(speed, load(run).policy()(obs, action_mask=mask)["speed"], atol=1e-5)


def test_a_rule_is_held_to_the_mask():
    outcome = run_cli("test", "--policy", f"{ENVS}:careless", "--data.env", f"{ENVS}:Gated", "--data.action_masks=true")
    assert outcome.status
    assert "forbids" in outcome.err
    assert "takes an argument action_mask" in outcome.err


def test_a_recording_keeps_its_masks_for_cql_and_for_mixing(tmp_path):
    log, env = tmp_path / "log", f"{ENVS}:Gated"
    data = "--data.env", env, "--data.action_masks", "true"
    succeed("record", "--policy", f"{ENVS}:last_allowed", *data, "--episodes", 20, "--out", log)
    for given in (None, env):
        agent = fit(tiny(CQL), OfflineData(log, steps=100, env=given, action_masks=True, eval_episodes=2))
        assert agent.policy()(np.zeros(2), action_mask=[0, 1, 0, 0]) == 3
    assert fit(tiny(DQN), EnvData(env, steps=40, dataset=log, action_masks=True, eval_episodes=1)).progress.updates


@pytest.mark.parametrize("env", [None, "Taxi-v4"])
def test_a_recording_of_discrete_observations_keeps_them_apart_from_its_masks(env, tmp_path):
    data = "--data.env", "Taxi-v4", "--data.action_masks", "true"
    succeed("record", "--random", *data, "--steps", 20, "--out", tmp_path / "log")
    rows = OfflineData(tmp_path / "log", env=env, action_masks=True).split(0.9)[0].gather(np.arange(10))
    taxi = gym.make("Taxi-v4").unwrapped
    for state, *mask in rows.vector.long().tolist() + rows.next_vector.long().tolist():
        assert mask == taxi.action_mask(state).tolist()


def table(path, rows):
    path.write_text("load,pump,action_mask_off,action_mask_on,rewards,terminals,timeouts\n" + "\n".join(rows))
    return OfflineData(path, steps=100, action_masks=True, columns={"observations": "load", "actions": "pump"})


def test_a_table_with_masks(tmp_path):
    rows = ["0.5,off,true,false,0,0,0", "0.7,on,TRUE,TRUE,1,0,0", "0.9,on,0,1,1,1,0"] * 9
    data = table(tmp_path / "log.csv", rows)
    policy = fit(tiny(CQL), data).policy()
    assert [policy([0.7], action_mask=mask) for mask in ([1, 0], [0, 1])] == ["off", "on"]
    assert data.split(0.9)[0].gather(np.arange(2)).next_vector[:, 1:].tolist() == [[1, 1], [0, 1]]
    with pytest.raises(InputError, match=r"row 27 .*mask forbids its action"):
        fit(tiny(CQL), table(tmp_path / "log.csv", [*rows, "0.1,on,1,0,0,1,0"]))


def test_next_masks_follow_from_the_next_rows():
    log = {"observations": [0.0, 1, 2], "next_observations": [1.0, 2, 3], "actions": [0, 1, 0], "rewards": [0, 0, 0]}
    data = OfflineData(log | {"action_masks": [[1, 0], [0, 1], [1, 0]]}, action_masks=True, action_choices=True)
    assert data.split(0.9)[0].gather(np.arange(3)).next_vector.tolist() == [[1, 0, 1], [2, 1, 0], [3, 1, 1]]
