"""Policies that learn nothing, to be tuned and drawn, and an env with scenarios."""

import gymnasium as gym
import torch

from lightning_rl import PPO
from tests.toy_envs import Target


class Middle(PPO):
    def act(self, obs, *, explore):
        return torch.zeros(len(obs), 1)


def middle(obs):
    return [40.0]


class Daily(Target):
    """A scenario's `bonus`, and the env's own, are added to each reward."""

    def __init__(self, bonus=0):
        super().__init__()
        self.own = bonus

    def reset(self, *, seed=None, options=None):
        self.bonus = self.own + (options or {}).get("bonus", 0)
        return super().reset(seed=seed)

    def step(self, action):
        obs, reward, *rest = super().step(action)
        return obs, reward + self.bonus, *rest


DAILY = "tests.experiments.rules:Daily-v0"
gym.register("Daily-v0", Daily, max_episode_steps=5)
