"""Wrappers that put an env's action mask into its observations, and let no forbidden action through."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from lightning_rl.compiler.tracing import is_at_hand
from lightning_rl.envs.failures import EnvFailure, brief, first_observation, require_five_values
from lightning_rl.envs.layers import layers_of
from lightning_rl.envs.mask_reading import EMPTY, BadMask, MaskReader
from lightning_rl.spaces.actions import actions_of
from lightning_rl.spaces.kinds import MASK, Masked
from lightning_rl.utils.arrays import Array, Column, library_of, place_of, to_host, to_place

METHOD = "action_masks"
SOURCES = f'Give it as obs["{MASK}"], as info["{MASK}"] from both reset and step, or from a method {METHOD}()'
TURN_OFF = "To ignore the masks, set action_masks=False (--data.action_masks false)"
NOTHING_ALLOWED = "End the episode there, or always allow an action such as waiting"
OF_SINGLE_ENVS = (SyncVectorEnv, AsyncVectorEnv)


class Forbidden(EnvFailure):
    pass


def forbidden(action: Any) -> Forbidden:
    return Forbidden(
        f"was about to be sent {action}, which its action mask forbids,",
        f"A hand-written policy gets the mask if it takes an argument {MASK}, an algorithm by observations.allowed. "
        + TURN_OFF,
    )


def offered_mask(obs: Any, info: Any) -> Any:
    return next((each[MASK] for each in (obs, info) if isinstance(each, Mapping) and MASK in each), None)


def mask_method(env: Any) -> Any:
    """That of the outermost layer that has one."""
    found = (getattr(layer, METHOD) for layer in layers_of(env) if METHOD in dir(layer))
    return next(filter(callable, found), None)


def each_has_method(env: Any) -> bool:
    bare = env.unwrapped
    return isinstance(bare, OF_SINGLE_ENVS) and bare.call("has_wrapper_attr", METHOD)[0]


def offers_masks(env: Any) -> bool:
    """It may reset the env."""
    return mask_method(env) is not None or each_has_method(env) or offered_mask(*env.reset(seed=0)) is not None


def refuse_late_masks(env: Any) -> None:
    """For an env whose `reset` gave none. Only the first step is looked at, so that the others cost nothing more."""
    step = env.step

    def first_step(action: Any) -> Any:
        env.step = step
        require_five_values(result := step(action))
        if offered_mask(result[0], result[4]) is not None:
            raise EnvFailure("gave an action mask from `step`, but none from `reset`,", f"{SOURCES}. {TURN_OFF}")
        return result

    env.step = first_step


def read_mask(reader: MaskReader, given: Any, batch: tuple[int, ...] = ()) -> Array:
    if given is None:
        raise EnvFailure("gave no action mask", SOURCES)
    try:
        return reader.read(given, batch)
    except BadMask as fault:
        raise EnvFailure(f"gave {fault}", TURN_OFF) from fault


class ActionMasks(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Where an episode ends without a mask, or with an empty one, everything counts as allowed."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env)
        self._reader, self._method = MaskReader(actions_of(env.action_space)), mask_method(env)
        self.observation_space = self._space = Masked(env.observation_space, self._reader.size)
        self._allowed = self._everything = np.ones(self._reader.size, bool)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        result = self.env.reset(seed=seed, **({"options": options} if options else {}))
        return self._shown(first_observation(result), result[1], ended=False), result[1]

    def step(self, action: Any) -> Any:
        if self._reader.forbids_one(self._allowed, action):
            raise forbidden(f"the action {brief(action)}")
        require_five_values(result := self.env.step(action))
        obs, _, terminated, truncated, info = result
        return self._shown(obs, info, ended=bool(terminated or truncated)), *result[1:]

    def state_dict(self) -> np.ndarray:
        return self._allowed

    def load_state_dict(self, state: np.ndarray) -> None:
        self._allowed = state

    def _shown(self, obs: Any, info: Any, *, ended: bool) -> dict[str, Any]:
        given = offered_mask(obs, info)
        if given is None and self._method is not None:
            with suppress(*[LookupError] * ended):  # it may look up a next job, where there is none
                given = self._method()
        self._allowed = self._everything if given is None and ended else read_mask(self._reader, given)
        if self._reader.is_empty(self._allowed):
            if not ended:
                raise EnvFailure(f"gave {EMPTY}", NOTHING_ALLOWED)
            self._allowed = self._everything
        return self._space.join(obs, self._allowed.astype(np.int8))


class BatchActionMasks(VectorWrapper):
    """The same for a batched env, on its own arrays."""

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env)
        self._reader, self._method = MaskReader(actions_of(env.single_action_space)), mask_method(env)
        self.single_observation_space = self._space = Masked(env.single_observation_space, self._reader.size)
        self.observation_space = batch_space(self._space, self.num_envs)
        self._resets_at_once = AutoresetMode(env.metadata.get("autoreset_mode") or "NextStep").name == "SAME_STEP"
        self._allowed: Array = None
        self._faults: Array = 0  # whether a mask was empty, and whether an action was forbidden

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        renewed = (options or {}).get("reset_mask")
        result = self.env.reset(seed=seed, **({"options": options} if options else {}))
        obs, info = first_observation(result), result[1]
        if renewed is None:
            return self._shown(obs, self._found(obs, info), None), info
        # `info` may tell only of those that were reset.
        mask = self._found(obs, info) if to_host(renewed).any() else self._allowed
        renewed = to_place(renewed, place_of(mask))[:, None]
        return self._shown(obs, library_of(mask).where(renewed, mask, self._allowed), None), info

    def step(self, actions: Any) -> Any:
        self._note(1, self._reader.forbids(self._allowed, actions))
        require_five_values(result := self.env.step(actions))
        obs, _, terminated, truncated, info = result
        if self._resets_at_once and "final_obs" in info:
            info = {**info, "final_obs": self._final(info["final_obs"], info.get("final_info"))}
        ended = None if self._resets_at_once else (terminated, truncated)
        return self._shown(obs, self._found(obs, info, ended), ended), *result[1:4], info

    def state_dict(self) -> Array:
        return self._allowed

    def load_state_dict(self, state: Array) -> None:
        self._allowed = to_place(state, place_of(self._allowed))

    @cached_property
    def _each_has_method(self) -> bool:
        """Asked once, as the question may go to other processes."""
        return each_has_method(self.env)

    def _found(self, obs: Any, info: Any, ended: Any = None) -> Array:
        given = offered_mask(obs, info)
        bare: Any = self.env.unwrapped
        if given is None and self._method is not None:
            given = self._method()
        elif given is None and self._each_has_method:
            given = np.fromiter(bare.call(METHOD), object)
        elif given is None and ended and to_host(ended[0] | ended[1]).all():
            given = self._allowed | True
        return self._read(given)

    def _read(self, given: Any) -> Array:
        if isinstance(given, Mapping) and any(f"_{key}" in given for key in given):
            given = np.fromiter((share_of(given, env) or None for env in range(self.num_envs)), object)
        if isinstance(given, np.ndarray) and given.dtype == object:  # Gymnasium's way with one object for each env
            nothing = np.zeros(self._reader.size, bool)
            return np.stack([nothing if each is None else read_mask(self._reader, each) for each in given])
        return read_mask(self._reader, given, (self.num_envs,))

    def _shown(self, obs: Any, mask: Array, ended: Any) -> dict[str, Any]:
        is_empty = self._reader.is_empty(mask)
        if ended is not None:
            terminated, truncated = (to_place(each, place_of(mask), "bool").reshape(-1) for each in ended)
        self._note(0, is_empty if ended is None else is_empty & ~(terminated | truncated))
        self._allowed = mask | is_empty[:, None]
        return self._space.join(obs, self._allowed)

    def _final(self, final: Any, info: Any) -> Any:
        """The last observations, as one batch or one object for each env. No method can tell their masks now."""
        is_each = isinstance(final, list) or (isinstance(final, np.ndarray) and final.dtype == object)
        given = offered_mask(final, info)
        if is_each and any(offered_mask(each, None) is not None for each in final):
            given = np.fromiter((offered_mask(each, None) for each in final), object)
        everything = Column((self._reader.size,), "bool", True).allocate(place_of(self._allowed), self.num_envs)
        mask = everything if given is None else self._read(given)
        mask = mask | self._reader.is_empty(mask)[:, None]
        if is_each:
            return [each if each is None else self._space.join(each, mask[env]) for env, each in enumerate(final)]
        return self._space.join(final, mask)

    def _note(self, kind: int, faulty: Array) -> None:
        self._faults = self._faults | faulty.any() * (1 + kind)
        if is_at_hand(faulty):
            self.check()

    def check(self) -> None:
        """A GPU is asked only once a cycle, as each question waits for it."""
        if faults := int(self._faults):
            self._faults = 0
            raise EnvFailure(f"gave {EMPTY}", NOTHING_ALLOWED) if faults & 1 else forbidden("an action")


def share_of(merged: Mapping[str, Any], env: int, *, without: tuple[str, ...] = ()) -> dict[str, Any]:
    """One env's values, less the keys that start with one of `without`. `_key` marks the envs that gave `key`."""
    return {
        key: share_of(values, env, without=without) if isinstance(values, Mapping) else _row_of(values, env)
        for key, values in merged.items()
        if not (str(key).startswith(without) or _is_mark(key, merged))
        and (f"_{key}" not in merged or merged[f"_{key}"][env])
    }


def _is_mark(key: Any, merged: Mapping[str, Any]) -> bool:
    return isinstance(key, str) and key.startswith("_") and key[1:] in merged


def _row_of(values: Any, env: int) -> Any:
    has_rows = isinstance(values, list | tuple) or getattr(values, "ndim", 0) > 0
    return values[env] if has_rows and env < len(values) else values
