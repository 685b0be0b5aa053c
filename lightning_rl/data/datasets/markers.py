"""Columns without a role that seem to mark episodes. Ignoring one could pair states across episodes.

Guessing its role is no better, since "done" may or may not include time limits.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from lightning_rl.data.datasets.dataset import Dataset
from lightning_rl.data.datasets.timestamps import import_pandas
from lightning_rl.spaces.labelled import TRUTH
from lightning_rl.utils.errors import InputError

_EPISODE, _ID = "(episode|ep|trajectory|traj|rollout)", "(id|idx|index|number|num|no|nr)"
_GROUP = "(batch|run|session|trial|game|machine|lot|agent)"
# For a name in lower case, with only its letters and digits.
_KINDS = {
    "terminals": "(is|episode)?(terminal|terminated|termination|done|gameover)(flag)?",
    "timeouts": f"(is|timelimit)?(timeout|timedout|trunc|truncated|truncation)(flag)?|islast|{_EPISODE}end",
    "episode": f"({_EPISODE}|env){_ID}?|epsid|{_EPISODE}(length|len)s",
    "group id": _GROUP + _ID,
    "group": _GROUP,
    "start": f"isfirst|{_EPISODE}start|new{_EPISODE}|(is|env)?reset",
    "counter": f"t|({_EPISODE}|time)?step{_ID}?|frame{_ID}",
}


def marker_names(roles: Mapping[str, list[str]], available: Iterable[str]) -> list[str]:
    used = {name for names in roles.values() for name in names}
    return [name for name in available if name not in used and _kind(name)]


def marker_values(cells: Any) -> np.ndarray:
    """As numbers. A missing cell is 0, and other text is a hash, since only changes matter."""
    values, pandas = np.ravel(cells), import_pandas()
    if values.dtype.kind in "biuf":
        return np.nan_to_num(values)
    codes, distinct = pandas.factorize(values.astype(object))
    text = pandas.Series(distinct, dtype=object).astype(str).str.strip().str.lower().replace(TRUTH | {"": "0"})
    numbers = pandas.to_numeric(text, errors="coerce").to_numpy(dtype=float)
    return np.append(np.where(np.isnan(numbers), pandas.util.hash_array(text.to_numpy(object)), numbers), 0)[codes]


def spread(name: str, bounds: np.ndarray, rows: int) -> np.ndarray:
    """For each row, from an array with an entry for each episode: its length, its first row or its end."""
    kind, bounds = _kind(name), bounds.cumsum() if bounds.sum() == rows else bounds
    is_start = np.isin(np.arange(rows + 1), bounds)
    return is_start[1:] if kind == "timeouts" else is_start[:-1] if kind == "start" else is_start[:-1].cumsum()


def refuse_missed_ends(
    dataset: Dataset, markers: Mapping[str, np.ndarray], roles: Mapping[str, list[str]], *, shows_cuts: bool
) -> None:
    """Refuse a marker that ends an episode where the dataset goes on, unless its role is ruled out."""
    for name, values in markers.items():
        kind = _kind(name)
        role = kind if kind in ("terminals", "timeouts") else "episode"
        if (
            roles.get(role) == []
            or (kind in ("group id", "counter") and "episode" in roles)
            or (kind == "group" and shows_cuts)
            or (kind == "counter" and (roles.get("time") or roles.get("timeouts") == []))
        ):
            continue
        rows = dataset.rows[~(dataset.ends if dataset.lists_successors else dataset.terminals)]
        if kind == "terminals" and kind not in roles:
            rows = np.arange(len(values))  # at a known end too, it says that no more reward follows
        elif kind == "terminals":
            role = "timeouts"
        if roles.get(role) != [] and len(missed := rows[_ends(kind, values)[rows]]):
            use = (
                "Mark the episodes in a column with the role episode or timeouts"
                if kind in ("start", "counter")
                else f"In the columns option, add '{role}: {name}' to use it"
            )
            ignore = "set strict_reading to false" if role in roles else f"add '{role}: []'"
            raise InputError(
                f"{name!r} has no role, but seems to end an episode at row {missed[0]} (counting data rows from 0). "
                f"{use}, or {ignore} to ignore it."
            )


def _kind(name: str) -> str:
    letters = "".join(filter(str.isalnum, name.lower().rpartition("/")[2]))
    return next((kind for kind, pattern in _KINDS.items() if re.fullmatch(f"({pattern})s?", letters)), "")


def _ends(kind: str, values: np.ndarray) -> np.ndarray:
    if kind in ("timeouts", "start") and values.all() and values.max() != 1:  # no flag, but such as a number of seconds
        return np.zeros(len(values), dtype=bool)
    if kind in ("terminals", "timeouts"):
        return np.asarray(values != 0)
    if kind == "start":
        return np.append(values[1:] != 0, False)
    if kind == "counter":  # rather than a stage of a recipe, or a temperature
        counts = values.min() in (0, 1) and (np.abs(np.diff(values.astype(float))) == 1).sum() > len(values) / 3
        return np.append(values[1:] <= values[:-1], False) & counts
    numbers_rows = kind != "episode" and len(np.unique(values)) == len(values)
    return np.append(values[1:] != values[:-1], False) & (not numbers_rows)
