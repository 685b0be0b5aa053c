"""A shop that orders one product every week, and the rule that places those orders today."""

from typing import Any

import gymnasium as gym
import numpy as np

WEEKS, LEAD_TIME = 52, 3  # an order can be sold from the third week after it
LARGEST_ORDER, SHELF_SPACE = 200, 2000  # units
STORAGE, LOST_PROFIT = 25.0, 100.0  # dollars for a unit that is left over in a week, and for one that was missing
DISPERSION = 5  # of the negative binomial demand. At a mean of 80, its deviation is 37.


class Inventory(gym.Env[np.ndarray, np.ndarray]):
    """An episode is a year. The agent sees the stock and the orders on their way, and pays the week's costs."""

    def __init__(self, mean_demand: float = 80.0) -> None:
        most = np.array([SHELF_SPACE] + [LARGEST_ORDER] * (LEAD_TIME - 1), np.float32)
        self.observation_space = gym.spaces.Box(np.zeros_like(most), most)
        self.action_space = gym.spaces.Box(0, LARGEST_ORDER, (1,))
        self.mean_demand = mean_demand

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        random = self.np_random
        self.units = [int(random.integers(60, 160)), *random.integers(40, 100, LEAD_TIME - 1).tolist()]
        self.demands = random.negative_binomial(
            DISPERSION, DISPERSION / (DISPERSION + self.mean_demand), WEEKS
        ).tolist()
        return np.array(self.units, np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        (stock, arriving, *later), demand = self.units, self.demands.pop(0)
        sold = min(stock, demand)
        self.units = [min(stock - sold + arriving, SHELF_SPACE), *later, round(float(action[0]))]
        dollars = STORAGE * (stock - sold) + LOST_PROFIT * (demand - sold)
        info = {"lost": demand - sold, "demand": demand}
        return np.array(self.units, np.float32), -dollars, False, not self.demands, info


def capped_rule(obs: np.ndarray, level: float = 398, cap: float = 92) -> np.ndarray:
    """Order what brings stock and open orders up to a level, but no more than a cap."""
    return np.array([min(max(level - obs.sum(), 0), cap)], np.float32)
