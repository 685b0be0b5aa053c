"""Goal envs whose right transitions are known, and a way to see what replay makes of them."""

from functools import partial

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorWrapper
from lightning import Callback

from lightning_rl import DQN, EnvData
from tests.batched.envs import Counters
from tests.helpers import fit, tiny

NUMBER = spaces.Box(-1e6, 1e6, (1,), np.float64)


class Line(gym.Env):
    """Achieves 0, 1, 2, ... whatever is done. A match with the goal pays 0, and any other step −1."""

    def __init__(self, length=3, goal=9, ends=False, continuous=False):
        self.length, self.goal, self.ends = length, goal, ends
        self.observation_space = spaces.Dict(dict.fromkeys(("observation", "achieved_goal", "desired_goal"), NUMBER))
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self.observe(), {}

    def step(self, action):
        self.count += 1
        reached = self.count == self.goal
        return self.observe(), reached - 1.0, reached and self.ends, self.count >= self.length, {}

    def observe(self):
        values = {"observation": self.count, "achieved_goal": self.count, "desired_goal": self.goal}
        return {key: np.array([value], float) for key, value in values.items()}

    def compute_reward(self, achieved, desired, info):
        return (achieved == desired).all(axis=-1) - 1.0


class Told(Line):
    def compute_terminated(self, achieved, desired, info):
        return self.ends and bool(np.linalg.norm(achieved - desired) == 0)  # one norm over a batch, as in the mazes


class Numbered(Line):
    """Episodes of 1 to 6 steps, each in a hundred of its own."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 100 * int(self.np_random.integers(1, 10_000))
        self.length = self.count + int(self.np_random.integers(1, 7))
        return self.observe(), {}


def batch_of(num_envs, mode="NextStep", workers=False):
    """Behind a wrapper, NEXT_STEP really spends steps on resetting."""
    return VectorWrapper((AsyncVectorEnv if workers else SyncVectorEnv)([Numbered] * num_envs, autoreset_mode=mode))


class GoalCounters(Counters):
    """One batched env, on tensors. Its rewards are all of the other kind, and a reached goal adds 100."""

    def __init__(self, num_envs, **options):
        super().__init__(num_envs, "Disabled", tensors=True, discrete=True, **options)
        part = self.single_observation_space
        self.single_observation_space = spaces.Dict(achieved_goal=part, desired_goal=part)

    def reset(self, **options):
        obs, info = super().reset(**options)
        return {"achieved_goal": obs, "desired_goal": obs * 0}, info

    def step(self, actions):
        obs, *rest = super().step(actions)
        return {"achieved_goal": obs, "desired_goal": obs * 0}, *rest

    def compute_reward(self, achieved, desired, info):
        return 100.0 * (achieved == desired).all(dim=1).float()


class Draw(Callback):
    """Draws after every cycle, while the envs are open."""

    def __init__(self, count):
        self.count, self.blocks = count, []

    def on_train_batch_end(self, trainer, agent, *_):
        stream = agent.run.stream
        stored = {name: column.numpy()[: len(stream.buffer)].copy() for name, column in stream.buffer.columns.items()}
        self.blocks.append(stream.pipeline.sample(stream.buffer, 1, self.count, np.random.default_rng(0)))
        for name, column in stored.items():
            np.testing.assert_array_equal(stream.buffer.columns[name][: len(column)], column)


def collecting(steps, **settings):
    return tiny(DQN, **{"hindsight": 4, "gamma": 0.9, "update_every": steps, "warmup_steps": 10**6} | settings)


def drawn(env, steps=3, count=3000, data=None, **settings):
    """Rows from replay, after so many steps."""
    data = EnvData(env, steps, eval_episodes=0, **data or {})
    fit(collecting(steps, **settings), data, callbacks=[draw := Draw(count)])
    return draw.blocks[-1]


def outcomes(rows):
    """{(achieved goal before the step, desired goal): (reward, discount)}"""
    assert rows.vector[:, 1].equal(rows.next_vector[:, 1])
    table = np.column_stack([rows.vector[:, :2], rows.reward, rows.discount]).astype(float).round(4)
    found = np.unique(table, axis=0).tolist()
    by_row = {(start, goal): (reward, discount) for start, goal, reward, discount in found}
    assert len(by_row) == len(found)
    return by_row


def line(base=Line, *, options=None, **methods):
    """A maker of a line with other methods."""
    return partial(type(base.__name__, (base,), methods), **options or {})
