"""Envs whose right answers are known. `tests.toy_envs:Target-v0` and the like reach them from the command line."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Counter(gym.Env):
    """Observes the steps since reset, and pays `reward` for each."""

    def __init__(self, limit=3, terminate=False, reward=1.0, discrete=False, constant=False):
        self.observation_space = spaces.Box(-np.inf, np.inf, (1,))
        self.action_space = spaces.Discrete(2) if discrete else spaces.Box(-1, 1, (1,))
        self.limit, self.terminate, self.reward, self.constant = limit, terminate, reward, constant

    def observe(self):
        return np.array([0 if self.constant else self.count], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self.observe(), {}

    def step(self, action):
        self.count += 1
        over = self.count >= self.limit
        return self.observe(), self.reward, over and self.terminate, over and not self.terminate, {}


class Target(gym.Env):
    """Name the observed number, in units far from 0 and 1. A random policy earns about -3.3 or -6.7, the best one 0."""

    def __init__(self, discrete=False):
        self.discrete = discrete
        self.observation_space = spaces.Discrete(3, start=7) if discrete else spaces.Box(1000, 1010, (1,))
        self.action_space = spaces.Discrete(3, start=-5) if discrete else spaces.Box(20, 60, (1,))

    def draw(self):
        self.share = self.np_random.integers(3) if self.discrete else self.np_random.uniform()
        return 7 + self.share if self.discrete else np.array([1000 + 10 * self.share], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.draw(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        error = float(action + 5 != self.share) if self.discrete else abs((action[0] - 20) / 40 - self.share)
        return self.draw(), -error, False, False, {"error": error, "is_success": error < 0.1}


class Sampled(gym.Env):
    """Any spaces: observations are random, episodes end at random, and the reward depends on the action."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def draw(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self.draw(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.count += 1
        numbers = spaces.flatten(self.action_space, action) if self.action_space.shape is None else action
        return self.draw(), float(np.sum(numbers)), self.np_random.random() < 0.1, self.count >= 11, {}


class Faulty(Counter):
    """Goes wrong on its `at`-th step since it was made."""

    def __init__(self, fault, at):
        super().__init__(limit=7)
        self.fault, self.at, self.steps = fault, at, 0

    def step(self, action):
        obs, reward, *rest = super().step(action)
        self.steps += 1
        if self.steps == self.at:
            if self.fault == "raise":
                raise OSError("the valve is stuck")
            obs = obs * np.nan if self.fault == "observation" else obs
            reward = {"reward": np.nan, "huge": 3e38}.get(self.fault, reward)
        return obs, reward, *rest


gym.register("Counter-v0", Counter)
gym.register("Faulty-v0", Faulty)
gym.register("Target-v0", Target, max_episode_steps=10)
