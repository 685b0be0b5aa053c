"""A CSV table with a header and one row a step."""

import csv
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from lightning_rl.data.datasets.arrays import Table, expectation, invalid_values
from lightning_rl.data.datasets.columns import FLAGS, Columns, resolve_columns
from lightning_rl.data.datasets.transitions import BLOCK_ROWS
from lightning_rl.utils.errors import InputError, suggest

_TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_SHIFT_ADVICE = "Does a value contain the separator without being quoted, or is there a stray quote?"


@dataclass(frozen=True)
class _Format:
    separator: str | None = None  # by default, the commonest of comma, semicolon and tab in the header
    decimal: str = "."
    encoding: str = "utf-8"
    skip_rows: int = 0

    def __post_init__(self) -> None:
        if self.separator is not None and not (isinstance(self.separator, str) and len(self.separator) == 1):
            raise InputError(f"The csv option separator is one character; got {self.separator!r}.")
        if self.decimal not in (".", ","):
            raise InputError(f"The csv option decimal is '.' or ','; got {self.decimal!r}.")
        if not isinstance(self.skip_rows, int) or self.skip_rows < 0:
            raise InputError(f"The csv option skip_rows is a number of lines; got {self.skip_rows!r}.")
        try:
            "a".encode(self.encoding)
        except (LookupError, TypeError) as error:
            raise InputError(f"The csv option encoding is a name such as cp1252; got {self.encoding!r}.") from error


def read_csv(path: Path, columns: Columns, options: Mapping[str, Any]) -> Table:
    known = [field.name for field in fields(_Format)]
    for name in options:
        if name not in known:
            raise InputError(f"There is no csv option {name!r}; they are {', '.join(known)}.{suggest(name, known)}")
    form = _Format(**options)
    errors = _pandas().errors
    try:
        with path.open(encoding=form.encoding) as file, warnings.catch_warnings():
            warnings.simplefilter("error", errors.ParserWarning)  # else pandas would cut long rows short
            return _read_table(file, columns, form)
    except errors.ParserWarning as error:
        raise InputError(f"The first row has more values than the header has names. {_SHIFT_ADVICE}") from error
    except errors.ParserError as error:
        raise InputError(f"The rows do not fit the header ({str(error).strip()}). {_SHIFT_ADVICE}") from error
    except UnicodeError as error:
        raise InputError(
            f"The text is not {form.encoding}. Save it as UTF-8, or set the csv option encoding (cp1252, utf-16, ...)."
        ) from error


def _read_table(file: TextIO, columns: Columns, form: _Format) -> Table:
    header, separator, header_row = _read_header(file, form)
    try:
        roles = resolve_columns(columns, header)
    except InputError as error:
        raise InputError(
            f"{error} (Row {header_row} was read as the header; the csv options skip_rows and separator change that.)"
        ) from None
    positions = {role: [header.index(name) for name in names] for role, names in roles.items() if names}
    capacity = sum(1 for _ in file)  # arrays of the right size from the start halve the peak memory
    arrays = {
        role: np.empty((capacity, len(indexes)), dtype=np.int64 if role == "episode" else np.float32)
        for role, indexes in positions.items()
    }
    episode_numbers: dict[str, int] = {}
    length = 0
    file.seek(0)
    for block in _read_blocks(file, header, header_row, separator, form.decimal, positions.get("episode", [])):
        for role, indexes in positions.items():
            for place, index in enumerate(indexes):
                cells = block[index].rename(header[index])
                arrays[role][length : length + len(block), place] = (
                    _to_episodes(cells, episode_numbers)
                    if role == "episode"
                    else _to_numbers(cells, role, form.decimal)
                )
        length += len(block)
    if not length:
        raise InputError("There are no rows below the header.")
    return roles, {role: array[:length] for role, array in arrays.items()}


def _read_header(file: TextIO, form: _Format) -> tuple[list[str], str, int]:
    """The column names, the separator, and the header's row counting from 1."""
    for row, text in enumerate(file, start=1):
        line = text.removeprefix("\ufeff")
        if row > form.skip_rows and line.strip(" ,;\t\n"):
            separator = form.separator or max(",;\t", key=line.count)
            try:
                names = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            except (csv.Error, ValueError) as error:
                raise InputError(f"Row {row} cannot be read as a header ({error}).") from error
            return [name.strip() for name in names], separator, row
    raise InputError("The table has no header row.")


def _read_blocks(
    file: TextIO, header: list[str], header_row: int, separator: str, decimal: str, text_columns: list[int]
) -> Iterator[Any]:
    """Data frames without blank rows, indexed by the row number that a spreadsheet would show."""
    spare = len(header)  # a column beyond the header, to catch rows whose values have shifted
    for block in _pandas().read_csv(
        file,
        sep=separator,
        decimal=decimal,
        names=range(spare + 1),
        index_col=False,
        skiprows=header_row,
        dtype=dict.fromkeys(text_columns, str),
        keep_default_na=False,
        na_values=[""],
        skipinitialspace=True,
        skip_blank_lines=False,
        chunksize=BLOCK_ROWS,
        low_memory=False,
    ):
        block.index += header_row + 1
        if (row := block[spare].first_valid_index()) is not None:
            raise InputError(f"Row {row} has more values than the header's {spare} names. {_SHIFT_ADVICE}")
        if len(filled := block.dropna(how="all")):
            yield filled


def _to_numbers(column: Any, role: str, decimal: str) -> np.ndarray:
    numbers = column
    if column.dtype.kind not in "biuf":  # one cell that is no number leaves its whole block as text
        text = column.astype(str).str.strip().str.lower().str.replace("−", "-").replace(_TRUTH)
        if decimal == ",":
            text = text.mask(text.str.contains(".", regex=False, na=False)).str.replace(",", ".")
        numbers = _pandas().to_numeric(text, errors="coerce")
    with np.errstate(over="ignore"):
        values = numbers.to_numpy(dtype=np.float32)
    invalid = invalid_values(values, role)
    if invalid.any():
        row = column.index[invalid.argmax()]
        found = "an empty cell" if column.isna()[row] else repr(str(column[row]))
        other_mark = "," if decimal == "." else "."
        hint = f" If {other_mark!r} is the decimal mark, set the csv option decimal; if it marks thousands, remove it."
        raise InputError(
            f"Column {column.name!r}, row {row}: expected {expectation(role)}, found {found}."
            + (hint if other_mark in found and role not in FLAGS else "")
        )
    return values


def _to_episodes(column: Any, numbers: dict[str, int]) -> np.ndarray:
    """Ids as integers that stay the same from block to block."""
    codes, ids = column.factorize()
    if (codes < 0).any():
        row = column.index[codes.argmin()]
        raise InputError(f"Column {column.name!r}, row {row}: expected an episode id, found an empty cell.")
    return np.array([numbers.setdefault(text.strip(), len(numbers)) for text in ids])[codes]


def _pandas() -> Any:
    import pandas  # slow to import, and most runs read no table

    return pandas
