"""A home with solar panels, a battery and hourly prices, and the rule that runs the battery today.

Days 0 to 299 train, 300 to 309 choose the best checkpoint, and 330 to 359 give the verdict. From this folder:

lightning-rl fit --config battery.yaml --out runs/battery
lightning-rl compare runs/battery battery:price_rule random --config battery_test_days.yaml --out battery_verdict
"""

from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np

HOLD, BALANCE, CHARGE = range(3)  # do nothing; store spare sun or supply the house; fill up from the grid
POWER, EFFICIENCY, FEED_IN = 2.5, 0.9, 0.05  # kW; of charging; euros for a kWh that is sent to the grid


@cache
def records_of(day: int) -> tuple[list[float], list[float], list[float]]:
    """Each hour's price, sun and load. They are made up here; yours would come from a file."""
    random, hours = np.random.default_rng(day), np.arange(25)

    def peak(hour: float, width: float) -> np.ndarray:
        return np.exp(-(((hours - hour) / width) ** 2))

    base, morning, evening = random.uniform([0.10, 0.0, 0.05], [0.22, 0.25, 0.35])
    price = base + morning * peak(8, 2) + evening * peak(19, 2.5) + random.normal(0, 0.01, 25)
    sun = random.uniform(0, 3) * peak(13, 3)
    load = (0.3 + 1.2 * peak(8, 1.5) + 1.8 * peak(19, 2.5)) * random.uniform(0.8, 1.2, 25)
    return price.tolist(), sun.tolist(), load.tolist()


class Battery(gym.Env[np.ndarray, int]):
    """An episode is a day. The reward is what the battery takes off the bill, in euros."""

    def __init__(self, days: tuple[int, int] = (0, 300), capacity: float = 6.0) -> None:
        # The hour, stored kWh, the price, load less sun; then forecasts of the highest price and the sun still to come.
        low, high = [0, 0, 0, -4, 0, 0], [24, capacity, 1, 4, 1, 20]
        self.observation_space = gym.spaces.Box(np.array(low, np.float32), np.array(high, np.float32))
        self.action_space = gym.spaces.Discrete(3)
        self.days, self.capacity = days, capacity

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        day = options["day"] if options else int(self.np_random.integers(*self.days))
        self.price, self.sun, self.load = records_of(day)
        self.hour, self.stored = 0, 0.0
        return self.observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        price, need = self.price[self.hour], self.load[self.hour] - self.sun[self.hour]
        room = (self.capacity - self.stored) / EFFICIENCY
        flow = max(-POWER, -self.stored, min((0, -need, POWER)[action], POWER, room))  # into the battery
        self.stored = min(self.capacity, self.stored + min(flow, EFFICIENCY * flow))
        self.hour += 1
        without, bill = (max(kwh * price, kwh * FEED_IN) for kwh in (need, need + flow))
        return self.observe(), without - bill, self.hour == 24, False, {"bill": bill, "charged": max(flow, 0)}

    def observe(self) -> np.ndarray:
        hour = self.hour
        now = hour, self.stored, self.price[hour], self.load[hour] - self.sun[hour]
        return np.array([*now, max(self.price[hour:]), sum(self.sun[hour:])], np.float32)


def price_rule(obs: np.ndarray, cheap: float = 0.6, dear: float = 0.7, sunny: float = 8.0) -> int:
    """Store spare sun. Buy when power is cheap against the coming peak, unless much sun is due. Spend near the peak."""
    _, _, price, need, highest_price, coming_sun = obs
    if need < 0 or price > dear * highest_price:
        return BALANCE
    return CHARGE if price < cheap * highest_price and coming_sun < sunny else HOLD
