import gymnasium as gym
import numpy as np

THROTTLE = "tests.limits.envs:Throttle"


class Throttle(gym.Env):
    """Two steps, which each pay the action and burn about as much fuel. So the best policy burns what it may."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Box(0, 1, (1,))

    def __init__(self, unit=1.0, noise=0.2, idle=0.0):
        self.unit, self.noise, self.idle = unit, noise, idle

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time, speed = self.time + 1, float(np.ravel(action)[0])
        fuel = self.idle + speed * (1 + self.noise * self.np_random.uniform(-1, 1))
        info = {"fuel": self.unit * fuel, "miles": 2.0}
        return np.full(1, self.time / 2, np.float32), speed - speed**2 / 3, self.time == 2, False, info


class Switch(Throttle):
    """Off or on. A third action would pay most, and is never allowed."""

    action_space = gym.spaces.Discrete(3)

    def action_masks(self):
        return np.array([True, True, False])


def slow(obs):
    return np.array([0.2], np.float32)


def near(obs):
    return np.array([0.295], np.float32)


def fast(obs):
    return np.array([0.9], np.float32)
