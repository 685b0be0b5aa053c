"""An env as its stack of wrappers, and the optional hooks that any layer of it may have."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import SyncVectorEnv, VectorWrapper
from gymnasium.wrappers import TimeLimit
from gymnasium.wrappers.utils import RunningMeanStd

from lightning_rl.utils.errors import InputError, describe_exception
from lightning_rl.utils.storable import revived, storable

# Gymnasium's own layers whose state outlives an episode. It all lies in arrays, statistics and a generator.
KNOWN_STATEFUL = (
    *(wrappers.NormalizeObservation, wrappers.NormalizeReward),
    *(wrappers.vector.NormalizeObservation, wrappers.vector.NormalizeReward, wrappers.vector.RecordEpisodeStatistics),
    *(CartPoleVectorEnv, SyncVectorEnv),
)
PETTINGZOO_WRAPPERS = ("pettingzoo.utils.wrappers.", "pettingzoo.utils.conversions")


def layers_of(env: Any) -> Iterator[Any]:
    """From the outermost wrapper to the bare env, which may be single or batched."""
    while isinstance(env, gym.Wrapper | VectorWrapper) or is_from_pettingzoo(env, PETTINGZOO_WRAPPERS):
        yield env
        env = vars(env).get("aec_env") or env.env
    yield env


def is_from_pettingzoo(env: Any, modules: tuple[str, ...] = ("pettingzoo.",)) -> bool:
    return any(kind.__module__.startswith(modules) for kind in type(env).__mro__)


def time_limits(env: Any) -> list[Any]:
    return [layer for layer in layers_of(env) if isinstance(layer, wrappers.TimeLimit)]


def follows_run(env: Any) -> bool:
    """Whether it, or the single envs in one of Gymnasium's batches, may change task as a run goes on."""
    *_, bare = layers = list(layers_of(env))
    is_own = any(_defines(layer, "follow_run") for layer in layers)
    return is_own or (isinstance(bare, SyncVectorEnv) and follows_run(bare.envs[0]))


def has_state_hooks(layer: Any) -> bool:
    return _defines(layer, "state_dict") and _defines(layer, "load_state_dict")


class Hooks:
    """Calls `follow_run`, `state_dict` and `load_state_dict` on every layer that has them."""

    def __init__(self, env: Any) -> None:
        layers = list(layers_of(env))[::-1]
        for layer in layers:
            if _defines(layer, "state_dict") != _defines(layer, "load_state_dict"):
                _warn_of_unsaved(layer, "it needs both state_dict and load_state_dict")
        self.bare = layers[0]
        self.followers = [layer.follow_run for layer in layers if _defines(layer, "follow_run")]
        self.stateful = [layer for layer in layers if has_state_hooks(layer) or isinstance(layer, KNOWN_STATEFUL)]

    def follow_run(self, seed: int, episodes: int) -> None:
        for follow in self.followers:
            follow(seed=seed, episodes=episodes)

    def state(self, *, quietly: bool = False) -> list[Any]:
        """None stands for a layer whose state cannot be saved. A run can still be right without it."""
        states: list[Any] = []
        for layer in self.stateful:
            try:
                states.append([storable(layer.state_dict() if has_state_hooks(layer) else _known_state(layer))])
            except Exception as error:
                states.append(None)
                if not quietly:
                    _warn_of_unsaved(layer, str(error) if isinstance(error, InputError) else describe_exception(error))
        return states

    def restores_bare_env(self, states: list[Any] | None) -> bool:
        """Whether the env inside the wrappers takes its whole state back by itself."""
        return has_state_hooks(self.bare) and len(states or ()) == len(self.stateful) and bool(states and states[0])

    def restore(self, states: list[Any] | None) -> None:
        """An env that gained or lost hooks since the checkpoint keeps the state that it was made with."""
        saved = zip(self.stateful, revived(states), strict=True) if states and len(states) == len(self.stateful) else ()
        for layer, [state] in (pair for pair in saved if pair[1] is not None):
            if has_state_hooks(layer):
                layer.load_state_dict(state)
                continue
            vars(layer).update(state["arrays"])
            for name, moments in state["statistics"].items():
                vars(getattr(layer, name)).update(moments)


def _defines(layer: Any, name: str) -> bool:
    """Not `hasattr`, because some wrappers pass every lookup on to the env inside."""
    return callable(getattr(type(layer), name, None) or vars(layer).get(name))


def _known_state(layer: Any) -> dict[str, Any]:
    parts = vars(layer).items()
    return {
        "arrays": {name: part for name, part in parts if isinstance(part, np.ndarray | np.random.Generator)},
        "statistics": {name: vars(part) for name, part in parts if isinstance(part, RunningMeanStd)},
    }


def _warn_of_unsaved(layer: Any, reason: str) -> None:
    warnings.warn(f"The state of {type(layer).__name__} is not saved with the run: {reason}.", stacklevel=1)


def faithful_spec(env: Any) -> EnvSpec | None:
    """`env.spec` keeps one time limit and puts it inside every wrapper, where it would also count skipped frames."""
    if env.spec is None:
        return None
    wrappers, innermost = list(env.spec.additional_wrappers), []
    for limit in time_limits(env):  # from the outside in, so that the places stay right
        steps, place = limit._max_episode_steps, len(limit.env.spec.additional_wrappers)
        if place:
            wrappers.insert(place, TimeLimit.wrapper_spec(max_episode_steps=steps))
        else:
            innermost.append(steps)
    return replace(env.spec, max_episode_steps=min(innermost, default=None), additional_wrappers=tuple(wrappers))
