"""Named arrays, as in D4RL's layout: from Python, an HDF5 file or an .npz file."""

import warnings
import zipfile
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Dict, Discrete

from lightning_rl.data.datasets.blocks import BLOCK_ROWS, blocks
from lightning_rl.data.datasets.choices import Declared, number_choices, require_one_column
from lightning_rl.data.datasets.columns import FLAGS, TRUTHS, Columns, resolve_columns
from lightning_rl.data.datasets.csv_layout import Format
from lightning_rl.data.datasets.labels import OBSERVED, Categories, Vocabulary, clean, is_label
from lightning_rl.data.datasets.markers import marker_names, marker_values, spread
from lightning_rl.data.datasets.timestamps import Clock
from lightning_rl.data.datasets.unreadable import Unreadable, counted_from_zero
from lightning_rl.spaces.observations import lost_offsets
from lightning_rl.utils.errors import InputError, import_extra


class Table(NamedTuple):
    roles: dict[str, list[str]]  # the names found for each role
    arrays: dict[str, np.ndarray]  # one checked array for each role that has any, but for time and categories
    observation_space: Dict | None  # if some observations are categories
    action_space: Discrete | None  # if the actions are choices
    clock: Clock | None
    unreadable: Unreadable
    markers: dict[str, np.ndarray]  # unused columns that seem to mark episodes


def read_hdf5(path: Path, columns: Columns, choices: Declared, form: Format) -> Table:
    h5py = import_extra("h5py", "offline", "Reading HDF5")
    with h5py.File(path, "r") as file:
        names: list[str] = []
        file.visit_links(names.append)
        source = {name: file[name] for name in names if isinstance(file.get(name), h5py.Dataset)}
        return read_arrays(source, columns, choices, form)


def read_npz(path: Path, columns: Columns, choices: Declared, form: Format) -> Table:
    try:
        # Not np.load, whose answer to a file that is no archive is to suggest unpickling it.
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return read_arrays(archive, columns, choices, form)
    except (zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"This is not an intact .npz archive ({error}).") from error


