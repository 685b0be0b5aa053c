"""CQL against BC and the log itself, on CSV logs of discrete decisions. Each seed has a log of its own.

    python benchmarks/discrete_logs.py [--logs weak good sepsis] [--seeds 0 1 2] [--alpha 1 0.1]

A score is the last checkpoint's mean return. The `sepsis` log needs `pip install icu-sepsis`.
"""

import argparse
import logging
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from lightning import Trainer, seed_everything

from lightning_rl import BC, CQL, OfflineData
from lightning_rl.configs import find_config
from lightning_rl.utils.config_files import read_yaml

CARTPOLE_ROWS, CARTPOLE_EPISODES, PATIENTS = 20_000, 30, 20_000
PUSHES = ["left", "right"]


def log_of(env: gym.Env[Any, Any], behave: Callable[[Any], int], seed: int) -> Any:
    """Endless rows of episode, observation, action, reward and terminal."""
    episode, (obs, _) = 0, env.reset(seed=seed)
    while True:
        action = behave(obs)
        following, reward, terminated, truncated, _ = env.step(action)
        yield episode, obs, action, reward, terminated
        episode, obs = (episode + 1, env.reset()[0]) if terminated or truncated else (episode, following)


class CartPole:
    """Half of the pushes are random. The others follow the pole's angle, and with `damping` also its speed."""

    def __init__(self, damping: float) -> None:
        self.damping, self.env = damping, gym.make("CartPole-v1")
        self.columns = {"observations": "state_*"}

    def table(self, seed: int) -> pd.DataFrame:
        random, rows = np.random.default_rng(seed), []

        def behave(obs: np.ndarray) -> int:
            return int(random.integers(2) if random.random() < 0.5 else obs[2] + self.damping * obs[3] > 0)

        for episode, obs, action, reward, terminal in log_of(self.env, behave, seed):
            if len(rows) >= CARTPOLE_ROWS and episode != rows[-1][0]:
                break
            rows.append((episode, *obs, PUSHES[action], reward, terminal))
        states = [f"state_{index}" for index in range(4)]
        return pd.DataFrame(rows, columns=["episode", *states, "actions", "rewards", "terminals"])

    def score(self, policy: Callable[[Any], Any]) -> float:
        total = 0.0
        for episode, _, _, reward, _ in log_of(self.env, lambda obs: PUSHES.index(policy(obs)), seed=1000):
            if episode == CARTPOLE_EPISODES:
                break
            total += reward
        return total / CARTPOLE_EPISODES


class Sepsis:
    """The package's estimate of the clinicians' policy. A state is one of 716 codes, and a return is survival."""

    def __init__(self) -> None:
        self.env = gym.make("icu_sepsis:Sepsis/ICU-Sepsis-v2")
        self.model: Any = self.env.unwrapped
        self.columns = {"observations": "state", "categories": "state"}

    def table(self, seed: int) -> pd.DataFrame:
        random, cumulative, rows = np.random.default_rng(seed), self.model.expert_policy.cumsum(axis=1), []
        for row in log_of(self.env, lambda state: int((cumulative[state] > random.random()).argmax()), seed):
            if row[0] == PATIENTS:
                break
            rows.append(row)
        table = pd.DataFrame(rows, columns=["episode", "state", "actions", "rewards", "terminals"])
        self.seen = table["state"].unique()
        return table

    def score(self, policy: Callable[[Any], Any]) -> float:
        """The exact chance of survival in the simulator, from its tables. In an unlogged state, the action is 0."""
        dynamics, states = self.model.dynamics, np.arange(self.model.num_states)
        actions = np.zeros_like(states)
        actions[self.seen] = policy({"state": self.seen})
        moves = dynamics["tx_mat"][states, actions]
        rewards = (moves * dynamics["r_mat"][states, actions]).sum(axis=1)
        going, values = states < self.model.num_states - 3, np.zeros(len(states))  # the last three end an episode
        for _ in range(500):  # its time limit
            values = going * (rewards + moves @ values)
        return float(dynamics["d_0"] @ values)


LOGS = {"weak": partial(CartPole, 0), "good": partial(CartPole, 0.5), "sepsis": Sepsis}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=list(LOGS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--alpha", nargs="+", type=float, help="In place of the shipped config's.")
    parser.add_argument("--steps", type=int, help="In place of the shipped config's.")
    options = parser.parse_args()
    logging.disable(logging.INFO)
    config = read_yaml(find_config("cql/table"))
    settings, steps = config["model"]["init_args"], options.steps or config["data"]["init_args"]["steps"]
    methods = {"BC": partial(BC, hidden=CQL.hidden, lr=settings["lr"], compile=False)}
    for alpha in options.alpha or [CQL.alpha]:
        methods[f"CQL, alpha {alpha:g}"] = partial(CQL, **settings | {"alpha": alpha, "compile": False})
    quiet: dict[str, Any] = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
    print(f"| Log | Seed | Rows | The log | {' | '.join(methods)} | CPU seconds |")
    for name in options.logs:
        task = LOGS[name]()
        for seed in options.seeds:
            start, table = time.process_time(), task.table(seed)
            scores = [table.groupby("episode")["rewards"].sum().mean()]
            with tempfile.TemporaryDirectory() as folder:
                table.to_csv(path := Path(folder, "log.csv"), index=False)
                for make in methods.values():
                    seed_everything(seed, verbose=False)
                    data = OfflineData(path, steps, columns=task.columns, action_choices=True, held_out=0)
                    Trainer(accelerator="cpu", enable_model_summary=False, **quiet).fit(agent := make(), data)
                    scores.append(task.score(agent.policy()))
            cells = " | ".join(f"{score:.4g}" for score in scores)
            print(f"| {name} | {seed} | {len(table)} | {cells} | {time.process_time() - start:.0f} |", flush=True)


if __name__ == "__main__":
    main()
