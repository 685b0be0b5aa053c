"""A second critic, of a cost that the env reports in `info`, takes one column and one loss."""

import gymnasium as gym
import numpy as np
import torch

from lightning_rl import DQN, EnvData
from lightning_rl.data.columns import ColumnSpec, FromInfo
from lightning_rl.networks.distributions import pick
from tests.helpers import fit

STEPS = np.eye(5, dtype=np.float32)


class Toll(gym.Env):
    """Four steps, which each cost 1. Action 1 pays 1, and at the first step costs 2 more."""

    observation_space, action_space = gym.spaces.Box(0, 1, (5,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return STEPS[0], {}

    def step(self, action):
        self.time += 1
        return STEPS[self.time], action, self.time == 4, False, {"cost": 1 + 2 * action * (self.time == 1)}


class Thrifty(DQN):
    def build(self):
        super().build()
        self.cost_q = self.make_q_network()
        self.cost_optimizer = self.adam(self.cost_q)

    def make_columns(self, data):
        return [*super().make_columns(data), ColumnSpec("cost", FromInfo("cost"), summed=True)]

    def act(self, obs, *, explore):
        return super().act(obs, explore=True) if explore else (self.q(obs) - self.cost_q(obs)).argmax(dim=-1)

    def update(self, batch):
        super().update(batch)
        with torch.no_grad():
            later = pick(self.cost_q(batch.next_obs), self.act(batch.next_obs, explore=False))
        error = pick(self.cost_q(batch.obs), batch.action) - (batch.cost + batch.discount * later)
        self.minimize(error.square().mean(), self.cost_optimizer, name="cost")


def test_it_learns_the_discounted_cost_and_avoids_the_action_that_costs_more_than_it_pays():
    rhythm = {"warmup_steps": 200, "updates": 25, "target_every": 50, "lr": {"start": 0.02, "end": 0.0}}
    agent = Thrifty(hidden=[16], n_step=3, gamma=0.5, epsilon=1.0, normalize_obs=False, compile=False, **rhythm)
    fit(agent, EnvData(Toll, 800, eval_episodes=0))
    costs = agent.cost_q(torch.from_numpy(STEPS[:4])).detach()
    np.testing.assert_allclose(costs, [[1.875, 3.875], [1.75, 1.75], [1.5, 1.5], [1, 1]], atol=0.05)
    assert agent.policy()(STEPS[:4]).tolist() == [0, 1, 1, 1]