def read_arrays(source: Mapping[str, Any], columns: Columns, choices: Declared, form: Format) -> Table:
    """Load only the arrays that have a role, one at a time, so that a float64 original is soon freed."""
    keys = {str(key): key for key in source}
    roles = resolve_columns(columns, list(keys))
    if isinstance(source, dict):  # an archive would load each array to show its type
        roles, choices = with_categoricals(roles, choices, {name: source[key] for name, key in keys.items()}, form)
    first = _load(source, keys[roles["observations"][0]])
    rows, loaded = len(first), {roles["observations"][0]: first}
    del first
    unreadable, categories = Unreadable(rows, strict=form.strict), Categories(roles)

    def load(name: str) -> Any:
        values = loaded.pop(name) if name in loaded else _load(source, keys[name])
        if len(values) != rows:
            raise InputError(f"{name} has {len(values)} rows, but {roles['observations'][0]} has {rows}.")
        return values

    arrays, widths, action_space = {}, [], None
    for role, names in roles.items():
        parts = []
        for place, name in enumerate(() if role in ("time", "categories") else names):
            part = load(name)
            if role == "observations" and _holds_labels(part[:BLOCK_ROWS]):
                categories.add(place)
            if role == "episode":
                part = _number_episodes(np.asarray(part), name)
            elif role == "actions" and (choices or (choices is None and _holds_labels(part))):
                require_one_column("actions", max(len(names), part.size // rows))
                part, action_space = number_choices(part, choices, name, counted_from_zero, strict=form.strict)
            elif role in OBSERVED and place in categories.vocabularies:
                if part.size != rows:
                    raise InputError(f"{name} has shape {part.shape}; give each column of labels as its own array.")
                part = categories.vocabularies[place].encode(part).astype(np.float32)[:, None]
            else:
                part = to_role(part, role, name, counted_from_zero)
            if len(names) > 1 and part.ndim > 2:
                raise InputError(f"{name} has shape {part.shape}; only vectors can be joined into {role}.")
            parts.append(part)
        if role == "observations":
            widths = [part.shape[1] for part in parts]
        if role in OBSERVED:
            parts = [parts[place] for place in categories.order(len(parts))]
        if parts:
            arrays[role] = parts[0] if len(parts) == 1 else np.column_stack(parts)
    clock = _read_times(list(map(load, roles["time"])), roles["time"], form, unreadable) if roles.get("time") else None
    markers = {}
    for name in marker_names(roles, keys):
        with suppress(InputError, TypeError):  # an unused key may hold anything
            values = marker_values(_load(source, keys[name]))
            markers[name] = values if len(values) >= rows else spread(name, values, rows)
    markers = {name: values for name, values in markers.items() if len(values) == rows}
    return Table(
        roles, arrays, categories.number_labels(arrays, widths, unreadable), action_space, clock, unreadable, markers
    )


def with_categoricals(
    roles: dict[str, list[str]], choices: Declared, source: Mapping[str, Any], form: Format
) -> tuple[dict[str, list[str]], Declared]:
    """What pandas holds as Categorical is no amount, even if it is a number."""
    types = {name: str(getattr(values, "dtype", "")) for name, values in source.items() if form.strict}
    typed = [name for name, kind in types.items() if kind.startswith(("category", "dictionary"))]  # Arrow's name for it
    if choices is None and form.infer_choices and len(roles["actions"]) == 1 and roles["actions"][0] in typed:
        choices = True
    coded = [name for name in roles["observations"] if name in typed]
    return roles | {"categories": roles.get("categories", []) + coded}, choices


def to_role(values: Any, role: str, name: str, locate: Callable[[int], str]) -> np.ndarray:
    """Check that an array is fit for its role, and give it that role's type and at least two axes."""
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold numbers, but its type is {values.dtype}.")
    images = role.endswith("observations") and values.dtype == np.uint8 and values.ndim > 2
    with np.errstate(over="ignore"):  # reported below, with the row
        array = np.asarray(values, dtype=np.uint8 if images else None if role in TRUTHS else number_type(values))
    array = array[:, None] if array.ndim == 1 else array
    for block in blocks(0 if images else len(array)):
        invalid = invalid_values(array[block], role)
        if invalid.any():
            row, found = block.start + int(np.argwhere(invalid)[0, 0]), array[block][invalid][0]
            raise InputError(f"{name}, {locate(row)}: expected {expectation(role)}, found {found:g}.")
    return np.require(array, bool if role in TRUTHS else None, requirements=["C", "W"])


def invalid_values(values: np.ndarray, role: str) -> np.ndarray:
    return (values != 0) & (values != 1) if role in TRUTHS else ~(np.abs(values) <= np.finfo(np.float32).max)


def expectation(role: str) -> str:
    return "0, 1, true or false" if role in TRUTHS else "a finite number that fits float32"


def settle_shapes(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Flatten rewards and flags to one value a row, and check that next observations are like observations."""
    narrow(arrays)
    settled = dict(arrays)
    for role in ("rewards", "costs", *FLAGS):
        if role in arrays:
            values = arrays[role]
            if values.size != len(values):
                raise InputError(f"{role} needs one value a row, but has shape {values.shape}.")
            settled[role] = values.reshape(-1).astype(bool if role in FLAGS else np.float32, copy=False)
    if "costs" in settled:
        settled["rewards"] = 0 - settled.pop("costs")
    observations = arrays["observations"]
    successors = arrays.get("next_observations", observations)
    if (successors.shape, successors.dtype) != (observations.shape, observations.dtype):
        raise InputError(
            f"next_observations is {successors.dtype} of shape {successors.shape}, "
            f"but observations is {observations.dtype} of shape {observations.shape}."
        )
    return settled


def _load(source: Mapping[str, Any], key: str) -> Any:
    try:
        values = source[key]
        if not hasattr(values, "read_direct"):  # HDF5 converts to float32 as it reads, which saves a copy
            values = np.asarray(values)
            if values.dtype == object and values.size and np.ndim(values.flat[0]):  # a table's column of vectors
                values = np.array(values.tolist())
    except ValueError as error:
        raise InputError(f"{key} is not a plain array with rows of equal size. Nothing is unpickled.") from error
    if not values.ndim or not values.size:
        raise InputError(f"{key} must be an array with one row a step, but has shape {values.shape}.")
    return values


def _holds_labels(values: Any) -> bool:
    return values.dtype.kind in "OSTU" and any(is_label(clean(value)) for value in np.asarray(values).flat)


def _number_episodes(ids: np.ndarray, name: str) -> np.ndarray:
    """Ids of any type as numbers. As float32, long ids would merge."""
    missing = np.argwhere(ids != ids)
    if len(missing):
        raise InputError(f"{name}, row {missing[0, 0]} (counting from 0): expected an episode id, found nan.")
    if ids.dtype.kind in "biuf":  # only equality matters, and joining such columns must not round them
        ids = ids if ids.dtype.kind in "bi" else np.asarray(ids + 0, order="C").view(f"i{ids.itemsize}")
        return ids.reshape(len(ids), -1)
    vocabulary, cells = Vocabulary(name), ids.reshape(-1)
    codes = [vocabulary.encode(cells[block].astype(str)) for block in blocks(len(cells))]
    return np.concatenate(codes).reshape(len(ids), -1)


def _read_times(columns: list[Any], names: list[str], form: Format, unreadable: Unreadable) -> Clock:
    """By way of text, so that an array's times mean what they would in a CSV file."""
    rows = len(unreadable.mask)
    clock = Clock(" and ".join(names), rows, form, unreadable)
    if any(column.size != rows for column in columns):
        raise InputError(f"{clock.name} needs one value a row.")
    for block in blocks(rows):
        parts = (np.ravel(column[block]) for column in columns)
        parts = (part.astype(str) if part.dtype.kind == "M" else part for part in parts)
        texts = [[clean(cell, as_text=True) for cell in part.tolist()] for part in parts]
        clock.read(list(map(" ".join, zip(*texts, strict=True))))
    return clock


def number_type(values: Any) -> Any:
    """For an array or a part of one, while the rest of the log is not known. `narrow` has the last word."""
    is_wide = not np.can_cast(values.dtype, np.float32)
    if is_wide and any(lost_offsets(values[block], if_constant=True).any() for block in blocks(len(values))):
        return values.dtype
    return np.float32


def able_to_hold(array: np.ndarray, dtype: Any) -> np.ndarray:
    return array.astype(np.result_type(array, dtype), copy=False)


def narrow(arrays: dict[str, np.ndarray]) -> None:
    """Round the whole log's numbers to float32 where that loses little, and rewards in any case."""
    wide = {
        role: each for role, each in arrays.items() if each.ndim > 1 and each.dtype.kind in "iuf" and each.itemsize > 1
    }
    for roles in (OBSERVED, ("actions",), ("rewards", "costs")):
        group, dtype = {role: wide[role] for role in roles if role in wide}, np.dtype(np.float32)
        if any(lost_offsets(values).any() for values in group.values()):
            if "rewards" in roles:
                warnings.warn(
                    "The rewards differ by so little of their size that values cannot tell them apart. If the length "
                    "of an episode is fixed, subtract an offset from them.",
                    stacklevel=2,
                )
            else:
                dtype = np.result_type(*group.values(), *([dtype] if "actions" in roles else []))
        arrays |= {role: values.astype(dtype, copy=False) for role, values in group.items()}
