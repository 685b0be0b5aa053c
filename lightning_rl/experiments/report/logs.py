"""Reading a table that training may still be appending to."""

import io
from pathlib import Path

import numpy as np
import pandas as pd

from lightning_rl.utils.errors import InputError
from lightning_rl.utils.files import latest


def read_log(path: Path) -> bytes:
    """Checked as UTF-8, with plain line ends. It stays bytes, since pandas would copy text several times over."""
    try:
        data = latest(path).read_bytes()
        if not data.isascii():
            data = data.decode("utf-8-sig").encode()
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read {path} as UTF-8 text: {error}") from error
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def parse_log(data: bytes, columns: tuple[str, str, str], path: Path, *, skip: int = 0) -> np.ndarray:
    """The named columns as an array [row, column], from a table that starts after `skip` lines.

    A last line without a line end may be cut off. It counts if its third field has begun, since the first two,
    which hold the step and the return, are then whole.
    """
    header, lines, last_start = ",".join(columns).encode(), data.count(b"\n"), data.rfind(b"\n") + 1
    last = data[last_start:]
    if lines == skip and header.startswith(last):
        return np.empty((0, 3))
    if lines > skip and last:
        third_has_begun = any(character.isdigit() for character in "".join(last.decode().split(",")[2:]))
        data = data.rstrip(b"e+-") if third_has_begun else data[:last_start]  # the cut may be inside an exponent
    rows = _parse_plain(data) if not skip and data.startswith(header + b"\n") else None
    return _parse_any(data, columns, path, skip) if rows is None else rows


def _parse_plain(data: bytes) -> np.ndarray | None:
    """A table as training writes it, read piece by piece, which takes far less memory. None for any other."""
    try:
        table = pd.read_csv(io.BytesIO(data), dtype=float, skip_blank_lines=False)
    except ValueError:
        return None
    rows = table.to_numpy()
    # Counted here, since pandas turns surplus fields into an index without an error.
    has_three_fields = data.count(b",") == 2 * (len(rows) + 1)
    return rows if has_three_fields and not np.isnan(rows[:, [0, 2]]).any() else None


def _parse_any(data: bytes, columns: tuple[str, str, str], path: Path, skip: int) -> np.ndarray:
    """Also a table that a spreadsheet has saved. Of a broken one, the error names the line."""
    try:
        table = pd.read_csv(
            io.BytesIO(data), skiprows=skip, skipinitialspace=True, skip_blank_lines=False, low_memory=False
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
