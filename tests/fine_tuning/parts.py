"""A task with a known best action, and logs of it."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from lightning_rl import EnvData

OBSERVATIONS = np.linspace(0, 10, 21, dtype=np.float32)[:, None]


class Aim(gym.Env):
    """Pays for an action near `best`. It observes other numbers than the logs hold, so statistics would move."""

    def __init__(self, low=-3.0, high=3.0, choices=0, best=0.0):
        self.observation_space, self.best = spaces.Box(-np.inf, np.inf, (1,)), best
        self.action_space = spaces.Discrete(choices) if choices else spaces.Box(low, high, (1,))

    def draw(self):
        return self.np_random.uniform(5, 10, 1).astype(np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.draw(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.draw(), -abs(float(np.sum(action)) - self.best), self.np_random.random() < 0.2, False, {}


gym.register("Aim-v0", Aim, max_episode_steps=10)
AIM = "tests.fine_tuning.parts:Aim-v0"


def log_of(rows=60, choices=0, seed=0):
    """Actions span [-2, 1], and rewards are positive, which the env's never are."""
    random = np.random.default_rng(seed)
    observations = random.uniform(0, 6, (rows, 1))
    actions = observations[:, 0] // 2 if choices else np.r_[[[-2], [1]], observations[2:] / 2 - 2]
    return {
        "observations": observations,
        "actions": actions,
        "rewards": 5 + random.random(rows),
        "terminals": np.arange(rows) % 10 == 9,
        "timeouts": np.zeros(rows, bool),
    }


def online(steps=60, env_kwargs=None, **settings):
    return EnvData(AIM, steps, env_kwargs=env_kwargs, eval_episodes=0, **settings)


def actions_of(agent):
    policy = agent.policy()
    return np.array([policy(OBSERVATIONS), policy(OBSERVATIONS, reward=np.ones(len(OBSERVATIONS)))])
