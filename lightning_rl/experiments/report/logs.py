"""Reading a table that training may still be appending to."""

import io
from pathlib import Path

import numpy as np
import pandas as pd

from lightning_rl.utils.errors import InputError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read {path} as UTF-8 text: {error}") from error


def parse_log(text: str, columns: tuple[str, str, str], path: Path, *, skip: int = 0) -> np.ndarray:
    """The named columns as an array [row, column], from a table that starts after `skip` lines.

    A last line without a line end may be cut off. It counts if its third field has begun, since the first two,
    which hold the step and the return, are then whole.
    """
    whole, _, last = text.rpartition("\n")
    lines = text.count("\n")
    if lines == skip and ",".join(columns).startswith(last):
        return np.empty((0, 3))
    if lines > skip and not any(character.isdigit() for character in "".join(last.split(",")[2:])):
        text = whole
    elif lines > skip:
        text = text.rstrip("e+-")  # a cut inside an exponent
    try:
        table = pd.read_csv(
            io.StringIO(text), skiprows=skip, skipinitialspace=True, skip_blank_lines=False, low_memory=False
        )
    except ValueError as error:
        raise InputError(f"{path} is not a comma-separated table: {str(error).strip()}") from error
    table = table.rename(columns=lambda name: name.strip().lower())
    if any(list(table.columns).count(name) != 1 for name in columns):
        raise InputError(f"{path}, line {skip + 1}: expected the header {','.join(columns)}, with commas.")
    if not isinstance(table.index, pd.RangeIndex):  # pandas turns surplus fields into an index
        raise InputError(f"{path}, line {skip + 2}: more fields than the header has.")
    table = table[list(columns)].dropna(how="all")
    numbers = table.apply(pd.to_numeric, errors="coerce")
    for row, column in np.argwhere((numbers.isna() & table.notna()).to_numpy())[:1]:
        line = table.index[row] + skip + 2
        raise InputError(f"{path}, line {line}: {table.iat[row, column]!r} under {columns[column]} is not a number.")
    return numbers.to_numpy(dtype=float)
