"""A student that acts, and learns what a teacher would have done, takes one column and one loss."""

import gymnasium as gym
import numpy as np
import torch

from lightning_rl import EnvData, OffPolicyAgent
from lightning_rl.data.columns import ColumnSpec, FromPolicy
from tests.helpers import fit


class Drift(gym.Env):
    """The action moves a point. Nothing is ever paid, so only the teacher can say what is right."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.place, {}

    def step(self, action):
        self.place = (self.place + action).clip(-1, 1)
        return self.place, 0.0, False, False, {}


class Student(OffPolicyAgent):
    action_spaces = ("Box",)

    def build(self):
        self.actor = self.make_network(1)
        self.optimizer = self.adam(self.actor)

    def make_columns(self, data):
        halfway_home = FromPolicy(lambda obs, action: -obs / 2)
        return [*super().make_columns(data), ColumnSpec("taught", halfway_home, shape=(1,))]

    def act(self, obs, *, explore):
        return self.actor(obs).clamp(-1, 1)

    def update(self, batch):
        self.minimize((self.actor(batch.obs) - batch.taught).square().mean(), self.optimizer, name="imitation")


def test_it_learns_the_teachers_action_from_steps_of_its_own():
    rhythm = {"warmup_steps": 100, "updates": 30, "batch_size": 64, "lr": 0.01}
    student = Student(hidden=[16], normalize_obs=False, compile=False, **rhythm)
    fit(student, EnvData(Drift, 400, num_envs=2, max_episode_steps=3, eval_episodes=0))
    places = np.linspace(-0.9, 0.9, 7, dtype=np.float32)[:, None]
    np.testing.assert_allclose(student.policy()(places), -places / 2, atol=0.03)
    rows = student.run.stream.buffer.gather(np.arange(400))
    assert torch.equal(rows.taught, -rows.vector / 2)
    assert (rows.action - rows.taught)[:100].abs().mean() > 0.3  # the warm-up's random steps have their labels too
