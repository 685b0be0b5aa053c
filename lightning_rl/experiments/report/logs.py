"""Reading the tables and TensorBoard files that training may still be appending to."""

import io
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from lightning_rl.utils.errors import InputError, reworded
from lightning_rl.utils.files import latest

EVENTS, TABLE = "events.out.tfevents.*", "metrics.csv"


def read_log(path: Path) -> bytes:
    """Checked as UTF-8, with plain line ends. It stays bytes, since pandas would copy text several times over."""
    with reworded((OSError, UnicodeDecodeError), f"Cannot read {path} as UTF-8 text: "):
        data = latest(path).read_bytes()
        if not data.isascii():
            data = data.decode("utf-8-sig").encode()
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


def read_scalars(folder: Path) -> dict[str, np.ndarray]:
    """Each logged curve as [point, (step, value)], from TensorBoard's files or else a CSVLogger's table."""
    files = sorted(folder.glob(EVENTS))
    return _from_table(folder / TABLE) if not files and (folder / TABLE).is_file() else _from_events(files)


def _from_table(path: Path) -> dict[str, np.ndarray]:
    """A resumed run has already cut it back."""
    data = read_log(path)
    with reworded(ValueError, f"{path} is not a comma-separated table of numbers: "):
        table = pd.read_csv(io.BytesIO(data[: data.rfind(b"\n") + 1] or b"step"), dtype=float, index_col=False)
    curves = {tag: table.reindex(columns=["step", tag]).dropna() for tag in table if tag != "step"}
    return {
        tag: np.asarray(rows.drop_duplicates("step", keep="last").sort_values("step")) for tag, rows in curves.items()
    }


def _from_events(files: list[Path]) -> dict[str, np.ndarray]:
    """What a killed run logged beyond its checkpoint gives way to the resumed run's points.

    EventAccumulator would also drop those of pretraining, whose tags count their own steps and do not go on.
    """
    curves: dict[str, list[tuple[int, float]]] = {}
    resumed_at: dict[str, float] = {}
    # The names hold whole seconds and then the host, so they do not always give the order.
    for event in chain(*sorted(filter(None, map(_events_in, files)), key=lambda events: events[0].wall_time)):
        if event.session_log.status == event.session_log.START:
            resumed_at = {tag: min(resumed_at.get(tag, np.inf), event.step) for tag in curves}
        for value in event.summary.value:
            if value.HasField("simple_value"):
                points, outdated = curves.setdefault(value.tag, []), min(resumed_at.pop(value.tag, np.inf), event.step)
                while points and points[-1][0] >= outdated:
                    points.pop()
                points.append((event.step, value.simple_value))
    return {tag: np.array(points, dtype=float) for tag, points in curves.items()}


def _events_in(path: Path) -> list[Any]:
    """Up to the first record that is cut off or damaged."""
    try:
        return list(LegacyEventFileLoader(str(path)).Load())
    except UnicodeError as error:
        raise InputError(
            f"TensorBoard cannot open {str(path)!a}, whose name is not UTF-8. Rename its folder."
        ) from error
