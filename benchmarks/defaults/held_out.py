"""The tasks that are reported. Tune nothing on them. Each has a counterpart of its kind in `tuning.py`."""

from functools import partial

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

from benchmarks.defaults.task import Task, Toy


class Berth(Toy):
    """Thrust in newtons brings a ferry to its quay. Only arriving slowly pays; arriving fast just ends the episode."""

    limit, action_space = 40, Box(-2e5, 2e5, (1,))

    def start(self):
        self.distance, self.speed = self.np_random.uniform(60, 160), self.np_random.uniform(0, 1)
        return [self.distance, self.speed]

    def advance(self, thrust):
        self.speed = 0.9 * self.speed + thrust[0] / 4e5 + self.np_random.normal(0, 0.02)
        self.distance = min(200, self.distance - 10 * self.speed)
        arrived = self.distance <= 0
        return [self.distance, self.speed], 100 * (arrived and self.speed < 0.6), arrived

    @staticmethod
    def rule(obs):
        return np.clip([4e5 * (min(2, 0.25 + obs[0] / 50) - 0.9 * obs[1])], -2e5, 2e5)


class Dosing(Toy):
    """A dose reaches a tank three steps late. The level is in mol/L, as is the reward: a margin less the error."""

    limit, action_space = 48, Box(0, 1, (1,))

    def start(self):
        self.level, self.flow = self.np_random.uniform(1e-5, 3e-5), self.np_random.uniform(0.05, 0.25)
        self.pipe = [0.3] * 3
        return [self.level, self.flow, *self.pipe]

    def advance(self, dose):
        self.pipe += dose
        self.flow = min(0.3, max(0.05, self.flow + self.np_random.normal(0, 0.005)))
        self.level += 1e-5 * self.pipe.pop(0) - self.flow * self.level
        return [self.level, self.flow, *self.pipe], 1e-4 - abs(self.level - 2e-5), False

    @staticmethod
    def rule(obs):
        level, flow, *pipe = obs
        for dose in pipe:
            level += 1e-5 * dose - flow * level
        return np.clip([(2e-5 - (1 - flow) * level) / 1e-5], 0, 1)


class Servers(Toy):
    """Stop a server, wait, or start one, which takes a step to boot. Servers and dropped requests cost dollars."""

    limit, action_space = 60, Discrete(3)

    def start(self):
        self.phase, self.servers, self.booting = self.np_random.uniform(0, 2 * np.pi), self.np_random.integers(3, 10), 0
        return self.observe()

    def observe(self):
        angle = self.phase + 2 * np.pi * self.time / 60
        self.requests = max(0, self.np_random.normal(60_000 + 35_000 * np.sin(angle), 5000))
        return [self.requests, self.servers, self.booting, np.cos(angle)]

    def advance(self, action):
        self.servers, self.booting = min(20, max(1, self.servers + self.booting - (action == 0))), int(action == 2)
        obs = self.observe()
        dropped = max(0, self.requests - 10_000 * self.servers)
        return obs, -(20 + 3 * (self.servers + self.booting) + 0.002 * dropped), False

    @staticmethod
    def rule(obs):
        spare = obs[1] + obs[2] - obs[0] / 10_000 - 0.7 * obs[3]
        return 2 if spare < 0 else 0 if spare > 1.5 else 1


class Fishery(Toy):
    """Fish with no, one or two boats, for 30 weeks. Only the season's catch pays, in tonnes, less the boats' worth."""

    limit, action_space = 30, Discrete(3)

    def start(self):
        self.stock, self.catch, self.trips = self.np_random.uniform(0.1, 0.6), 0.0, 0
        return [self.stock, 0, 0, 0]

    def advance(self, boats):
        caught = 0.2 * boats * self.stock
        self.stock += self.np_random.normal(0.25, 0.05) * self.stock * (1 - self.stock) - caught
        self.catch, self.trips = self.catch + 10 * caught, self.trips + boats
        is_over = self.time == self.limit
        return [self.stock, self.catch, self.trips, self.time], is_over * (self.catch - 0.1 * self.trips), is_over


TASKS = {
    "double_pendulum": Task(
        partial(gym.make, "InvertedDoublePendulum-v5", max_episode_steps=100),
        lambda obs: np.clip(
            [obs[[0, 1, 2, 5, 6, 7]] @ [-0.08, -0.8, -4.06, -0.15, -0.54, -0.6]], -1, 1
        ),  # a linear-quadratic regulator
    ),
    "berth": Task(Berth, Berth.rule),
    "dosing": Task(Dosing, Dosing.rule),
    "acrobot": Task(partial(gym.make, "Acrobot-v1"), lambda obs: 2 if obs[5] > obs[4] else 0),
    "servers": Task(Servers, Servers.rule),
    "fishery": Task(Fishery, lambda obs: 2 if obs[3] >= 27 else int(obs[0] > 0.55)),
}
