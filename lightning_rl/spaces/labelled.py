"""Observations as a log has them, with labels and named columns: from what a caller gives to what networks read."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor

from lightning_rl.spaces.kinds import Choices
from lightning_rl.utils.errors import InputError, suggest

TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}
MOST_SHOWN = 20


def labels_of(space: Space[Any]) -> tuple[Any, ...]:
    return space.labels if isinstance(space, Choices) else ()


def as_number(value: Any) -> Any:
    """Text that spells a number, as that number. Anything else as it is."""
    if isinstance(value, str):
        for kind in (int, float):
            try:
                return kind(value)
            except ValueError:
                continue
    return value


def numbered(part: np.ndarray, space: Space[Any], name: str) -> np.ndarray:
    """Labels as their positions, and other cells as numbers even if they come as a file spells them."""
    labels = labels_of(space)
    if not labels and part.dtype.kind in "biuf":
        return part
    cells = part.ravel().tolist()
    if not labels:
        values = (as_number(TRUTH.get(cell.strip().lower(), cell)) if isinstance(cell, str) else cell for cell in cells)
        return np.array(list(values)).reshape(part.shape)
    positions = {label: position for position, label in enumerate(labels)}
    if part.dtype == np.float32:  # in which a code such as 0.1 is another number
        positions = {key if isinstance(key, str) else float(np.float32(key)): at for key, at in positions.items()}
    found = [positions.get(str(cell).strip() if isinstance(labels[0], str) else as_number(cell), -1) for cell in cells]
    if -1 in found:
        cell = cells[found.index(-1)]
        known = ", ".join(map(repr, labels[:MOST_SHOWN])) + (", ..." if len(labels) > MOST_SHOWN else "")
        hint = suggest(cell, labels) if isinstance(cell, str) and isinstance(labels[0], str) else ""
        raise InputError(f"{name} is {cell!r}, which the policy's log never had. Its labels are {known}.{hint}")
    return np.array(found, dtype=np.int64).reshape(part.shape)


def exported_type(space: Space[Any]) -> str:
    return str(_exported_values(labels).dtype if (labels := labels_of(space)) else space.dtype)


def exported_meaning(labels: Sequence[Any]) -> str:
    if not isinstance(labels[0], str):
        return "one of the codes " + ", ".join(map(str, labels))
    return "the number of a label: " + ", ".join(f"{number} = {label!r}" for number, label in enumerate(labels))


def exported_positions(part: Tensor, space: Space[Any]) -> Tensor:
    """A file cannot raise, but its runtime does at an index out of range. So that is where an unknown label leads."""
    if not (labels := labels_of(space)):
        return part
    values = _exported_values(labels)
    positions, matches = torch.arange(len(values)), part[:, None] == torch.tensor(values)
    index = len(values) + (matches * (positions - len(values))).sum(dim=1)
    return positions.index_select(0, index)


def _exported_values(labels: Sequence[Any]) -> np.ndarray:
    """A code is itself. Text, which no tensor holds, is its position."""
    return np.arange(len(labels)) if isinstance(labels[0], str) else np.array(labels)


def by_name(space: Space[Any], names: Sequence[str], obs: Any) -> Any:
    """`names` are the log's columns, in order. Values that have no names are taken to be in that order."""
    if isinstance(space, spaces.Tuple):  # an env's, which the log's columns filled by order
        return obs
    wanted = list(map(str, space)) if isinstance(space, spaces.Dict) else names
    if not wanted:
        return obs
    columns = _columns(obs, wanted)
    if isinstance(space, spaces.Dict):
        return _as_parts(space, _listed(obs, wanted) if columns is None else columns)
    if columns is None:
        return obs
    parts = list(map(np.asarray, columns))
    is_single = all(part.ndim < 2 for part in parts) and len(parts) < np.prod(space.shape or ())  # arrays were named
    if is_single or not all(part.ndim for part in parts):
        return np.hstack(parts).reshape(space.shape or ())
    return np.column_stack(parts).reshape(len(parts[0]), *space.shape or ())


def _columns(obs: Any, wanted: Sequence[str]) -> list[Any] | None:
    """The cell or column for each name; None if `obs` has no names."""
    if isinstance(obs, list | tuple) and obs and not hasattr(obs, "_fields"):
        rows = [_columns(row, wanted) for row in obs] if _names_in(obs[0]) else [None]
        return None if any(row is None for row in rows) else list(map(list, zip(*rows, strict=True)))
    if hasattr(obs, "set_index") and any(name in wanted and name not in obs for name in obs.index.names):
        obs = obs.reset_index()  # as in a log, a DataFrame's named index is a column
    keys = {str(key): key for key in _names_in(obs)}
    if not any(isinstance(key, str) for key in keys.values()) and not keys.keys() >= set(wanted):
        return None  # as pandas numbers the columns of an array
    source = obs._asdict() if hasattr(obs, "_fields") else obs
    return [source[keys[_match(name, list(keys), obs)]] for name in wanted]


def _names_in(obs: Any) -> Sequence[Any]:
    """Of a dict, a Series, a named tuple, a structured array, or a table of pandas, Arrow or Polars."""
    for attribute in ("_fields", "column_names", "columns"):
        if hasattr(type(obs), attribute):  # not of the object, which for a Series would find a cell
            return list(getattr(obs, attribute))
    return list(obs.keys()) if hasattr(obs, "keys") else getattr(getattr(obs, "dtype", None), "names", None) or ()


def _match(name: str, given: list[str], obs: Any) -> str:
    """As in reading a log, case matters only where it tells two columns apart."""
    spellings = [name] if name in given else [each for each in given if each.strip().lower() == name.lower()]
    if len(spellings) != 1:
        is_renamed = hasattr(obs, "_fields") and not name.isidentifier()
        hint = " A named tuple cannot have that name; give a dict." if is_renamed else suggest(name, given)
        raise InputError(f"The observation lacks the column {name!r}; it has {str(given)[1:-1]:.300}.{hint}")
    return spellings[0]


def _listed(obs: Any, names: Sequence[str]) -> list[Any]:
    cells = np.atleast_1d(np.array(obs, dtype=object))
    if cells.shape[-1] != len(names):
        raise InputError(f"An observation is a dict with the keys {names}, or lists their values in that order.")
    return [cells[..., place].tolist() for place in range(len(names))]


def _as_parts(space: spaces.Dict, columns: list[Any]) -> dict[str, Any]:
    """An env may declare one number as an array, where a table has a cell."""
    lacks_axis = any(
        part.shape == (1,) and np.shape(column)[-1:] != (1,)
        for part, column in zip(space.values(), columns, strict=True)
    )
    return {
        name: np.asarray(column)[..., None] if lacks_axis and part.shape == (1,) else column
        for (name, part), column in zip(space.items(), columns, strict=True)
    }
