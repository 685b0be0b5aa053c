"""DDP on two CPU processes. One pair of processes does all the training, and the tests read what it left."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

import lightning_rl
from lightning_rl.runs.checkpoint import SECTION, read_checkpoint
from lightning_rl.utils.config_files import dump_yaml
from tests.experiments.helpers import summary
from tests.helpers import ROOT, TINY, assert_same_run, assert_same_weights, run_cli

ONLINE = ["TD3", "PPO", "TRPO", "OptionCritic"]
COMBINED = ["PPO-Dict", "DQN-Discrete"]  # with masks and memory, on those actions
ALGORITHMS = [*ONLINE, "XQC", "TD7", "IQL", "MAPPO", *COMBINED]
RESUMED = ["TD3", "PPO", "OptionCritic", "IQL", "MAPPO", *COMBINED]
TWO = ["--trainer.accelerator=cpu", "--trainer.devices=2"]


def fit_command(algorithm, out, *options):
    algorithm, _, actions = algorithm.partition("-")
    kind = getattr(lightning_rl, algorithm)
    settings = {name: value for name, value in TINY.items() if name in kind.setting_types}
    data = {"env": "tests.toy_envs:Target-v0", "eval_every": 80, "eval_episodes": 2}
    if algorithm == "IQL":
        data = {"class_path": "OfflineData", "init_args": data | {"dataset": "log.npz", "steps": 200}}
    else:
        data |= {"steps": 160, "num_envs": 2, "max_episode_steps": 7}
        settings |= {name: True for name in ("normalize_obs", "normalize_reward") if name in kind.setting_types}
    if actions:
        data |= {"env": "tests.masks.envs:Gated", "env_kwargs": {"actions": actions}, "action_masks": True}
        settings |= {"recurrent": 4, "recurrent_steps": 4}
        settings |= {"adaptive_kl": 0.001, "symmetry": "tests.masks.envs:mirror"} if algorithm == "PPO" else {}
    if algorithm == "MAPPO":  # whose ranks collect different numbers of rows
        data = {"class_path": "MultiAgentData", "init_args": data | {"env": "tests.agents.envs:Crowd"}}
    config = {"model": {"class_path": algorithm, "init_args": settings}, "data": data, "window": 5}
    config["trainer"] = {"callbacks": [{"class_path": "tests.two_ranks.Probe"}]}
    return ["fit", "--config", dump_yaml(config, one_line=True), "--out", out, *TWO, *options]


pytestmark = pytest.mark.posix  # the shared runs stop a rank with SIGTERM


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("ranks"), np.random.default_rng(0)
    np.savez(
        folder / "log.npz",
        observations=random.uniform(1000, 1010, (200, 1)).astype(np.float32),
        actions=random.uniform(20, 60, (200, 1)).astype(np.float32),
        rewards=random.normal(size=200),
        terminals=np.arange(200) % 10 == 9,
    )
    commands = {}
    for name in ALGORITHMS:
        commands[f"{name}/whole"] = fit_command(name, f"{name}/whole")
    for name in RESUMED:
        commands[f"{name}/broken"] = fit_command(name, f"{name}/broken", "--trainer.strategy=ddp")
        commands[f"{name}/resumed"] = ["fit", "--resume", f"{name}/broken"]
    goals = ["--model.hindsight=4", "--data.env=lightning_rl/BitFlipping-v0"]
    commands["goals"] = fit_command("DQN", "goals", *goals)
    commands["training"] = fit_command("PPO", "training", "--stop_reward=-100", "--window=12")
    commands["evaluation"] = fit_command("PPO", "evaluation", "--stop_reward=-100", "--best_by=evaluation")
    (folder / "commands.json").write_text(json.dumps(commands))
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": loopback}
    subprocess.run([sys.executable, "-m", "tests.two_ranks"], cwd=folder, env=environment, check=True, timeout=600)
    return folder


def statuses(runs, name):
    outcomes = [json.loads((runs / f"outcomes_{rank}.json").read_text())[name] for rank in (0, 1)]
    print(*(err for _, _, err in outcomes))
    return [status for status, _, _ in outcomes]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_ranks_end_with_the_same_weights_and_normalisers(runs, algorithm):
    assert statuses(runs, f"{algorithm}/whole") == [0, 0]
    assert summary(runs / algorithm / "whole")["updates"] > 0
    assert_same_weights(*(torch.load(runs / algorithm / "whole" / f"rank_{rank}.pt") for rank in (0, 1)))


def test_ranks_that_relabel_goals_end_alike(runs):
    assert statuses(runs, "goals") == [0, 0]
    assert summary(runs / "goals")["updates"] > 0
    assert_same_weights(*(torch.load(runs / "goals" / f"rank_{rank}.pt") for rank in (0, 1)))


@pytest.mark.parametrize("algorithm", ONLINE)
def test_ranks_have_their_own_envs_and_share_the_budget(runs, algorithm):
    folder = runs / algorithm / "whole"
    first, second = read_checkpoint(folder / "checkpoints/last.ckpt")[SECTION]["run"]["ranks"]
    starts = [
        str(each["start"][1]) for rank in (first, second) for each in rank["stream"]["collector"]["envs"]["journals"]
    ]
    assert len(set(starts)) == 4
    assert first["random"]["acting"] != second["random"]["acting"]
    assert first["random"]["sampling"] != second["random"]["sampling"]
    assert (summary(folder)["steps"], summary(folder)["episodes"]) == (160, 4 * (40 // 7))


@pytest.mark.parametrize("algorithm", RESUMED)
def test_sigterm_to_one_rank_stops_both_and_the_run_resumes_exactly(runs, algorithm):
    assert statuses(runs, f"{algorithm}/broken") == [143, 143]
    assert statuses(runs, f"{algorithm}/resumed") == [0, 0]
    assert_same_run(runs / algorithm / "broken", runs / algorithm / "whole")
    broken, whole = (read_checkpoint(runs / algorithm / run / "checkpoints/last.ckpt") for run in ("broken", "whole"))
    assert (seen := whole[SECTION]["input_form"]["seen"]) == broken[SECTION]["input_form"]["seen"]
    assert algorithm not in ONLINE or seen["steps"] == 160


@pytest.mark.parametrize(("name", "step"), [("training", 120), ("evaluation", 80)])
def test_ranks_stop_on_reward_together(runs, name, step):
    assert statuses(runs, name) == [0, 0]
    assert (summary(runs / name)["status"], summary(runs / name)["steps"]) == ("solved", step)


@pytest.mark.parametrize("algorithm", ["TD3", "OptionCritic"])
def test_a_run_of_two_ranks_loads_and_resumes_on_one_cpu(runs, algorithm):
    folder = shutil.copytree(runs / algorithm / "whole", "run")
    agent = lightning_rl.load("run/checkpoints/last.ckpt")
    assert_same_weights(agent.state_dict(), torch.load("run/rank_1.pt"))
    assert 20 <= lightning_rl.load(folder).policy()(np.array([1005.0], np.float32))[0] <= 60
    outcome = run_cli("fit", "--resume", folder, "--trainer.devices=1", "--data.steps=200")
    assert outcome.status == 0, outcome.err
    assert "used 2 devices and now has 1" in outcome.err
    assert summary(folder)["steps"] == 200


def test_sgee_refuses_at_the_start(tmp_path):
    outcome = run_cli(*fit_command("SGEE", "run"))
    assert (outcome.status, list(tmp_path.iterdir())) == (2, [])
    assert "cannot train on several devices" in outcome.err


@pytest.mark.parametrize("strategy", ["ddp_spawn", "ddp_fork"])
def test_strategies_that_copy_the_agent_are_refused(tmp_path, strategy):
    outcome = run_cli(*fit_command("PPO", "run", f"--trainer.strategy={strategy}"))
    assert (outcome.status, list(tmp_path.iterdir())) == (2, [])
    assert "Use ddp" in outcome.err
