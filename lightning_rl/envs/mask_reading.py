"""From the forms in which envs and callers give masks, to one row of truth values."""

import math
from collections.abc import Mapping
from functools import reduce
from itertools import accumulate
from operator import or_
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from torch import Tensor

from lightning_rl.compiler.tracing import is_at_hand
from lightning_rl.envs.failures import brief
from lightning_rl.spaces.actions import Actions
from lightning_rl.spaces.kinds import MASK, WRAPPED
from lightning_rl.spaces.observations import Observations
from lightning_rl.utils.arrays import Array, constant, library_of, place_of, to_place
from lightning_rl.utils.errors import InputError

EMPTY = "an action mask that allows nothing"


class BadMask(Exception):
    """Its text describes the mask, and fits after "gave"."""


class _Layout(NamedTuple):
    """An action space, the number of values of each of its choices, and the same for each part of a Dict or Tuple."""

    space: Space[Any]
    choices: tuple[int, ...]
    parts: "dict[Any, _Layout]"

    @classmethod
    def of(cls, space: Space[Any]) -> "_Layout":
        if not isinstance(space, spaces.Dict | spaces.Tuple):
            return cls(space, tuple(Actions(space).choices), {})
        keyed = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        parts = {key: cls.of(part) for key, part in keyed}
        return cls(space, tuple(count for part in parts.values() for count in part.choices), parts)


class MaskReader:
    def __init__(self, actions: Actions) -> None:
        if not actions.choices:
            raise InputError(f"action_masks is on, but the actions {actions.space} have no choices to forbid.")
        self.actions, self.size = actions, sum(actions.choices)
        stops = list(accumulate(actions.choices))
        self.spans = list(map(slice, [0, *stops[:-1]], stops))
        self.offsets = tuple(span.start for span in self.spans)
        self._layout = _Layout.of(actions.space)
        self._first = int(actions.space.start) if isinstance(actions.space, spaces.Discrete) else None

    def read(self, given: Any, batch: tuple[int, ...] = ()) -> Array:
        """A copy, [*batch, size]. It may come flat, or in parts as Gymnasium's `sample` takes them."""
        is_flat = type(given) is np.ndarray and given.shape == (*batch, self.size) and given.dtype.kind in "biuf"
        if is_flat and given.dtype.kind == "b":
            return given.copy()
        mask = given if is_flat else self._joined(given, batch)
        allowed, count = mask == 1, library_of(mask).count_nonzero
        if is_at_hand(mask) and count(allowed) != count(mask):
            raise BadMask(f"the action mask {brief(given)}, whose values must be true and false, or 1 and 0,")
        return allowed

    def _joined(self, given: Any, batch: tuple[int, ...]) -> Array:
        space = self.actions.space
        if isinstance(given, tuple) and isinstance(space, spaces.Discrete):  # rows, as a vector env's `call` gives
            given = list(given)
        try:
            parts = _parts(given, self._layout, batch)
        except (KeyError, IndexError, TypeError, ValueError, RuntimeError) as error:
            rows = f" with one row for each of {batch[0]}" if batch else ""
            raise BadMask(f"the action mask {brief(given)}, which does not fit {space}{rows},") from error
        lengths = [part.shape[-1] for part in parts]
        if sum(lengths) != self.size:
            raise BadMask(f"an action mask of length {sum(lengths)}, where {space} needs {self.size} values,")
        if set(accumulate(lengths)) - {span.stop for span in self.spans}:
            raise BadMask(f"an action mask whose parts have lengths {lengths}, which do not fit {space},")
        place = next(filter(None, map(place_of, parts)), None)
        parts = [to_place(part, place) for part in parts]
        return library_of(parts[0]).concatenate(parts, axis=-1)

    def is_empty(self, mask: Array) -> Array:
        """Whether some choice has no allowed value."""
        if self._first is not None and type(mask) is np.ndarray and mask.ndim == 1:
            return np.False_ if np.count_nonzero(mask) else np.True_
        return reduce(or_, (~mask[..., span].any(-1) for span in self.spans))

    def forbids_one(self, mask: np.ndarray, action: Any) -> bool:
        return self.forbids(mask[None], action)[0] if self._first is None else not mask[action - self._first]

    def forbids(self, mask: Array, actions: Any) -> Array:
        """For [batch, size], and the env's own actions."""
        library, place = library_of(mask), place_of(mask)
        places = to_place(self.actions.chosen(actions), place) + constant(self.offsets, place)
        return ~mask[library.arange(len(mask), device=mask.device)[:, None], places].all(-1)


