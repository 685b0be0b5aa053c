"""Named arrays, as in D4RL's layout: from Python, an HDF5 file or an .npz file."""

import zipfile
import zlib
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete

from lightning_rl.data.datasets.choices import Declared, is_label, number_choices, require_one_column
from lightning_rl.data.datasets.columns import FLAGS, Columns, resolve_columns
from lightning_rl.data.datasets.rounding import RoundingCheck
from lightning_rl.data.datasets.transitions import BLOCK_ROWS
from lightning_rl.utils.errors import InputError, import_extra


class Table(NamedTuple):
    roles: dict[str, list[str]]  # the names found for each role
    arrays: dict[str, np.ndarray]  # one checked array for each role that has any
    action_space: Discrete | None  # if the actions are choices


def read_hdf5(path: Path, columns: Columns, choices: Declared) -> Table:
    h5py = import_extra("h5py", "offline", "Reading HDF5")
    with h5py.File(path, "r") as file:
        names: list[str] = []
        file.visit_links(names.append)
        source = {name: file[name] for name in names if isinstance(file.get(name), h5py.Dataset)}
        return read_arrays(source, columns, choices)


def read_npz(path: Path, columns: Columns, choices: Declared) -> Table:
    try:
        # Not np.load, whose answer to a file that is no archive is to suggest unpickling it.
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return read_arrays(archive, columns, choices)
    except (zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"This is not an intact .npz archive ({error}).") from error


def read_arrays(source: Mapping[str, Any], columns: Columns, choices: Declared) -> Table:
    """Load only the arrays that have a role, one at a time, so that a float64 original is soon freed."""
    keys = {str(key): key for key in source}
    roles = resolve_columns(columns, list(keys))
    arrays, space = {}, None
    rounding: RoundingCheck | None = None
    for role, names in roles.items():
        parts = []
        for name in names:
            part = _load(source, keys[name])
            rounding = rounding or RoundingCheck(len(part))
            if len(part) != rounding.rows:
                raise InputError(f"{name} has {len(part)} rows, but {roles['observations'][0]} has {rounding.rows}.")
            if role == "episode":
                part = _number_episodes(np.asarray(part), name)
            elif role == "actions" and (choices or (choices is None and _holds_labels(part))):
                require_one_column("actions", max(len(names), part.size // len(part)))
                part, space = number_choices(_exact_values(part, name), choices, name, _locate)
            else:
                exact, part = part, to_role(part, role, name, _locate)
                rounding.see(name, role, exact)
                del exact
            if len(names) > 1 and part.ndim > 2:
                raise InputError(f"{name} has shape {part.shape}; only vectors can be joined into {role}.")
            parts.append(part)
        if parts:
            arrays[role] = parts[0] if len(parts) == 1 else np.column_stack(parts)
    if rounding:
        rounding.warn()
    return Table(roles, arrays, space)


def to_role(values: Any, role: str, name: str, locate: Callable[[int], str]) -> np.ndarray:
    """Check that an array is fit for its role, and give it that role's type and at least two axes."""
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold numbers, but its type is {values.dtype}.")
    images = role.endswith("observations") and values.dtype == np.uint8 and values.ndim > 2
    with np.errstate(over="ignore"):  # reported below, with the row
        array = np.require(np.asarray(values, dtype=np.uint8 if images else np.float32), requirements=["C", "W"])
    array = array[:, None] if array.ndim == 1 else array
    if images:
        return array
    for start in range(0, len(array), BLOCK_ROWS):
        block = array[start : start + BLOCK_ROWS]
        invalid = invalid_values(block, role)
        if invalid.any():
            row = start + int(np.argwhere(invalid)[0, 0])
            raise InputError(f"{name}, {locate(row)}: expected {expectation(role)}, found {block[invalid][0]:g}.")
    return array


def invalid_values(values: np.ndarray, role: str) -> np.ndarray:
    return (values != 0) & (values != 1) if role in FLAGS else ~np.isfinite(values)


def expectation(role: str) -> str:
    return "0, 1, true or false" if role in FLAGS else "a finite number that fits float32"


def settle_shapes(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Flatten rewards and flags to one value a row, and check that next observations are like observations."""
    settled = dict(arrays)
    for role in ("rewards", *FLAGS):
        if role in arrays:
            values = arrays[role]
            if values.size != len(values):
                raise InputError(f"{role} needs one value a row, but has shape {values.shape}.")
            settled[role] = values.reshape(-1).astype(bool if role in FLAGS else np.float32, copy=False)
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
    except ValueError as error:
        raise InputError(f"{key} is not a plain array with rows of equal size. Nothing is unpickled.") from error
    if not values.ndim or not values.size:
        raise InputError(f"{key} must be an array with one row a step, but has shape {values.shape}.")
    return values


def _locate(row: int) -> str:
    return f"row {row} (counting from 0)"


def _holds_labels(values: Any) -> bool:
    return values.dtype.kind in "OSTU" and any(
        is_label(value.decode(errors="replace") if isinstance(value, bytes) else value)
        for value in np.ravel(values).tolist()
    )


def _exact_values(values: Any, name: str) -> list[Any]:
    array = np.ravel(values)
    if array.dtype.kind == "f":  # by way of text, or the float32 for 0.1 would become 0.10000000149
        distinct, places = np.unique(array, return_inverse=True)
        array = distinct.astype(str).astype(np.float64)[places]
    listed: list[Any] = array.tolist()
    if not all(isinstance(value, Hashable) for value in listed):
        raise InputError(f"{name} must hold one number or label a row.")
    return listed


def _number_episodes(ids: np.ndarray, name: str) -> np.ndarray:
    """Ids of any type as integers. As float32, long ids would merge."""
    missing = np.argwhere(ids != ids)
    if len(missing):
        raise InputError(f"{name}, row {missing[0, 0]} (counting from 0): expected an episode id, found nan.")
    return np.unique(ids.astype(str) if ids.dtype == object else ids, return_inverse=True)[1].reshape(len(ids), -1)
