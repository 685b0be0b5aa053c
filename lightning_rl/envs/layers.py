"""An env as its stack of wrappers, and the optional hooks that any layer of it may have."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.vector import SyncVectorEnv, VectorWrapper
from gymnasium.wrappers.utils import RunningMeanStd

from lightning_rl.utils.errors import InputError
from lightning_rl.utils.storable import revived, storable

# Gymnasium's own layers whose state outlives an episode. It all lies in arrays, statistics and a generator.
KNOWN_STATEFUL = (
    *(wrappers.NormalizeObservation, wrappers.NormalizeReward),
    *(wrappers.vector.NormalizeObservation, wrappers.vector.NormalizeReward, wrappers.vector.RecordEpisodeStatistics),
    *(CartPoleVectorEnv, SyncVectorEnv),
)


def layers_of(env: Any) -> Iterator[Any]:
    """From the outermost wrapper to the bare env, which may be single or batched."""
    while isinstance(env, gym.Wrapper | VectorWrapper):
        yield env
        env = env.env
    yield env


def has_state_hooks(layer: Any) -> bool:
    return _defines(layer, "state_dict") and _defines(layer, "load_state_dict")


class Hooks:
    """Calls `follow_run`, `state_dict` and `load_state_dict` on every layer that has them."""

    def __init__(self, env: Any) -> None:
        layers = list(layers_of(env))[::-1]
        for layer in layers:
            if _defines(layer, "state_dict") != _defines(layer, "load_state_dict"):
                raise InputError(f"{type(layer).__name__} needs both state_dict and load_state_dict, or neither.")
        self.followers = [layer.follow_run for layer in layers if _defines(layer, "follow_run")]
        self.stateful = [layer for layer in layers if has_state_hooks(layer) or isinstance(layer, KNOWN_STATEFUL)]

    def follow_run(self, seed: int, episodes: int) -> None:
        for follow in self.followers:
            follow(seed=seed, episodes=episodes)

    def state(self) -> list[Any]:
        return [_layer_state(layer) for layer in self.stateful]

    def restore(self, states: list[Any] | None) -> None:
        """An env that gained or lost hooks since the checkpoint keeps the state that it was made with."""
        if states is None or len(states) != len(self.stateful):
            return
        for layer, state in zip(self.stateful, revived(states), strict=True):
            if has_state_hooks(layer):
                layer.load_state_dict(state)
                continue
            vars(layer).update(state["arrays"])
            for name, moments in state["statistics"].items():
                vars(getattr(layer, name)).update(moments)


def _defines(layer: Any, name: str) -> bool:
    """Not `hasattr`, because some wrappers pass every lookup on to the env inside."""
    return callable(getattr(type(layer), name, None) or vars(layer).get(name))


def _layer_state(layer: Any) -> Any:
    if not has_state_hooks(layer):
        parts = vars(layer).items()
        return storable(
            {
                "arrays": {name: part for name, part in parts if isinstance(part, np.ndarray | np.random.Generator)},
                "statistics": {name: vars(part) for name, part in parts if isinstance(part, RunningMeanStd)},
            }
        )
    state = layer.state_dict()
    try:
        return storable(state)
    except InputError as error:
        raise InputError(f"the state_dict of {type(layer).__name__} cannot be saved: {error}") from error
