"""An env whose returns can be worked out by hand, and rules for it."""

from functools import partial

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

SHOP = "tests.comparing.envs:Shop"


class Shop(gym.Env):
    """Each of three steps pays price * day * action. The day is drawn from `days`, unless the options name it."""

    def __init__(self, days=(1, 10), price=1.0):
        self.observation_space, self.action_space = spaces.Box(0, 1000, (2,)), spaces.Box(0, 4, (1,))
        self.days, self.price = days, price

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = options.pop("day") if options else int(self.np_random.integers(*self.days))
        self.hour = 0
        return np.array([self.day, 0], np.float32), {}

    def step(self, action):
        self.hour += 1
        info = {"sold": float(action[0]), "hour": self.hour, "name": "corner"}
        info |= {"rush": 2.0} if self.hour == 2 and self.day % 2 else {}
        reward = self.price * self.day * float(action[0])
        return np.array([self.day, self.hour], np.float32), reward, self.hour == 3, False, info


def shops(num_envs, mode="NextStep"):
    return SyncVectorEnv([partial(Shop)] * num_envs, autoreset_mode=mode)


def one(obs):
    return 1.0


def two(obs):
    obs[:] = -1  # which must not reach a trace or a dataset
    return [2]


class Rising:
    """Sells 1, 2 and then 3."""

    def reset(self):
        self.sold = 0

    def __call__(self, obs):
        self.sold += 1
        return np.array([self.sold])
