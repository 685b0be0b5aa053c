"""A hand-written rule in the place of a `Policy`: it sees the env's own observations, and its actions are checked."""

import copy
import inspect
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Discrete

from lightning_rl.envs.failures import brief
from lightning_rl.spaces.actions import Actions, NestedActions
from lightning_rl.spaces.kinds import MASK, Masked, Teams
from lightning_rl.spaces.observations import Observations, nested
from lightning_rl.utils.arrays import Array, to_host
from lightning_rl.utils.errors import FAULTS, InputError, describe_exception

ROUNDING = 1e-6  # a bound that is written in float64 may lie just outside the same one in float32
SHAPE = "A policy is a function of the observation, or a class with __call__(self, obs) and reset(self)"


class Rule:
    """A function from observation to action, or a class or object that is called so, and may have `reset`."""

    def __init__(self, source: Any, name: str) -> None:
        self.source, self.name = source, name
        self._copies: list[Callable[[Any], Any]] = []
        first = self.started(0)
        if not callable(first):
            raise InputError(f"The policy {name} cannot be called. {SHAPE}.")
        self.takes_mask = self.takes_agent = False
        try:
            named = [*inspect.signature(first).parameters][1:]
            self.takes_mask, self.takes_agent = MASK in named, "agent" in named
            inspect.signature(first).bind(None, **{name: None for name in (MASK, "agent") if name in named})
        except TypeError as error:
            raise InputError(f"The policy {name} does not take one observation: {error}. {SHAPE}.") from error
        except ValueError:
            pass  # compiled code has no signature

    def started(self, env: int) -> Callable[[Any], Any]:
        """Ready for a new episode. Each env of a batch has a copy of its own, if the rule remembers anything."""
        try:
            while len(self._copies) <= env:
                is_shared = not self._copies or not hasattr(self.source, "reset")
                if isinstance(self.source.func if isinstance(self.source, partial) else self.source, type):
                    self._copies.append(self.source())
                else:
                    self._copies.append(self.source if is_shared else copy.deepcopy(self.source))
            if reset := getattr(self._copies[env], "reset", None):
                reset()
        except FAULTS as error:
            raise InputError(f"The policy {self.name} cannot start: {describe_exception(error)}. {SHAPE}.") from error
        return self._copies[env]


class RulePolicy:
    """Plays one episode in each env."""

    def __init__(self, rule: Rule, observations: Observations, actions: Actions) -> None:
        self.rule, self.observations, self.actions, self.space = rule, observations, actions, actions.space
        self.memory = np.zeros((1, 0), np.float32)
        self._playing: dict[int, Callable[..., Any]] = {}
        self._latest: list[Any] = []
        first = int(self.space.start) if isinstance(self.space, Discrete) else 0
        self._choices = range(first, first + actions.choices[0]) if isinstance(self.space, Discrete) else range(0)
        self._is_array = observations.is_flat and not observations.choices and not rule.takes_mask
        if rule.takes_mask and not (observations.layout.mask or isinstance(observations.space, Teams)):
            warnings.warn(
                f"The policy {rule.name} takes an {MASK}, but is told that everything is allowed: "
                "the env offers no masks, or action_masks is off.",
                stacklevel=2,
            )

    def __call__(self, obs: Any, reward: object = None, env: int = 0) -> Any:
        decide = self._playing.get(env)
        if decide is None:
            decide = self._playing[env] = self.rule.started(env)
        try:
            action = decide(obs.copy()) if self._is_array else self._ask(decide, obs)
        except FAULTS as error:
            raise InputError(
                f"The policy {self.rule.name} raised {describe_exception(error)} at the observation {brief(obs)}."
            ) from error
        return action if type(action) is int and action in self._choices else self._checked(action, obs)

    def for_batch(self, playing: Mapping[int, Any], vector: Array) -> np.ndarray:
        """From the observations of the envs that are heeded. The others repeat an action, or take an allowed one."""
        chosen = {env: self(obs, env=env) for env, obs in playing.items()}
        if isinstance(self.actions, NestedActions):
            chosen = {env: self.actions.flat(action) for env, action in chosen.items()}
        earlier = self._latest or [next(iter(chosen.values()))] * len(vector)
        if (allowed := self.observations.allowed(torch.as_tensor(vector))) is not None:
            earlier = list(to_host(self.actions(self.actions.first_allowed(allowed.to(self.actions.center.device)))))
        self._latest = [chosen.get(env, action) for env, action in enumerate(earlier)]
        return np.array(self._latest, self.space.dtype)

    def forget(self, env: int) -> None:
        """That env's next observation starts an episode."""
        self._playing.pop(env, None)

    def inspect(self, obs: Any) -> dict[str, np.ndarray]:
        return {}

    def _ask(self, decide: Callable[..., Any], obs: Any) -> Any:
        """With a copy of the env's own observation, in which a choice is an int that can look up a dict."""
        leaves, space = self.observations.leaves, self.observations.space
        parts = [int(leaf.take(obs)) if isinstance(leaf.space, Discrete) else leaf.take(obs).copy() for leaf in leaves]
        obs = self.observations.nest(parts)
        if isinstance(space, Masked):
            obs, mask = space.own_observation(obs), obs[MASK].astype(bool)
        else:
            mask = np.ones(sum(self.actions.choices), bool)
        return decide(obs, action_mask=mask) if self.rule.takes_mask else decide(obs)

    def _checked(self, action: Any, obs: Any) -> Any:
        if not isinstance(self.actions, NestedActions):
            return self._checked_part(action, self.space, obs)
        try:
            parts = [(leaf.take(action), leaf.space) for leaf in self.actions.leaves]
        except (KeyError, IndexError, TypeError) as error:
            raise self._wrong(action, obs, "lacks a part") from error
        return nested(self.space, [self._checked_part(part, space, obs) for part, space in parts])

    def _checked_part(self, action: Any, space: Any, obs: Any) -> Any:
        try:
            values = to_host(action)
        except ValueError as error:
            raise self._wrong(action, obs, "is not an array") from error
        if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
            raise self._wrong(action, obs, "is not made of finite numbers")
        if values.shape != space.shape:
            if values.size != 1 or np.prod(space.shape) != 1:  # one number is the same number in any shape
                raise self._wrong(action, obs, f"has the shape {values.shape}")
            values = values.reshape(space.shape)
        if space.dtype.kind == "f":
            inside = np.asarray(values.clip(space.low, space.high), space.dtype)
            if (abs(values - inside) > ROUNDING * (1 + abs(inside))).any():
                raise self._wrong(action, obs, "is out of bounds, and needs clipping")
            return inside
        whole = values.astype(space.dtype)
        if (whole != values).any() or not space.contains(whole):
            raise self._wrong(action, obs, "is not one of the choices")
        return whole.item() if isinstance(space, Discrete) else whole

    def _wrong(self, action: Any, obs: Any, fault: str) -> InputError:
        return InputError(
            f"The policy {self.rule.name} returned {brief(action)}, which {fault}: the env's actions are {self.space}. "
            f"The observation was {brief(obs)}."
        )
