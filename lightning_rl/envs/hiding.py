"""A wrapper that takes sensors away, to see what an agent can do without them."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from lightning_rl.utils.errors import InputError


class HideEntries(gym.ObservationWrapper[Any, Any, Any], RecordConstructorArgs):
    """Leaves these entries, counted from 0, out of a vector observation."""

    def __init__(self, env: gym.Env[Any, Any], entries: Sequence[int]) -> None:
        RecordConstructorArgs.__init__(self, entries=entries)
        super().__init__(env)
        space = env.observation_space
        if not isinstance(space, gym.spaces.Box) or len(space.shape) != 1:
            raise InputError(f"HideEntries needs a vector, but the observations are {space}.")
        self._kept = np.delete(np.arange(space.shape[0]), entries)
        self.observation_space = gym.spaces.Box(space.low[self._kept], space.high[self._kept], dtype=space.dtype.type)

    def observation(self, observation: Any) -> np.ndarray:
        return np.asarray(observation)[self._kept]
