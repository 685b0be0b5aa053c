"""A CSV table with a header and one row a step."""

import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from lightning_rl.data.datasets.arrays import Table, expectation, invalid_values
from lightning_rl.data.datasets.choices import (
    TRUTH,
    Declared,
    are_labels,
    is_label,
    lists_text,
    number_choices,
    require_one_column,
)
from lightning_rl.data.datasets.columns import FLAGS, Columns
from lightning_rl.data.datasets.csv_layout import Format, Header, count_lines, find_header, seek_line
from lightning_rl.data.datasets.rounding import RoundingCheck
from lightning_rl.data.datasets.transitions import BLOCK_ROWS
from lightning_rl.utils.errors import InputError

_SHIFT_ADVICE = "Does a value contain the separator without being quoted, or is there a stray quote?"


def read_csv(path: Path, columns: Columns, options: Mapping[str, Any], choices: Declared) -> Table:
    form = Format.from_options(options)
    errors = _pandas().errors
    try:
        with path.open(encoding=form.encoding) as file, warnings.catch_warnings():
            warnings.simplefilter("error", errors.ParserWarning)  # else pandas would cut long rows short
            header = find_header(file, columns, form)
            return _read_table(file, header, form, choices)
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


def _read_table(file: TextIO, header: Header, form: Format, choices: Declared) -> Table:
    positions = {role: [header.names.index(name) for name in names] for role, names in header.roles.items() if names}
    capacity = count_lines(file, header, form)  # arrays of the right size from the start halve the peak memory
    arrays = {
        role: np.empty((capacity, len(indexes)), dtype=np.int64 if role == "episode" else np.float32)
        for role, indexes in positions.items()
    }
    episode_numbers: dict[str, int] = {}
    rounding, length = RoundingCheck(capacity), 0
    as_text = lists_text(choices)
    chosen = []  # the blocks of the action column, if it holds choices
    text_columns = positions.get("episode", []) + (positions["actions"] if as_text else [])
    for block in _read_blocks(file, header, form.decimal, text_columns):
        if not length and choices is not False:
            as_text = as_text or any(are_labels(block[index].dropna()) for index in positions["actions"])
        for role, indexes in positions.items():
            for place, index in enumerate(indexes):
                cells = block[index].rename(header.names[index])
                if role == "actions" and (as_text or choices):
                    require_one_column("actions", len(indexes))
                    chosen.append(cells.fillna("").astype(str) if as_text else _to_numbers(cells, role, form.decimal))
                    continue
                if role == "episode":
                    values = _to_episodes(cells, episode_numbers)
                else:
                    values = _to_numbers(cells, role, form.decimal).to_numpy()
                    rounding.see(f"the column {cells.name!r}", role, values, length)
                arrays[role][length : length + len(block), place] = values
        length += len(block)
    if not length:
        raise InputError("There are no rows below the header.")
    rounding.warn()
    arrays, space = {role: array[:length] for role, array in arrays.items()}, None
    if chosen:
        column = _pandas().concat(chosen)
        arrays["actions"], space = number_choices(
            column.tolist(), choices, f"Column {column.name!r}", lambda row: f"row {column.index[row]}"
        )
    return Table(header.roles, arrays, space)


def _read_blocks(file: TextIO, header: Header, decimal: str, text_columns: list[int]) -> Iterator[Any]:
    """Data frames without blank rows, indexed by the row number that a spreadsheet would show."""
    spare = len(header.names)  # a column beyond the header, to catch rows whose values have shifted
    seek_line(file, header.last_line + 1)  # not by pandas' skiprows, which has its own idea of quotes in a title
    for block in _pandas().read_csv(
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
        if len(filled := block.dropna(how="all")):
            yield filled


def _to_numbers(column: Any, role: str, decimal: str) -> Any:
    """The column as numbers that are fit for its role, and not yet rounded to float32."""
    numbers = column
    if column.dtype.kind not in "biuf":  # one cell that is no number leaves its whole block as text
        text = column.astype(str).str.strip().str.lower().str.replace("−", "-").replace(TRUTH)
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
        if role in FLAGS or other_mark not in found:
            hint = ""
        if role == "actions" and any(map(is_label, column)):
            hint = " If the actions are choices, and some look like numbers, list them all in action_choices."
        raise InputError(f"Column {column.name!r}, row {row}: expected {expectation(role)}, found {found}.{hint}")
    return numbers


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
