"""How a CSV file is written: its format, where its header is, and whether its quotes can be trusted."""

import csv
import re
from array import array
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from itertools import accumulate, chain, islice
from typing import Any, NamedTuple, TextIO

import numpy as np

from lightning_rl.data.datasets.columns import Columns, resolve_columns
from lightning_rl.data.datasets.timestamps import TimeOptions
from lightning_rl.utils.errors import InputError, suggest

_SEPARATORS = ",;\t"
_NUMBER = re.compile(r"[-+−]?[\d.,]+(e[-+]?\d+)?|true|false|yes|no", re.IGNORECASE)
_OBSERVED = re.compile(r"\S+( \S+){0,2}")  # a number, or a label of up to three words


@dataclass(frozen=True)
class Format(TimeOptions):
    separator: str | None = None  # by default, the commonest of comma, semicolon and tab in the header
    decimal: str = "."
    encoding: str = "utf-8"
    skip_rows: int = 0
    quotes: bool | None = None  # whether " encloses a value; by default it does, but may not swallow rows
    drop_unreadable: bool = False
    sheet: str | None = None  # of a workbook; by default, the one that has the columns
    # These two are settings of their own, and no csv options.
    strict: bool = True
    infer_choices: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.drop_unreadable, bool):
            raise InputError(f"The csv option drop_unreadable is true or false; got {self.drop_unreadable!r}.")
        if self.separator is not None and not (isinstance(self.separator, str) and len(self.separator) == 1):
            raise InputError(f"The csv option separator is one character; got {self.separator!r}.")
        if self.decimal not in (".", ","):
            raise InputError(f"The csv option decimal is '.' or ','; got {self.decimal!r}.")
        if not isinstance(self.skip_rows, int) or not 0 <= self.skip_rows < 2**31:
            raise InputError(f"The csv option skip_rows is a number of lines; got {self.skip_rows!r}.")
        if not isinstance(self.quotes, bool | None):
            raise InputError(f"The csv option quotes is true or false; got {self.quotes!r}.")
        try:
            "a".encode(self.encoding)
        except (LookupError, TypeError) as error:
            raise InputError(f"The csv option encoding is a name such as cp1252; got {self.encoding!r}.") from error

    @classmethod
    def from_options(cls, options: Mapping[str, Any], **settings: Any) -> "Format":
        known = [field.name for field in fields(cls) if field.name not in settings]
        for name in options:
            if name not in known:
                raise InputError(f"There is no csv option {name!r}; they are {', '.join(known)}.{suggest(name, known)}")
        return cls(**options, **settings)

    def dialect(self, separator: str) -> dict[str, Any]:
        """As both the csv module and pandas take it."""
        quoting = csv.QUOTE_NONE if self.quotes is False else csv.QUOTE_MINIMAL
        return {"delimiter": separator, "skipinitialspace": True, "quoting": quoting}


class Header(NamedTuple):
    names: list[str]
    roles: dict[str, list[str]]
    dialect: dict[str, Any]
    row: int  # as a spreadsheet counts, from 1
    first_line: int  # as a text editor counts, from 1; a quoted value can take several lines
    last_line: int


def find_header(file: TextIO, columns: Columns, form: Format) -> Header:
    """With a quoted title of several lines, `skip_rows` may count lines or rows. The names show which it does."""
    try:
        return _read_header(file, form.skip_rows, columns, form)
    except InputError:
        file.seek(0)
        quotes = accumulate(line.count('"') for line in file)
        row_ends = (number for number, count in enumerate(chain([0], quotes)) if count % 2 == 0)
        lines = next(islice(row_ends, form.skip_rows, None), form.skip_rows)
        if lines == form.skip_rows:
            raise
    return _read_header(file, lines, columns, form)


