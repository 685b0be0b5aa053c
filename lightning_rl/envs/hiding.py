"""A wrapper that takes sensors away, to see what an agent can do without them."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from lightning_rl.utils.errors import InputError


class HideEntries(gym.ObservationWrapper[Any, Any, Any], RecordConstructorArgs):
    """Leaves these entries, counted from 0, out of a vector observation.

    With `privileged`, it gives a Dict: what is left as `observation`, and the whole vector as `privileged`.
    """

    def __init__(self, env: gym.Env[Any, Any], entries: Sequence[int], privileged: bool = False) -> None:
        RecordConstructorArgs.__init__(self, entries=entries, **{"privileged": True} if privileged else {})
        super().__init__(env)
        space = env.observation_space
        if not isinstance(space, gym.spaces.Box) or len(space.shape) != 1:
            raise InputError(f"HideEntries needs a vector, but the observations are {space}.")
        self._kept = np.delete(np.arange(space.shape[0]), entries)
        left = gym.spaces.Box(space.low[self._kept], space.high[self._kept], dtype=space.dtype.type)
        self._keeps_whole = privileged
        self.observation_space = gym.spaces.Dict(observation=left, privileged=space) if privileged else left

    def observation(self, observation: Any) -> Any:
        left = np.asarray(observation)[self._kept]
        return {"observation": left, "privileged": observation} if self._keeps_whole else left
