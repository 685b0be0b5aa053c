"""Wrappers that make logged returns, evaluation or the saved policy other than a user would expect."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import gymnasium as gym
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorObservationWrapper, VectorRewardWrapper

from lightning_rl.envs.layers import has_state_hooks, layers_of

OBSERVATION_STATISTICS = (wrappers.NormalizeObservation, wrappers.vector.NormalizeObservation)
REWARD_STATISTICS = (wrappers.NormalizeReward, wrappers.vector.NormalizeReward)


def wrapper_notes(env: Any) -> Iterator[str]:
    """The other stock wrappers that keep state, such as a frame stack, start afresh with each episode."""
    layers = list(layers_of(env))
    if isinstance(layers[-1], SyncVectorEnv):
        layers += layers_of(layers[-1].envs[0])
    elif isinstance(layers[-1], AsyncVectorEnv):
        with closing(layers[-1].env_fns[0]()) as inner:
            layers += layers_of(inner)
    for layer in layers:
        name = type(layer).__name__
        learns = isinstance(layer, OBSERVATION_STATISTICS) and layer.update_running_mean
        if learns or (isinstance(layer, gym.ObservationWrapper | VectorObservationWrapper) and has_state_hooks(layer)):
            yield (
                f"The wrapper {name} keeps state that evaluation and the saved policy do not get, so they will see "
                "other observations than training did. To standardise observations, remove it and use the model's "
                "normalize_obs, whose statistics are saved with the policy."
            )
        elif isinstance(layer, REWARD_STATISTICS):
            yield (
                f"The wrapper {name} rescales rewards, so logged returns are not in the env's own units, and those "
                "of training and evaluation cannot be compared. The model's normalize_reward leaves them as they are."
            )
        elif isinstance(layer, gym.RewardWrapper | VectorRewardWrapper):
            yield f"The wrapper {name} changes rewards, so logged returns are not in the env's own units."
