"""Showing a Dict env to a policy that learned from a log's columns."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict
from gymnasium.utils import RecordConstructorArgs


class AsColumns(gym.ObservationWrapper[Any, Any, Any], RecordConstructorArgs):
    """These parts of a Dict, joined in this order."""

    def __init__(self, env: Any, keys: Sequence[str]) -> None:
        RecordConstructorArgs.__init__(self, keys=keys)
        super().__init__(env)
        parts = [env.observation_space[key] for key in keys]
        self._keys, self._type = keys, np.result_type(np.float32, *(part.dtype for part in parts)).type
        self.observation_space = Box(-np.inf, np.inf, (int(sum(np.prod(part.shape) for part in parts)),), self._type)

    def observation(self, obs: Any) -> np.ndarray:
        return np.concatenate([np.ravel(obs[key]) for key in self._keys], dtype=self._type)


def as_columns(env: Any, names: Sequence[str]) -> Any:
    """The env itself, unless it has an array for each name. As in a log, case matters only if it tells two apart."""
    if not names or not isinstance(space := env.observation_space, Dict):
        return env
    arrays = [key for key, part in space.items() if part.shape is not None]
    known = {str(key).lower(): key for key in arrays} | {key: key for key in arrays}
    keys = [key for name in names if (key := known.get(name, known.get(name.lower()))) is not None]
    return AsColumns(env, keys) if len(keys) == len(names) else env
