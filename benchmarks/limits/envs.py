"""Zipkin's lost-sales inventory as a batch, and Hopper with a speed cost."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

MEAN_DEMAND, LARGEST_ORDER = 5, 15
SPEED_LIMIT = 0.7402  # as in Safety-Gymnasium


class LostSales(VectorEnv):
    """The state is the stock and the open orders. A unit costs 1 if it is left over, and `penalty` if it is missing."""

    def __init__(self, num_envs: int, penalty: float = 4, lead_time: int = 2, periods: int = 220) -> None:
        self.num_envs, self.penalty, self.lead_time, self.periods = num_envs, penalty, lead_time, periods
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.single_observation_space = gym.spaces.Box(0, np.inf, (lead_time,))
        self.single_action_space = gym.spaces.Box(0, LARGEST_ORDER, (1,))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.period, self.units = 0, np.full((self.num_envs, self.lead_time), MEAN_DEMAND, np.float32)
        return self.units, {}

    def step(self, orders: np.ndarray) -> tuple[Any, ...]:
        surplus = self.units[:, 0] - self.np_random.poisson(MEAN_DEMAND, self.num_envs)
        left, lost = surplus.clip(min=0), (-surplus).clip(min=0)
        self.units = np.column_stack([self.units[:, 1:], orders.round()]).astype(np.float32)
        self.units[:, 0] += left
        self.period += 1
        info, truncated = {"final_obs": self.units}, np.full(self.num_envs, self.period == self.periods)
        if truncated[0]:
            self.reset()
        return self.units, -(left + self.penalty * lost), np.zeros_like(truncated), truncated, info


class SpeedCost(gym.Wrapper):
    def step(self, action: Any) -> tuple[Any, ...]:
        *outcome, info = self.env.step(action)
        return *outcome, info | {"cost": float(info["x_velocity"] > SPEED_LIMIT)}
