"""The curves that a run logged, read from its TensorBoard files or a CSVLogger's table."""

import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lightning_rl.experiments.report.logs import read_log
from lightning_rl.utils.errors import InputError

EVENTS, TABLE = "events.out.tfevents.*", "metrics.csv"
_HEADER, _FOOTER = 12, 4  # a record is its length, a checksum, the event, and another checksum
_LONGEST_MARK = 32  # an event that marks a resume is shorter than this


def read_scalar(folder: Path, tag: str) -> np.ndarray:
    """[point, (step, value)]. What a killed run logged beyond its checkpoint gives way to the resumed run's points."""
    if (table := _table(folder)) is not None:  # which a resumed run has already cut back
        rows = pd.DataFrame({"step": table["step"], "value": table.get(tag)}, dtype=float).dropna()
        return np.asarray(rows.drop_duplicates("step", keep="last").sort_values("step"))
    points: list[tuple[int, float]] = []
    resumed_at = np.inf
    for event in _events(folder, tag.encode(errors="replace")):
        if event.session_log.status == event.session_log.START:
            resumed_at = min(resumed_at, event.step)
        for value in event.summary.value:
            if value.tag == tag and value.HasField("simple_value"):
                # Only once the tag goes on, because pretraining's tags count their own steps, and stay as they are.
                while points and points[-1][0] >= min(resumed_at, event.step):
                    points.pop()
                points.append((event.step, value.simple_value))
                resumed_at = np.inf
    return np.array(points, dtype=float).reshape(-1, 2)


def scalar_tags(folder: Path) -> set[str]:
    if (table := _table(folder)) is not None:
        return set(table.columns) - {"step"}
    values = (value for event in _events(folder, b"") for value in event.summary.value)
    return {value.tag for value in values if value.HasField("simple_value")}


def _table(folder: Path) -> pd.DataFrame | None:
    if not (folder / TABLE).is_file() or any(folder.glob(EVENTS)):
        return None
    data = read_log(folder / TABLE)
    try:
        table = pd.read_csv(io.BytesIO(data[: data.rfind(b"\n") + 1] or b"step"), dtype=float, index_col=False)
    except ValueError as error:
        raise InputError(f"{folder / TABLE} is not a comma-separated table of numbers: {error}") from error
    return table.reindex(columns=table.columns.union(["step"]))


def _events(folder: Path, wanted: bytes) -> Iterator[Any]:
    """Those that hold these bytes, in the order of writing. TensorBoard's own reader decodes every one, slowly."""
    from google.protobuf.message import DecodeError
    from tensorboard.compat.proto.event_pb2 import Event

    files = []
    for path in sorted(folder.glob(EVENTS)):
        records = _records(path)
        try:
            first = Event.FromString(next(records, b""))
            rest = [Event.FromString(record) for record in records if wanted in record or len(record) < _LONGEST_MARK]
        except DecodeError as error:
            raise InputError(f"{path} is damaged. Move it away to draw the rest.") from error
        files.append([first, *rest])
    # The names hold whole seconds and then the host, so they do not always give the order.
    for events in sorted(files, key=lambda events: events[0].wall_time):
        yield from events


def _records(path: Path) -> Iterator[bytes]:
    """A last one that is still being written is left out."""
    data, start = path.read_bytes(), 0
    while start + _HEADER <= len(data):
        end = start + _HEADER + struct.unpack_from("<Q", data, start)[0]
        if end <= len(data):
            yield data[start + _HEADER : end]
        start = end + _FOOTER
