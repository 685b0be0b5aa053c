"""The tasks, and the seeds on which they can be solved."""

from itertools import count, islice
from typing import NamedTuple

import gymnasium as gym
import numpy as np

EPISODES = 10
PENDULUM_MARGIN = 20


class Task(NamedTuple):
    env: str
    config: str
    threshold: float
    interval: int  # steps between evaluations: whole cycles of both libraries, so that neither rounds it


TASKS = {
    "cartpole": Task("CartPole-v1", "ppo/cartpole", 475, 2560),
    "pendulum": Task("Pendulum-v1", "sac/pendulum", -200, 500),
    "lunarlander": Task("LunarLander-v3", "ppo/lunarlander", 200, 16_384),
}


def evaluation_seed(seed: int) -> int:
    from lightning_rl.runs.progress import Progress

    return Progress(seed=seed).seed_for("evaluation")


def choose_seeds(name: str, how_many: int) -> list[int]:
    """The first seeds; for Pendulum, the first on whose starts the best policy clears the threshold by a margin."""
    if name != "pendulum":
        return list(range(how_many))
    values, needed = _pendulum_values(), TASKS[name].threshold + PENDULUM_MARGIN
    return list(islice((seed for seed in count() if _best_return(values, seed) >= needed), how_many))


def _best_return(values: np.ndarray, seed: int) -> float:
    with gym.make(TASKS["pendulum"].env) as env:
        cosine, sine, speed = np.array([env.reset(seed=evaluation_seed(seed) + i)[0] for i in range(EPISODES)]).T
    return float(_interpolate(values, np.arctan2(sine, cosine), speed).mean())


def _pendulum_values(points: int = 161) -> np.ndarray:
    """The best return from each angle and speed, by value iteration on Pendulum's equations."""
    angle, speed, torque = np.meshgrid(
        np.linspace(-np.pi, np.pi, points), np.linspace(-8, 8, points), np.linspace(-2, 2, 5), indexing="ij"
    )
    reward = -(angle**2 + 0.1 * speed**2 + 0.001 * torque**2)
    speed = np.clip(speed + 0.05 * (15 * np.sin(angle) + 3 * torque), -8, 8)
    angle = (angle + 0.05 * speed + np.pi) % (2 * np.pi) - np.pi
    values = np.zeros((points, points))
    for _ in range(100):  # the pendulum is upright well before that, and then pays nothing
        values = (reward + _interpolate(values, angle, speed)).max(-1)
    return values


def _interpolate(values: np.ndarray, angle: np.ndarray, speed: np.ndarray) -> np.ndarray:
    from scipy.ndimage import map_coordinates

    position = np.array([angle / (2 * np.pi) + 0.5, speed / 16 + 0.5]) * (len(values) - 1)
    return map_coordinates(values, position, order=1, mode="nearest")
