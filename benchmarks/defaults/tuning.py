"""The tasks on which defaults may be tuned. Each has a counterpart of its kind in `held_out.py`."""

from functools import partial

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

from benchmarks.defaults.task import Task, Toy


class Stage(Toy):
    """Bring a sample under a microscope. Positions are metres, and only arriving pays."""

    limit, action_space = 40, Box(-1, 1, (2,))

    def start(self):
        angle = self.np_random.uniform(0, 2 * np.pi)
        self.position = self.np_random.uniform(4e-6, 9e-6) * np.array([np.cos(angle), np.sin(angle)])
        return self.position

    def advance(self, move):
        self.position = (self.position + 1.5e-6 * np.array(move) + self.np_random.normal(0, 1e-7, 2)).clip(-1e-5, 1e-5)
        arrived = np.hypot(*self.position) < 1.5e-6
        return self.position, arrived, arrived


class Heating(Toy):
    """Kilowatts reach a hall three hours late. Kelvin are observed; rent, fuel and discomfort cost dollars."""

    limit, action_space = 48, Box(0, 500, (1,))

    def start(self):
        self.inside, self.outside = self.np_random.uniform(290, 298), self.np_random.uniform(268, 288)
        self.pipe = [150.0] * 3
        return [self.inside, self.outside, *self.pipe]

    def advance(self, action):
        self.pipe += action
        self.outside += self.np_random.normal(0, 0.4)
        self.inside += 0.01 * self.pipe.pop(0) - 0.1 * (self.inside - self.outside)
        cost = 900 + 0.1 * action[0] + 40 * abs(self.inside - 294)
        return [self.inside, self.outside, *self.pipe], -cost, False

    @staticmethod
    def rule(obs):
        inside, outside, *pipe = obs
        for heat in pipe:
            inside += 0.01 * heat - 0.1 * (inside - outside)
        return np.clip([100 * (294 - inside) + 10 * (inside - outside)], 0, 500)


class Maintenance(Toy):
    """Run, service or replace a machine whose wear shows as vibration. Its noisy takings are dollars."""

    limit, action_space = 60, Discrete(3)

    def start(self):
        self.wear, self.age = self.np_random.uniform(0, 0.5), self.np_random.integers(20)
        return self.observe()

    def observe(self):
        return [0.002 + 0.01 * self.wear + self.np_random.normal(0, 0.0003), 24 * self.age]

    def advance(self, action):
        cost = (0, 1500, 6000)[action]
        self.wear, self.age = self.wear * (1, 0.3, 0)[action], 0 if action == 2 else self.age + 1
        self.wear += self.np_random.exponential(0.04 + 0.003 * self.age)
        if self.wear > 1:
            self.wear, self.age, cost = 0, 0, cost + 20_000
        return self.observe(), self.np_random.normal(5000 - 2000 * self.wear, 1000) - cost, False

    @staticmethod
    def rule(obs):
        return 0 if obs[0] < 0.006 else 1 if obs[1] < 480 else 2


class Irrigation(Toy):
    """Water a field or not, for 30 days. Only the harvest pays, in tonnes, less the water's worth."""

    limit, action_space = 30, Discrete(3)

    def start(self):
        self.moisture, self.crop, self.water = self.np_random.uniform(0.2, 0.8), 0.0, 0
        return [self.moisture, 0, 0, 0]

    def advance(self, water):
        rain = self.np_random.exponential(0.15) * (self.np_random.random() < 0.15)
        self.moisture, self.water = min(1, 0.88 * self.moisture + 0.12 * water + rain), self.water + water
        self.crop += 0.3 * np.exp(-(((self.moisture - 0.5) / 0.2) ** 2))
        is_over = self.time == self.limit
        return [self.moisture, self.crop, self.water, self.time], is_over * (self.crop - 0.05 * self.water), is_over


TASKS = {
    "inverted_pendulum": Task(
        partial(gym.make, "InvertedPendulum-v5", max_episode_steps=200),
        lambda obs: np.clip([obs @ [0.5, 6.0, 0.6, 0.9]], -3, 3),
    ),
    "stage": Task(Stage, lambda obs: np.clip(-obs / 1.5e-6, -1, 1)),
    "heating": Task(Heating, Heating.rule),
    "frozen_lake": Task(partial(gym.make, "FrozenLake-v1"), lambda cell: int("0333000031000210"[cell])),
    "maintenance": Task(Maintenance, Maintenance.rule),
    "irrigation": Task(Irrigation, lambda obs: int(obs[0] < 0.48)),
}
