"""Wrappers that make logged returns, evaluation or the saved policy other than a user would expect."""

import copy
import re
import warnings
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorObservationWrapper, VectorRewardWrapper

from lightning_rl.envs.layers import has_state_hooks, layers_of
from lightning_rl.utils.errors import FAULTS, InputError

STATISTIC = re.compile(r"(^|_)(mean|mu|avg|average|var|variance)s?($|_)")


def check_wrappers(env: Any, *, allows_statistics: bool) -> None:
    """The other stock wrappers that keep state, such as a frame stack, start afresh with each episode."""
    for layer in _all_layers(env):
        name = type(layer).__name__
        if _keeps_statistics(layer):
            fault = (
                f"The wrapper {name} keeps running statistics, which evaluation and the saved policy do not get. "
                "Remove it, and use the model's normalize_obs or normalize_reward, which are saved with the policy."
            )
            if not allows_statistics:
                raise InputError(fault)
            warnings.warn(fault, stacklevel=1)
        elif isinstance(layer, gym.ObservationWrapper | VectorObservationWrapper) and has_state_hooks(layer):
            warnings.warn(f"The wrapper {name} keeps state that evaluation and the policy do not get.", stacklevel=1)
        elif isinstance(layer, gym.RewardWrapper | VectorRewardWrapper):
            warnings.warn(
                f"The wrapper {name} changes rewards, so logged returns are not in the env's own units.", stacklevel=1
            )


def _all_layers(env: Any) -> Iterator[Any]:
    """Also those of the single envs in one of Gymnasium's batches."""
    *_, bare = layers = list(layers_of(env))
    yield from layers
    if isinstance(bare, SyncVectorEnv):
        yield from layers_of(bare.envs[0])
    elif isinstance(bare, AsyncVectorEnv):
        with closing(bare.env_fns[0]()) as inner:
            yield from layers_of(inner)


def _keeps_statistics(layer: Any) -> bool:
    """A wrapper of the user's does if what it has seen still moves its mean in the next episode."""
    if any(type(part).__name__ == "RunningMeanStd" for part in vars(layer).values()):  # many libraries have one
        return bool(getattr(layer, "update_running_mean", True) and getattr(layer, "training", True))
    if "env" in vars(layer) and _statistics(layer):
        with suppress(*FAULTS):  # a fault shows again, with its step, when the env is played
            layer.reset(seed=0)
            before = copy.deepcopy(_statistics(layer))
            if isinstance(layer, gym.RewardWrapper):
                layer.reward(1.0)
            elif isinstance(layer, VectorRewardWrapper):
                layer.rewards(np.ones(layer.num_envs))
            elif isinstance(layer, gym.ObservationWrapper):
                layer.observation(layer.env.observation_space.sample())
            for seed in (1, 0):
                layer.reset(seed=seed)
            return not data_equivalence(before, _statistics(layer), exact=True)
    return False


def _statistics(layer: Any) -> list[Any]:
    holders = [layer, *(part for name, part in vars(layer).items() if name != "env")]
    named = (pair for holder in holders for pair in getattr(holder, "__dict__", {}).items())
    return [value for name, value in named if STATISTIC.search(name)]
