"""Small runs of each family, and what it means for two runs to be equal."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.faults.forked import require
from lightning_rl.runs.checkpoint import read_checkpoint
from lightning_rl.runs.folder import RunPaths, read_summary

REPLAY = {"batch_size": 8, "warmup_steps": 50, "update_every": 20, "updates": 3, "buffer_size": 300}
ROLLOUT = {"rollout_steps": 20, "batch_size": 20, "passes": 1}
POLE = {"env": "CartPole-v1", "num_envs": 2}
PENDULUM = {"env": "Pendulum-v1", "max_episode_steps": 30}
PIXELS = {
    "env": "lightning_rl/FourRooms-v0",
    "env_kwargs": {"cell_pixels": 1},
    "wrappers": ["RenderedObservation"],
    "max_episode_steps": 30,
}
TWO_STAGES = {"tdm_steps": 200, "tdm_warmup_steps": 50, "tdm_hidden": [8], "tdm_dynamics_hidden": [8]}
LOGGED = PENDULUM | {"dataset": "log.npz", "steps": 200, "eval_every": 100}

BATCH = {"vectorized": True, "num_envs": 8, "steps": 4000, "eval_every": 800}
TORCH_PENDULUM = BATCH | {"env": "examples.torch_pendulum:TorchPendulum"}
TIC_TAC_TOE = {"env": "pettingzoo.classic.tictactoe_v3:env", "num_envs": 4}
POKER = {"env": "openspiel:leduc_poker", "num_envs": 4}

Families = dict[str, tuple[str, dict[str, Any], dict[str, Any]]]  # algorithm, its settings, and the data's
PLAIN: Families = {
    "DQN": ("DQN", REPLAY | {"n_step": 3}, POLE),
    "SAC": ("SAC", REPLAY, PENDULUM),
    "PPO": ("PPO", ROLLOUT, POLE),
    "TRPO": ("TRPO", {"rollout_steps": 50}, PENDULUM),
    "OptionCritic": ("OptionCritic", {}, POLE),
    "DAC": ("DAC", ROLLOUT, POLE),
    "SGEE": ("SGEE", REPLAY, PENDULUM),
    "ALH": ("ALH", REPLAY | {"hypothesis_size": 4, "hypothesis_hidden": [8]}, PENDULUM),
    "TSRL": ("TSRL", TWO_STAGES | {"batch_size": 8, "tdm_batch_size": 8}, LOGGED),
    "DQN on pixels": ("DQN", REPLAY | {"encoder": {"name": "cnn", "layers": [[4, 3, 2]]}}, PIXELS),
}
BATCHED: Families = {
    "PPO on NumPy envs": ("PPO", ROLLOUT, POLE | BATCH),
    "PQN on NumPy envs": ("PQN", ROLLOUT, POLE | BATCH),
    "DQN on NumPy envs": ("DQN", REPLAY | {"n_step": 3}, POLE | BATCH),
    "PPO on torch envs": ("PPO", ROLLOUT, TORCH_PENDULUM),
    "SAC on torch envs": ("SAC", REPLAY, TORCH_PENDULUM),
}
GAMES: Families = {
    "PPO in self-play": ("PPO", ROLLOUT, TIC_TAC_TOE),
    "PPO against its past": ("PPO", ROLLOUT, POKER | {"opponents": ["past", "random"]}),
    "DQN in self-play": ("DQN", REPLAY | {"n_step": 3}, POKER),
}
FAMILIES = PLAIN | BATCHED | GAMES


def fit_arguments(family: str, **data: Any) -> list[str]:
    algorithm, model, usual = FAMILIES[family]
    kind = "OfflineData" if "dataset" in usual else "MultiAgentData" if family in GAMES else "EnvData"
    config = {
        "seed_everything": 0,
        "model": {"class_path": algorithm, "init_args": model | {"hidden": [8], "compile": False}},
        "data": {
            "class_path": kind,
            "init_args": {"steps": 1000, "eval_every": 200, "eval_episodes": 1} | usual | data,
        },
        "trainer": {"accelerator": "cpu", "enable_progress_bar": False},
        "checkpoint_every": 100,
        "window": 3,
    }
    path = Path(f"config_{len(list(Path().glob('config_*')))}.yaml")
    path.write_text(json.dumps(config))
    return ["fit", "--config", str(path)]


def write_dataset(rows: int = 300) -> None:
    random = np.random.default_rng(0)
    np.savez(
        LOGGED["dataset"],
        observations=random.uniform(-1, 1, (rows, 3)),
        actions=random.uniform(-2, 2, (rows, 1)),
        rewards=random.normal(size=rows),
        terminals=np.zeros(rows),
        timeouts=np.arange(rows) % 30 == 29,
    )


def require_same_run(run: Path, unbroken: Path) -> None:
    names = RunPaths()
    for name in (names.last, names.best):
        ours, theirs = (read_checkpoint(each / name)["state_dict"] for each in (run, unbroken))
        same = ours.keys() == theirs.keys() and all(torch.equal(ours[key], theirs[key]) for key in ours)
        require(same, f"the weights in {name.name} differ from the unbroken run's")
    for name in (names.episodes, names.evaluations):
        require((run / name).read_text() == (unbroken / name).read_text(), f"{name} differs from the unbroken run's")
    ours, theirs = read_summary(run), read_summary(unbroken)
    for key in (ours | theirs).keys() - {"id", "seconds", "cpu_seconds"}:
        require(ours.get(key) == theirs.get(key), f"the summary's {key} is {ours.get(key)}, and not {theirs.get(key)}")
