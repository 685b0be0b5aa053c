"""Batched envs whose right transitions are known, in every autoreset mode."""

from functools import partial

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

MODES = list(AutoresetMode)
LIMITS = (1, 3, 7, 10)


def limit_of(env):
    return LIMITS[int(env) % len(LIMITS)]


def terminates(env):
    """The others reach a time limit."""
    return env % 2 == 1


def spaces_for(discrete):
    return spaces.Box(0, 2**16, (2,)), spaces.Discrete(2) if discrete else spaces.Box(-1, 1, (1,))


class Numbered(gym.Env):
    """Observes (its number, the steps since reset), and pays the new count."""

    def __init__(self, number, discrete=False):
        self.number, (self.observation_space, self.action_space) = number, spaces_for(discrete)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return np.array([self.number, 0], np.float32), {}

    def step(self, action):
        self.count += 1
        over, ends = self.count >= limit_of(self.number), terminates(self.number)
        info = {"is_success": True} if over and self.number % 4 == 3 else {}
        return np.array([self.number, self.count], np.float32), self.count, over and ends, over and not ends, info


def synced(num_envs, mode="NextStep", wrapped=False, discrete=False):
    env = SyncVectorEnv([partial(Numbered, number, discrete) for number in range(num_envs)], autoreset_mode=mode)
    return VectorWrapper(env) if wrapped else env


class Counters(VectorEnv):
    """`Numbered` as one batch. It writes each result over the last, and pays nonsense for a step that only resets."""

    def __init__(self, num_envs, mode="NextStep", tensors=False, discrete=False, device="cpu"):
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode(mode)}
        self.single_observation_space, self.single_action_space = spaces_for(discrete)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.library, self.kind = (torch, torch.Tensor) if tensors else (np, np.ndarray)
        self.array = partial(torch.tensor, device=device) if tensors else np.array
        self.number = self.array(np.arange(num_envs))
        self.limit = self.array([limit_of(env) for env in range(num_envs)])
        self.obs = self.array(np.stack([np.arange(num_envs), np.zeros(num_envs)], axis=1).astype(np.float32))

    def reset(self, *, seed=None, options=None):
        self.obs[:, 1] *= ~options["reset_mask"] if options else 0
        return self.obs, {}

    def step(self, actions):
        assert isinstance(actions, self.kind) and tuple(actions.shape) == self.action_space.shape
        mode, where = self.metadata["autoreset_mode"], self.library.where
        waiting = self.obs[:, 1] >= self.limit
        self.obs[:, 1] = where(waiting, 0 if mode is AutoresetMode.NEXT_STEP else -1, self.obs[:, 1] + 1)
        reward, over = where(waiting, 99, self.obs[:, 1]), self.obs[:, 1] >= self.limit
        info = {"is_success": over, "_is_success": over & (self.number % 4 == 3)}
        if mode is AutoresetMode.SAME_STEP:
            info = {"final_obs": self.obs + 0, "final_info": info}
            self.obs[:, 1] *= ~over
        return self.obs, reward, over & terminates(self.number), over & ~terminates(self.number), info


class SavedCounters(Counters):
    def state_dict(self):
        return {"obs": self.obs}

    def load_state_dict(self, state):
        self.obs[:] = state["obs"]


# (env, its arguments), for each way in which a batch can come.
FORMS = {
    "sync": (synced, {}),
    "wrapped": (synced, {"wrapped": True}),
    "numpy": (SavedCounters, {}),
    "torch": (SavedCounters, {"tensors": True}),
}
