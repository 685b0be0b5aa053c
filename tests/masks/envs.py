"""Envs with forbidden actions, which fail if they are sent one."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space

from lightning_rl.spaces.actions import actions_of

ACTIONS = {
    "Discrete": spaces.Discrete(4, start=2),
    "MultiDiscrete": spaces.MultiDiscrete([2, 3], start=[1, 0]),
    "MultiBinary": spaces.MultiBinary(2),
    "Dict": spaces.Dict(speed=spaces.Box(1, 3, (1,), np.float64), machine=spaces.Discrete(3, start=1)),
    "Tuple": spaces.Tuple([spaces.Box(-4, 0, ()), spaces.MultiBinary(2), spaces.Tuple([spaces.Discrete(3)])]),
}


class Gated(gym.Env):
    """Each choice has random allowed values. `source` says where the mask is, and `spoil` changes it."""

    def __init__(self, source="info", actions="Discrete", spoil=None):
        self.source, self.spoil, self.action_space = source, spoil, ACTIONS[actions]
        self.layout = actions_of(self.action_space)
        self.observation_space = spaces.Box(0, 1, (2,))
        if source == "obs":
            mask = spaces.Box(0, 1, (sum(self.layout.choices),), np.int8)
            self.observation_space = spaces.Dict(observation=self.observation_space, action_mask=mask)
        if source == "method":
            self.action_masks = lambda: self.given().tolist()

    def given(self):
        mask = np.concatenate(self.parts).astype(np.int8)
        return mask if self.spoil is None else self.spoil(mask, self.count)

    def show(self, ended=False):
        self.parts = [self.np_random.permutation(count) < 1 + self.count % 2 for count in self.layout.choices]
        self.parts = [part & (not ended) for part in self.parts]
        obs = self.np_random.random(2, np.float32)
        if self.source == "obs":
            return {"observation": obs, "action_mask": self.given()}, {}
        masks = {"info": self.given(), "parts": tuple(self.parts)}
        return obs, {"action_mask": masks[self.source]} if self.source in masks else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self.show()

    def step(self, action):
        assert self.action_space.contains(action), action
        chosen = self.layout.chosen(action)[0]
        assert self.source == "none" or all(part[each] for part, each in zip(self.parts, chosen, strict=True))
        self.count += 1
        terminated = self.np_random.random() < 0.15
        obs, info = self.show(terminated)
        return obs, float(chosen.sum()), terminated, self.count >= 7, info


def gated_batch(num_envs, mode="NextStep", **options):
    return SyncVectorEnv([lambda: Gated(**options)] * num_envs, autoreset_mode=AutoresetMode(mode))


class TorchGated(VectorEnv):
    """One of three actions is allowed, and episodes last three steps."""

    def __init__(self, num_envs):
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space, self.single_action_space = spaces.Box(0, 9, (1,)), spaces.Discrete(3)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def action_masks(self):
        return torch.arange(3) == ((self.count + torch.arange(self.num_envs)) % 3)[:, None]

    def reset(self, *, seed=None, options=None):
        self.count = torch.zeros(self.num_envs)
        return self.count[:, None], {}

    def step(self, actions):
        assert self.action_masks()[torch.arange(self.num_envs), actions].all()
        self.count = (self.count + 1) % 4
        return self.count[:, None], torch.ones(self.num_envs), self.count == 3, self.count < 0, {}


def last_allowed(obs, action_mask):
    assert obs.shape == (2,)
    return 2 + int(np.flatnonzero(action_mask)[-1])


def first_machine(obs, action_mask):
    return {"machine": 1 + int(action_mask.argmax()), "speed": [2.0]}


def mirror(obs, action):
    return 1 - obs, {"machine": 4 - action["machine"], "speed": 4 - action["speed"]}


def careless(obs):
    return 2