def _read_header(file: TextIO, skipped: int, columns: Columns, form: Format) -> Header:
    file.seek(0)
    above: list[str] = []
    for text in file:
        line = text.removeprefix("\ufeff")
        if len(above) >= skipped and line.strip(' ,;\t\n"'):
            break
        above.append(line)
    else:
        raise InputError("The table has no header row.")
    following = file.readline()
    sample = line if any(mark in line for mark in _SEPARATORS) else following  # the first name may have two lines
    try:
        dialect = form.dialect(form.separator or max(_SEPARATORS, key=sample.count))
        row = sum(1 for _ in csv.reader(above, **dialect)) + 1
        reader = csv.reader(chain([line, following], file), **dialect)
        names = [name.strip().replace("\n", " ") for name in next(reader)]
    except UnicodeError:
        raise
    except (csv.Error, ValueError) as error:
        raise InputError(f"Line {len(above) + 1} cannot be read as a header ({error}).") from error
    try:
        roles = resolve_columns(columns, names)
    except InputError as error:
        raise InputError(
            f"{error} (Row {row} was read as the header; the csv options skip_rows and separator change that.)"
        ) from None
    return Header(names, roles, dialect, row, len(above) + 1, len(above) + reader.line_num)


def seek_line(file: TextIO, number: int) -> None:
    file.seek(0)
    for _ in range(number - 1):
        file.readline()


def row_widths(file: TextIO, header: Header, form: Format) -> np.ndarray:
    """The number of cells in each row below the header, or 0 if it is blank.

    On the way, refuse a quote that would swallow rows or cells, as a ditto mark does.
    """
    seek_line(file, header.first_line)
    number, widths, separator = header.first_line - 1, array("i"), header.dialect["delimiter"]
    for line in file:
        lines, width = [line], line.count(separator) + 1
        if form.quotes is not False and '"' in line:
            cells: list[str] = []
            with suppress(csv.Error):  # a value that runs on and on; its lines so far show why
                cells = next(csv.reader(chain([line], _noting(file, lines)), **header.dialect))
            if form.quotes is None:
                _refuse_stray_quote(lines, cells, number + 1, header)
            width = len(cells)
        widths.append(width if line.strip(f' \t\n"{separator}') else 0)
        number += len(lines)
    return np.array(widths)[1:]


def uneven_rows(file: TextIO, header: Header, widths: np.ndarray) -> np.ndarray:
    """The rows whose values may have shifted, as they have more or fewer cells than most."""
    counts = np.bincount(widths[widths > 0], minlength=len(header.names) + 1).astype(float)
    counts[len(header.names)] += 0.5  # the header breaks a tie
    uneven = (widths != counts.argmax()) & (widths > 0)
    if uneven.sum() > 1 or uneven[widths == len(header.names)].any():
        # Some programs, and people, leave out empty notes. A shift would move the last number.
        seek_line(file, header.last_line + 1)
        with suppress(csv.Error):
            rows = (row for row in csv.reader(file, **header.dialect) if "".join(row).strip())
            ends = {
                max((at for at, cell in enumerate(row) if _NUMBER.fullmatch(cell.strip())), default=0) for row in rows
            }
            uneven &= len(ends) > 1
    return np.asarray(uneven)


def _noting(lines: Iterable[str], taken: list[str]) -> Iterator[str]:
    for line in lines:
        taken.append(line)
        yield line


def _refuse_stray_quote(lines: list[str], cells: list[str], number: int, header: Header) -> None:
    if len(lines) > 1:
        rows = sum(_is_row(line, header) for line in lines) + (number == header.first_line)
        problem = f"runs on to line {number + len(lines) - 1}, over what look like rows" if rows > 1 else None
    elif len(cells) < len(header.names):
        unquoted = [cell.strip() for cell in lines[0].split(header.dialect["delimiter"])]
        merges = len(unquoted) == len(header.names) and unquoted.count('"') > 1
        problem = "runs over what look like several cells" if merges else None
    else:
        return
    if problem:
        raise InputError(
            f'On line {number}, a quote (") opens a value that {problem}. If it is a ditto mark or a slip, remove it, '
            "or set the csv option quotes to false. If the value is meant so, set quotes to true."
        )


def _is_row(line: str, header: Header) -> bool:
    """Whether the line, taken alone, has a number where the reward belongs, and numbers or labels as observations."""
    separator = header.dialect["delimiter"]
    forms = {
        header.names.index(name): _OBSERVED if role == "observations" else _NUMBER
        for role in ("observations", "rewards", "costs")
        for name in header.roles.get(role, ())
    }
    readings = (
        line.split(separator),
        re.sub(r'"[^"]*"', lambda cell: cell[0].replace(separator, ""), line).split(separator),
    )
    return any(
        all(place < len(cells) and form.fullmatch(cells[place].strip(' \t\n"')) for place, form in forms.items())
        for cells in readings
    )
