"""A DataFrame, or a Parquet file: the same cells as in a CSV table, some of which have a type."""

from pathlib import Path
from typing import Any

import numpy as np

from lightning_rl.data.datasets.arrays import Table, read_arrays, with_categoricals
from lightning_rl.data.datasets.blocks import blocks
from lightning_rl.data.datasets.choices import Declared
from lightning_rl.data.datasets.columns import Columns, resolve_columns
from lightning_rl.data.datasets.csv_cells import Cells
from lightning_rl.data.datasets.csv_layout import Format
from lightning_rl.data.datasets.labels import clean
from lightning_rl.data.datasets.markers import marker_names
from lightning_rl.data.datasets.timestamps import import_pandas
from lightning_rl.utils.errors import InputError, import_extra


def read_parquet(path: Path, columns: Columns, choices: Declared, form: Format) -> Table:
    arrow = import_extra("pyarrow", "offline", "Reading Parquet")
    try:
        stored = import_extra("pyarrow.parquet", "offline", "Reading Parquet").read_table(path)
        frame = stored.to_pandas()
    except arrow.ArrowException as error:
        raise InputError(f"This is not an intact Parquet file ({error}).") from error
    # pandas notes that a column of numbers is Categorical, but reads it back as plain numbers.
    noted = (stored.schema.pandas_metadata or {}).get("columns", ())
    kinds = {
        each["name"]: "category" for each in noted if each["pandas_type"] == "categorical" and each["name"] in frame
    }
    return read_frame(frame.astype(kinds), columns, choices, form)


def read_frame(frame: Any, columns: Columns, choices: Declared, form: Format) -> Table:
    if index := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(index)
    names = [str(name).strip() for name in frame.columns]
    roles = resolve_columns(columns, names)
    used = {name: frame.iloc[:, names.index(name)] for listed in roles.values() for name in listed}
    if len(frame) and any(np.ndim(column.iloc[0]) for column in used.values()):
        return read_arrays(dict(frame.set_axis(names, axis=1).items()), columns, choices, form)
    roles, choices = with_categoricals(roles, choices, used, form)
    used |= {name: frame.iloc[:, names.index(name)] for name in marker_names(roles, names)}
    if len(frame) and not np.ndim(frame.iloc[0, 0]):
        used = {names[0]: frame.iloc[:, 0]} | used  # where a summary says what it is
    if frame.index.dtype.kind == "O" and frame.index.nlevels == 1:  # as after frame.loc["Total"] = ...
        used = {"(index)": frame.index.to_series()} | used
    cells = Cells(list(used), roles, len(frame), form, choices, in_file=False)
    for rows in blocks(len(frame)):
        block = import_pandas().DataFrame(dict(enumerate(_plain(column.iloc[rows]) for column in used.values())))
        block.index += rows.start
        # An empty row is blank, as in a file, unless its index is such as a time at which nothing was measured.
        cells.read(block[frame.iloc[rows].notna().any(axis=1).to_numpy() | (frame.index.dtype.kind != "i")])
    return cells.table()


def _plain(column: Any) -> np.ndarray:
    """NumPy's numbers, or else text in which a missing cell is None."""
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if (values := np.asarray(column)).dtype.kind in "biuf":
        return values
    cells = column.astype(str) if column.dtype.kind == "M" else values
    pairs = zip(cells, column.isna(), strict=True)
    return np.array([None if is_missing else clean(cell, as_text=True) or None for cell, is_missing in pairs], object)
