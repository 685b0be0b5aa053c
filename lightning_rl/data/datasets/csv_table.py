"""A CSV table with a header and one row a step."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from lightning_rl.data.datasets.arrays import Table
from lightning_rl.data.datasets.blocks import BLOCK_ROWS
from lightning_rl.data.datasets.choices import Declared
from lightning_rl.data.datasets.columns import Columns
from lightning_rl.data.datasets.csv_cells import Cells
from lightning_rl.data.datasets.csv_layout import Format, Header, count_lines, find_header, seek_line
from lightning_rl.data.datasets.timestamps import import_pandas
from lightning_rl.utils.errors import InputError

_SHIFT_ADVICE = "Does a value contain the separator without being quoted, or is there a stray quote?"


def read_csv(path: Path, columns: Columns, choices: Declared, form: Format) -> Table:
    errors = import_pandas().errors
    try:
        with path.open(encoding=form.encoding) as file, warnings.catch_warnings():
            warnings.simplefilter("error", errors.ParserWarning)  # else pandas would cut long rows short
            header = find_header(file, columns, form)
            cells = Cells(header, count_lines(file, header, form), form, choices)
            for block in _read_blocks(file, header, form.decimal, cells.text_columns):
                cells.read(block)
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
        if len(filled := block.dropna(how="all")):
            yield filled
