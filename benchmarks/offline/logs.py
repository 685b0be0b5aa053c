"""The logs that the rows learn from."""

import argparse
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd

from lightning_rl.configs import find_config
from lightning_rl.utils.config_files import read_yaml
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.files import write_text

SUBSETS = (
    *("halfcheetah-medium", "hopper-medium", "hopper-medium-expert", "hopper-medium-replay"),
    *("walker2d-medium-expert", "walker2d-medium-replay"),
)


def task_of(subset: str) -> str:
    return subset.partition("-")[0]


def env_of(subset: str) -> str:
    return read_yaml(find_config(f"bc/{task_of(subset)}"))["data"]["init_args"]["env"]


def file_of(subset: str, options: argparse.Namespace) -> Path:
    if not (options.logs and (found := sorted(options.logs.glob(f"{subset}-v2*.hdf5")))):
        raise InputError(f"It needs --logs FOLDER, with a file named like {subset}-v2-10k.hdf5.")
    return found[0].resolve()


def write_noisy_cartpole(path: Path, seed: int, rows: int = 20_000) -> None:
    """Half of the pushes are random, and the others follow the pole's angle. Such episodes last about 40 steps."""
    env, random, table = gym.make("CartPole-v1"), np.random.default_rng(seed), []
    episode, (obs, _) = 0, env.reset(seed=seed)
    while len(table) < rows or table[-1][0] == episode:
        action = int(random.integers(2) if random.random() < 0.5 else obs[2] > 0)
        following, reward, terminated, truncated, _ = env.step(action)
        table.append((episode, *obs, action, reward, terminated))
        episode, obs = (episode + 1, env.reset()[0]) if terminated or truncated else (episode, following)
    columns = ["episode", *(f"state_{index}" for index in range(4)), "actions", "rewards", "terminals"]
    write_text(path, pd.DataFrame(table, columns=columns).to_csv(index=False))
