"""Choose the reader for a source."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from lightning_rl.data.datasets.arrays import Table, read_arrays, read_hdf5, read_npz, settle_shapes
from lightning_rl.data.datasets.choices import Declared
from lightning_rl.data.datasets.columns import ANY_MASKS, MASK_COLUMNS, Columns
from lightning_rl.data.datasets.csv_layout import Format
from lightning_rl.data.datasets.dataset import Dataset
from lightning_rl.data.datasets.markers import refuse_missed_ends
from lightning_rl.data.datasets.masks import has_masks, masked, with_masks
from lightning_rl.data.datasets.minari_episodes import MINARI_ID, find_minari_id, read_minari
from lightning_rl.data.datasets.tables import read_csv, read_frame, read_parquet, read_workbook
from lightning_rl.data.datasets.timestamps import TimeOptions
from lightning_rl.data.datasets.transitions import build_dataset, follow_time, shows_cuts, warn_of_hidden_ends
from lightning_rl.utils.errors import InputError, reworded

_TABLE_READERS = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".gz", ".bz2", ".xz", ".zip"), read_csv),
    **dict.fromkeys((".xlsx", ".xlsm"), read_workbook),
    **dict.fromkeys((".parquet", ".pq", ".gzip"), read_parquet),  # as in pandas' df.parquet.gzip
}
_READERS = {".hdf5": read_hdf5, ".h5": read_hdf5, ".npz": read_npz} | _TABLE_READERS


def read_dataset(
    source: str | Path | Mapping[str, ArrayLike],
    *,
    columns: Columns | None = None,
    csv: Mapping[str, Any] | None = None,
    max_episode_steps: int | None = None,
    action_choices: Declared = None,
    action_masks: bool | None = False,
    strict_reading: bool = True,
    infer_choices: bool = True,
    env_time_limit: int | None = None,
) -> Dataset:
    """Read and check logged transitions. Nothing is unpickled, downloaded or imported on a file's say.

    Args:
        source: A CSV, Excel, Parquet, HDF5 or .npz file; a Minari dataset's id or folder; a DataFrame; or named arrays.
            Those are never changed, and observations in one contiguous, writable float32 array are not copied.
        columns: The columns or keys that hold observations, actions and rewards, and optionally next_observations,
            terminals, timeouts and episode (an id). By default, those with the role's own name. Only if named here:
            costs in place of rewards, time, action_masks, and categories, which are observations that hold codes.
        csv: How a table is written: separator, decimal, encoding, skip_rows, quotes, sheet, drop_unreadable. For any
            source with a time column: max_gap, day_first, time_zone, time_format.
        max_episode_steps: The time limit of the logged episodes, for data that does not mark it.
        action_choices: A list of the actions to choose from, or True for those in the data. Text needs neither.
        action_masks: Read the columns whose names start with action_mask, or that part of a Minari dataset's
            observations, unless `columns` names others. None reads them if they are there.
        strict_reading: False takes every row, label and type at face value, and ignores every column without a role.
        infer_choices: Whether actions that are Categorical, or true and false, or yes and no, are choices.
        env_time_limit: Stands in for `max_episode_steps` if nothing else shows where episodes are cut off.
    """
    if max_episode_steps is not None and (not isinstance(max_episode_steps, int) or max_episode_steps < 1):
        raise InputError(f"max_episode_steps must be a whole number, at least 1; got {max_episode_steps!r}.")
    columns, csv = columns or {}, csv or {}
    form = Format.from_options(csv, strict=strict_reading, infer_choices=infer_choices and strict_reading)
    _refuse_idle_options(source, columns, csv)
    pattern = MASK_COLUMNS if action_masks else ANY_MASKS
    named = columns if action_masks is False else {"action_masks": pattern, **columns}
    if not isinstance(source, str | Path):
        if not hasattr(source, "keys"):
            raise InputError(f"A dataset is a path, a Minari id or a dict of arrays; got {type(source).__name__}.")
        read = read_frame if is_table(source) and strict_reading else read_arrays
        return _assemble(read(source, named, action_choices, form), max_episode_steps, env_time_limit, in_place=False)
    with reworded((InputError, OSError), f"{source}: "):
        path = _locate(source)
        if not path.is_dir() or is_table(path):  # Parquet may come as a folder of parts
            if path.suffix.lower() not in _READERS:
                raise InputError(f"A dataset file ends in one of {', '.join(_READERS)}.")
            table = _READERS[path.suffix.lower()](path, named, action_choices, form)
            return _assemble(table, max_episode_steps, env_time_limit, in_place=True)
        if columns or max_episode_steps or isinstance(action_choices, Sequence):
            raise InputError(
                "A Minari dataset describes itself; it takes no columns, max_episode_steps or list of action_choices."
            )
        dataset = read_minari(path)
        return masked(dataset) if action_masks or (action_masks is None and has_masks(dataset)) else dataset


def is_table(source: object) -> bool:
    """Whether this is one of the forms of a table, which are all read with the same options."""
    return Path(source).suffix.lower() in _TABLE_READERS if isinstance(source, str | Path) else hasattr(source, "iloc")


def _refuse_idle_options(source: object, columns: Columns, csv: Mapping[str, Any]) -> None:
    timing = [field.name for field in fields(TimeOptions)]
    for name in csv:
        if name in timing and not columns.get("time"):
            raise InputError(f"The csv option {name} needs a time column. Name one as time in the columns option.")
        if name not in timing and not is_table(source):
            raise InputError(f"The csv option {name} is only for files that hold a table, and for a DataFrame.")


def _locate(source: str | Path) -> Path:
    """The file to read, or a Minari dataset's folder."""
    path = Path(source).expanduser()
    if path.exists():
        return path.parent if path.name == "main_data.hdf5" and path.with_name("metadata.json").exists() else path
    if MINARI_ID.fullmatch(str(source)):
        return find_minari_id(str(source))
    raise InputError("No such file or folder.")


def _assemble(table: Table, max_episode_steps: int | None, env_time_limit: int | None, *, in_place: bool) -> Dataset:
    """`in_place` says that the arrays are not the caller's own."""
    arrays, unreadable = settle_shapes(table.arrays), table.unreadable
    table.arrays.clear()  # so that sorting frees each array as it goes
    markers = table.markers if unreadable.strict else {}
    if table.clock:
        order = follow_time(arrays, table.clock, unreadable)
        markers = {name: values[order] for name, values in markers.items()}
    elif unreadable.mask.any():
        unreadable.report()
        arrays["unreadable"] = unreadable.mask
    has_cuts = shows_cuts(table.roles, max_episode_steps)
    dataset = build_dataset(arrays, max_episode_steps if has_cuts else env_time_limit, in_place=in_place)
    refuse_missed_ends(dataset, markers, table.roles, shows_cuts=has_cuts)
    if not (has_cuts or env_time_limit):
        warn_of_hidden_ends()
    dataset = replace(
        dataset, observation_space=table.observation_space, action_space=table.action_space, roles=table.roles
    )
    if "action_masks" not in arrays:
        return dataset
    return with_masks(dataset, arrays["action_masks"], arrays.get("next_action_masks"))
