"""What a task is, and how a policy is scored on it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

TEST_SEEDS = range(1_000_000, 1_000_050)


class Toy(gym.Env[Any, Any]):
    """An env in a few lines. `start` gives the first observation, and `advance` the next, the reward and the ending."""

    limit: int

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, self.reset(seed=0)[0].shape)

    def start(self) -> ArrayLike:
        raise NotImplementedError

    def advance(self, action: Any) -> tuple[ArrayLike, float, bool]:
        raise NotImplementedError

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.time = 0
        return np.array(self.start(), np.float32), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.time += 1
        obs, reward, terminated = self.advance(np.asarray(action).tolist())
        return np.array(obs, np.float32), float(reward), bool(terminated), self.time >= self.limit, {}


@dataclass
class Task:
    """`rule` is a simple, good policy, and not the best one."""

    make: Callable[[], gym.Env[Any, Any]]
    rule: Callable[[Any], Any]

    @cached_property
    def action_space(self) -> gym.Space[Any]:
        with self.make() as env:
            return env.action_space

    @property
    def is_continuous(self) -> bool:
        return isinstance(self.action_space, gym.spaces.Box)

    def play(self, policy: Callable[[np.ndarray], Any]) -> float:
        """The mean return of the test episodes, which are played side by side."""
        envs = [self.make() for _ in TEST_SEEDS]
        obs = np.array([env.reset(seed=seed)[0] for env, seed in zip(envs, TEST_SEEDS, strict=True)])
        playing, total = dict(enumerate(envs)), 0.0
        while playing:
            actions = policy(obs)
            for row, env in list(playing.items()):
                obs[row], reward, terminated, truncated, _ = env.step(actions[row])
                total += float(reward)
                if terminated or truncated:
                    playing.pop(row).close()
        return total / len(envs)

    @cached_property
    def anchors(self) -> tuple[float, float]:
        """The returns of random play and of the rule."""
        self.action_space.seed(0)
        random = self.play(lambda batch: [self.action_space.sample() for _ in batch])
        return random, self.play(lambda batch: [self.rule(obs) for obs in batch])

    def score(self, mean_return: float) -> float:
        random, rule = self.anchors
        return (mean_return - random) / (rule - random)
