"""Wrappers that choose what is observed: the env's frames, or parts of a Dict. Recorded datasets name them."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict
from gymnasium.utils import RecordConstructorArgs

from lightning_rl.utils.errors import InputError, suggest


class RenderedObservation(gym.wrappers.AddRenderObservation):
    """Replaces each observation with the env's frame. Naming it in `wrappers` also turns rendering on.

    With `keep_state` the observation is a Dict of `pixels` and `state`.
    """

    def __init__(self, env: gym.Env[Any, Any], keep_state: bool = False) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, keep_state=keep_state)
        super().__init__(env, render_only=not keep_state)


class SelectObservation(gym.ObservationWrapper[Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Replaces a Dict observation with one of its parts, such as a camera, which image wrappers can then take."""

    def __init__(self, env: gym.Env[Any, Any], key: str) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, key=key)
        super().__init__(env)
        space = env.observation_space
        if not isinstance(space, gym.spaces.Dict):
            raise InputError(f"SelectObservation needs a Dict observation, but the space is {space}.")
        if key not in space.keys():  # noqa: SIM118  `in` asks a space whether it contains a sample
            hint = suggest(str(key), space) or f" It has {', '.join(space)}."
            raise InputError(f"The observation has no key {key!r}.{hint}")
        self.key, self.observation_space = key, space[key]

    def observation(self, observation: Any) -> Any:
        return observation[self.key]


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
