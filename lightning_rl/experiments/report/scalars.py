"""The curves that a run logged, read from its TensorBoard files."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lightning_rl.utils.errors import InputError

_HEADER, _FOOTER = 12, 4  # a record is its length, a checksum, the event, and another checksum
_LONGEST_MARK = 32  # an event that marks a resume is shorter than this


def read_scalar(folder: Path, tag: str) -> np.ndarray:
    """[point, (step, value)]. What a killed run logged beyond its checkpoint gives way to the resumed run's points."""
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
    values = (value for event in _events(folder, b"") for value in event.summary.value)
    return {value.tag for value in values if value.HasField("simple_value")}


def _events(folder: Path, wanted: bytes) -> Iterator[Any]:
    """Those that hold these bytes, in the order of writing. TensorBoard's own reader decodes every one, slowly."""
    from google.protobuf.message import DecodeError
    from tensorboard.compat.proto.event_pb2 import Event

    files = []
    for path in sorted(folder.glob("events.out.tfevents.*")):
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
