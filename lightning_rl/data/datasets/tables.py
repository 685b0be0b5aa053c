"""A table with a header and one row a step: a CSV file, an Excel sheet, a Parquet file or a DataFrame."""

import re
import warnings
import zlib
from collections.abc import Iterator
from dataclasses import replace
from io import StringIO, TextIOWrapper
from lzma import LZMAError
from pathlib import Path
from tarfile import TarError
from typing import Any, TextIO
from zipfile import BadZipFile

import numpy as np

from lightning_rl.data.datasets.arrays import Table, read_arrays, with_categoricals
from lightning_rl.data.datasets.blocks import BLOCK_ROWS, blocks
from lightning_rl.data.datasets.choices import Declared
from lightning_rl.data.datasets.columns import Columns, resolve_columns
from lightning_rl.data.datasets.csv_cells import Cells
from lightning_rl.data.datasets.csv_layout import Format, Header, find_header, row_widths, seek_line, uneven_rows
from lightning_rl.data.datasets.labels import clean
from lightning_rl.data.datasets.markers import marker_names
from lightning_rl.data.datasets.timestamps import import_pandas
from lightning_rl.utils.errors import InputError, import_extra, reworded

_SHIFT_ADVICE = "Does a value contain the separator without being quoted, or is there a stray quote?"


def read_csv(path: Path, columns: Columns, choices: Declared, form: Format) -> Table:
    try:
        with import_pandas().io.common.get_handle(path, "rb", compression="infer", is_text=False) as unpacked:
            return _read_text(TextIOWrapper(unpacked.handle, form.encoding), columns, choices, form)
    except InputError:
        raise
    except (EOFError, LZMAError, TarError, ValueError, BadZipFile, zlib.error) as error:
        raise InputError(f"This is not one intact compressed table ({error}).") from error


def read_workbook(path: Path, columns: Columns, choices: Declared, form: Format) -> Table:
    """By way of text, so that a sheet means what it would as a CSV file."""
    import_extra("openpyxl", "offline", "Reading an Excel workbook")
    try:
        sheets = import_pandas().read_excel(path, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except Exception as error:  # whatever openpyxl's zip and XML parsers raise
        raise InputError(f"This is not an intact Excel workbook ({error}).") from error
    form, found, problems = replace(form, separator=",", quotes=True), {}, []
    for name, sheet in sheets.items():
        if form.sheet is None or str(form.sheet) == name:
            text = sheet.map(_as_typed, decimal=form.decimal).to_csv(header=False, index=False)
            try:
                find_header(file := StringIO(text, newline=None), columns, form)
                found[name] = file
            except InputError as error:
                problems.append(f"Sheet {name!r}: {error}")
    if len(found) != 1:
        choice = f"Set the csv option sheet to one of {list(found or sheets)}."
        raise InputError(f"Several sheets have the columns. {choice}" if found else " ".join(problems[:3]) or choice)
    return _read_text(found.popitem()[1], columns, choices, form)


def _as_typed(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        return "#N/A" if cell != cell else repr(cell).replace(".", decimal)
    return str(cell).removesuffix(" 00:00:00")  # a date may have its time in another column


def _read_text(file: TextIO, columns: Columns, choices: Declared, form: Format) -> Table:
    errors = import_pandas().errors
    try:
        with file, warnings.catch_warnings():
            warnings.simplefilter("error", errors.ParserWarning)  # else pandas would cut long rows short
            header = find_header(file, columns, form)
            widths = row_widths(file, header, form)
            cells = Cells(header.names, header.roles, len(widths), form, choices)
            # A shift shows in the last column. If that has a role, it is found there.
            is_hidden = form.strict and not any(header.names[-1] in names for names in header.roles.values())
            uneven = np.flatnonzero(is_hidden and uneven_rows(file, header, widths)) + header.row + 1

            def problem(row: int) -> str:
                return (
                    f"it has {widths[row - header.row - 1]} cells, unlike most rows, so its values may have shifted. "
                    f"Is a cell missing? {_SHIFT_ADVICE}"
                )

            for block in _read_blocks(file, header, form.decimal, cells.text_columns):
                cells.read(block, uneven, problem)
            return cells.table()
    except errors.ParserWarning as error:
        raise InputError(f"The first row has more values than the header has names. {_SHIFT_ADVICE}") from error
    except errors.ParserError as error:
        # pandas began below the header, and counts its "lines" from 1 and its "rows" from 0.
        reason = re.sub(
            r"(line|row) (\d+)", lambda at: f"{at[1]} {int(at[2]) + header.row + (at[1] == 'row')}", str(error).strip()
        )
        raise InputError(f"The rows do not fit the header ({reason}). {_SHIFT_ADVICE}") from error
    except UnicodeError as error:
        raise InputError(
            f"The text is not {form.encoding}. Save it as UTF-8, or set the csv option encoding (cp1252, utf-16, ...)."
        ) from error


def _read_blocks(file: TextIO, header: Header, decimal: str, text_columns: list[int]) -> Iterator[Any]:
    """Data frames without blank rows, indexed by the row number that a spreadsheet would show."""
    spare = len(header.names)  # a column beyond the header, to catch rows whose values have shifted
    seek_line(file, header.last_line + 1)  # not by pandas' skiprows, which has its own idea of quotes in a title
    for block in import_pandas().read_csv(
        file,
        **header.dialect,
        decimal=decimal,
        names=range(spare + 1),
        index_col=False,
        dtype=dict.fromkeys(text_columns, str),
        keep_default_na=False,
        na_values=[""],
        skip_blank_lines=False,
        chunksize=BLOCK_ROWS,
        low_memory=False,
    ):
        block.index += header.row + 1
        if (row := block[spare].first_valid_index()) is not None:
            raise InputError(f"Row {row} has more values than the header's {spare} names. {_SHIFT_ADVICE}")
        yield block.dropna(how="all")


def read_parquet(path: Path, columns: Columns, choices: Declared, form: Format) -> Table:
    arrow = import_extra("pyarrow", "offline", "Reading Parquet")
    with reworded(arrow.ArrowException, "This is not an intact Parquet file (", ")."):
        stored = import_extra("pyarrow.parquet", "offline", "Reading Parquet").read_table(path)
        frame = stored.to_pandas()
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
