"""The CPU time of `compare` against a plain loop that plays the same CartPole episodes with the same three policies.

python -m benchmarks.comparing [--episodes 1000] [--turns 3]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

import lightning_rl
from lightning_rl.cli.main import main as run_command

ENV = "CartPole-v1"


def lean(obs: np.ndarray) -> int:
    return int(obs[2] > 0)


def balance(obs: np.ndarray) -> int:
    return int(obs[2] + 0.5 * obs[3] > 0)


def plain_loop(policies: list[Any], episodes: int) -> list[float]:
    env, means = gym.make(ENV), []
    for name in policies:
        policy: Callable[[Any], Any] = name
        if isinstance(name, str):
            policy = (lambda _: env.action_space.sample()) if name == "random" else lightning_rl.load(name).policy()
        total = 0.0
        for seed in range(episodes):
            obs, over = env.reset(seed=seed)[0], False
            while not over:
                obs, reward, terminated, truncated, _ = env.step(policy(obs))
                total, over = total + float(reward), terminated or truncated
        means.append(total / episodes)
    return means


def measure(title: str, policies: list[Any], episodes: int, turns: int, out: Path) -> None:
    """The two take turns, as a machine's speed drifts."""
    compare, data = lightning_rl.compare, lightning_rl.EnvData(ENV)  # imports are not timed
    ratios = []
    for _ in range(turns):
        start = time.process_time()
        means = plain_loop(policies, episodes)
        middle = time.process_time()
        returns = compare(policies, out, data=data, episodes=episodes, seed=0).returns
        ratios.append((time.process_time() - middle) / (middle - start))
    for mean, (name, each) in zip(means, returns.items(), strict=True):
        assert name == "random" or np.isclose(mean, each.mean()), name
    lengths, listed = ", ".join(f"{mean:.0f}" for mean in means), ", ".join(f"{ratio:.2f}" for ratio in ratios)
    print(f"{title} (mean lengths {lengths}): {np.median(ratios):.2f} times, the median of {listed}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    sizes = options.episodes, options.turns
    with tempfile.TemporaryDirectory() as folder:
        run, out = str(Path(folder, "run")), Path(folder, "comparison")
        run_command(["fit", "--config", "ppo/cartpole", "--data.steps", "2000", "--out", run])
        measure("Two rules and random", [balance, lean, "random"], *sizes, out)
        measure("A barely trained run, a rule and random", [run, lean, "random"], *sizes, out)


if __name__ == "__main__":
    main()