class MaskedPacking:
    """For the caller of a policy, who gives the mask beside the observation or inside it."""

    def __init__(self, observations: Observations, actions: Actions) -> None:
        self.reader, self.observations = MaskReader(actions), observations

    def pack(self, obs: Any, given: Any) -> tuple[np.ndarray, np.ndarray, bool]:
        is_mapping, own = isinstance(obs, Mapping), self.observations.unmasked.space
        if given is None and (given := obs.get(MASK) if is_mapping else None) is None:
            raise InputError("This policy was trained with action masks. Call it as policy(obs, action_mask=mask).")
        if is_mapping and not isinstance(own, spaces.Dict):
            obs = obs.get(WRAPPED, obs)
        elif not is_mapping and isinstance(own, spaces.Dict) and list(own) == [WRAPPED]:  # as a recorded log has it
            obs = {WRAPPED: obs}
        vector, pixels, batched = self.observations.unmasked.pack(obs)
        try:
            mask = to_place(self.reader.read(given, vector.shape[:1] if batched else ()), None)
        except BadMask as fault:
            raise InputError(f"The policy was given {str(fault).rstrip(',')}.") from fault
        if self.reader.is_empty(mask).any():
            raise InputError(f"The policy was given {EMPTY}.")
        return np.concatenate([vector, mask.reshape(len(vector), -1)], axis=1), pixels, batched


def _parts(given: Any, layout: _Layout, batch: tuple[int, ...]) -> list[Array]:
    """Each is [*batch, its length]."""
    if not (isinstance(given, Mapping) or _has_parts(given, layout.space, batch)):
        mask = given if isinstance(given, Tensor) and batch else to_place(given, None)
        is_numbers = isinstance(mask, Tensor) or mask.dtype.kind in "biuf"
        if not is_numbers or mask.ndim == len(batch) or tuple(mask.shape[: len(batch)]) != batch:
            raise ValueError(mask)
        _require_rows_of_choices(tuple(mask.shape[len(batch) :]), layout)
        return [mask.reshape(*batch, -1)]
    if isinstance(given, list) and all(isinstance(row, list) and len(row) == len(given) for row in given):
        _require_rows_of_choices((len(given), len(given)), layout)  # as from `tolist`
    if not layout.parts:
        return [each for part in given for each in _parts(part, layout, batch)]
    by_key = given if isinstance(given, Mapping) else dict(zip(layout.parts, given, strict=True))
    if by_key.keys() - layout.parts.keys():
        raise KeyError(by_key)
    parts: list[Array] = []
    for key, own in layout.parts.items():
        if own.choices:
            part = by_key.get(key)
            parts += [np.ones((*batch, sum(own.choices)), bool)] if part is None else _parts(part, own, batch)
    return parts


def _require_rows_of_choices(shape: tuple[int, ...], layout: _Layout) -> None:
    """A table is read row by row, which is right only if no row ends within a choice. One choice may have any shape."""
    sizes, choices = ([count for count in each if count > 1] for each in (shape, layout.choices))
    if len(sizes) < 2 or len(choices) < 2:
        return
    if sizes == choices or set(range(sizes[-1], math.prod(sizes), sizes[-1])) - set(accumulate(layout.choices)):
        raise BadMask(
            f"an action mask of shape {shape}, which may be a table of combinations, where each choice of "
            f"{layout.space} needs its own (give a tuple of them, or number the combinations as one Discrete),"
        )


def _has_parts(given: Any, space: Space[Any], batch: tuple[int, ...]) -> bool:
    """In a batch a list holds rows, and only a tuple holds parts."""
    if batch:
        return isinstance(given, tuple)
    is_listed = isinstance(given, tuple | list) and not isinstance(space, spaces.Discrete)
    return is_listed and not all(map(np.isscalar, given))
