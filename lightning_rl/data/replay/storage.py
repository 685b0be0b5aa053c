"""The replay buffer: a ring of rows, under whatever column names it is given."""

import math
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from lightning_rl.data.batches import Rows, sort_by_env
from lightning_rl.data.replay.frames import Frames
from lightning_rl.networks.encoders import ImageShape
from lightning_rl.utils.arrays import Array, Column, without_copy
from lightning_rl.utils.errors import RunError

PIXELS = ("pixels", "next_pixels")
MASKS = {"vector": "mask", "next_vector": "next_mask"}  # where the end of each is kept, as bits
MOST_PLAIN_MASK = 32  # packing so few values would cost more time than the room is worth
LINKS = ("successor", "predecessor")


class ReplayBuffer:
    """Room is reserved for the `expected` rows only, and grows to `capacity` if more come.

    With `linked`, the column `successor` holds the distance to the next row of the same episode, or 0.
    With `linked_back` as well, `predecessor` holds that to the row before.
    """

    def __init__(
        self,
        capacity: int,
        layout: Mapping[str, Column],
        images: Sequence[ImageShape] = (),
        *,
        envs: int = 1,
        linked: bool = False,
        linked_back: bool = False,
        expected: int | None = None,
        mask_size: int = 0,
    ) -> None:
        self.capacity, self.linked, self.names = capacity, linked, list(layout)
        self.layout = dict(layout) | dict.fromkeys(LINKS[: linked + linked_back], Column(dtype="int32"))
        self.mask_size = mask_size if mask_size > MOST_PLAIN_MASK else 0
        for name, mask in MASKS.items() if self.mask_size else ():
            self.layout[name] = layout[name]._replace(shape=(layout[name].shape[0] - mask_size,))
            self.layout[mask] = Column((math.ceil(mask_size / 8),), "uint8")
        self.reserved = min(capacity, expected or capacity)
        self.frames = Frames(images) if images else None
        self.columns: dict[str, Tensor] = {}
        self.newest = torch.full((envs,), -1)  # each env's latest row, by its number, while its episode is open
        self.device, self.written = torch.device("cpu"), 0

    def __len__(self) -> int:
        return min(self.written, self.capacity)

    def bytes_needed(self) -> int:
        framed = self.frames.bytes_per_row if self.frames else 0
        return self.reserved * (framed + sum(column.row_bytes for column in self._stored().values()))

    def to(self, device: torch.device) -> None:
        """Move all but the frames, which stay on the host."""
        self.device, self.newest = device, self.newest.to(device)
        if self.columns:
            self._reserve(self.reserved)

    def add(self, rows: Rows) -> None:
        """Write rows in time order over the oldest. Beyond the stored columns it reads `env` and `end`."""
        if not self.columns and not rows.pixels.is_cpu:
            self.frames = None  # to compare frames, they would have to be read back at every step
        needed = min(self.capacity, self.written + rows.count)
        if not self.columns or needed > self.reserved:
            self._reserve(self.reserved if needed <= self.reserved else min(self.capacity, 2 * needed))
        rows, done = self._packed(rows), 0
        while done < rows.count:
            at = self.written % self.capacity
            count = min(rows.count - done, self.capacity - at)
            self._write(rows if count == rows.count else rows.map(itemgetter(slice(done, done + count))), at)
            done += count

    def cut(self, envs: Tensor) -> None:
        """The newest rows of the envs in this mask get no successors, because their episodes were given up."""
        self.newest = self.newest.masked_fill(envs.to(self.device), -1)

    def take(self, name: str, positions: Tensor) -> Tensor:
        if self.frames and name in PIXELS:
            return self.frames.gather(positions.cpu().numpy(), successors=name == "next_pixels")
        values = self.columns[name].index_select(0, positions)
        if self.mask_size and name in MASKS:
            return torch.cat([values, unpack_bits(self.take(MASKS[name], positions))[:, : self.mask_size]], dim=1)
        return values

    def successors(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """The position of each row's successor, or its own where it has none; and the mask of those that have one."""
        distance = self.take("successor", positions)
        return (positions + distance) % self.capacity, distance > 0

    def predecessors(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """The position of the row before each, which means nothing outside the mask of those that still have one."""
        distance, age = self.take("predecessor", positions), (self.written - 1 - positions) % self.capacity
        return (positions - distance) % self.capacity, (distance > 0) & (age + distance < len(self))

    def gather(self, positions: Array, last: Tensor | None = None) -> Rows:
        """With `last`, the `next_` columns come from those positions."""
        first = torch.as_tensor(positions).to(self.device)
        last = first if last is None else last
        return Rows({name: self.take(name, last if name.startswith("next_") else first) for name in self.names})

    def state(self) -> dict[str, Any]:
        return {
            "written": self.written,
            "newest": self.newest.cpu(),
            "columns": {name: without_copy(column[: len(self)]) for name, column in self.columns.items()},
            **(self.frames.state(len(self)) if self.frames else {"frames": []}),
        }

    def restore(self, state: dict[str, Any]) -> None:
        if not state["written"]:
            return
        if not state["frames"]:
            self.frames = None
        self._reserve(max(self.reserved, min(self.capacity, state["written"])))
        self.written, self.newest = state["written"], state["newest"].to(self.device)
        saved = self._packed(Rows(state["columns"]))
        for name, column in self.columns.items():
            if column.numel():
                column[: len(self)] = saved[name]
        if self.frames:
            self.frames.restore(state)

    def _packed(self, rows: Rows) -> Rows:
        """Those of a checkpoint may be so already."""
        if not self.mask_size or "mask" in rows:
            return rows
        masks = {mask: pack_bits(rows[name][:, -self.mask_size :]) for name, mask in MASKS.items()}
        return Rows(rows | masks | {name: rows[name][:, : -self.mask_size] for name in MASKS})

    def _stored(self) -> dict[str, Column]:
        return {name: column for name, column in self.layout.items() if not (self.frames and name in PIXELS)}

    def _reserve(self, rows: int) -> None:
        earlier, self.reserved = self.columns, rows
        # Untouched pages take no memory. The spare row takes the links that `_link` must not write.
        try:
            self.columns = {
                name: torch.empty(rows + 1, *column.shape, dtype=getattr(torch, column.dtype), device=self.device)
                for name, column in self._stored().items()
            }
        except torch.OutOfMemoryError as error:
            raise RunError(f"{rows:,} rows of replay do not fit on {self.device}. Lower buffer_size.") from error
        for name, column in earlier.items():
            self.columns[name][: len(self)] = column[: len(self)]
        if self.frames:
            self.frames.reserve(rows, len(self))

    def _write(self, rows: Rows, at: int) -> None:
        for name, column in self.columns.items():
            if column.numel():
                column[at : at + rows.count] = 0 if name in LINKS else rows[name]
        if self.linked:
            self._link(rows.env.to(self.device), rows.end.to(self.device))
        self.written += rows.count
        if self.frames:
            self.frames.add(rows, at, overwrites=self.written > self.capacity)

    def _link(self, env: Tensor, end: Tensor) -> None:
        """Masks would make a GPU wait, so what is not to be written goes to a spare place."""
        env, order = sort_by_env(env)
        number, envs = self.written + order, len(self.newest)
        offered = number.masked_fill(end[order], -1)
        is_first = env != env.roll(1)
        is_first[:1] = True
        previous = torch.where(is_first, self.newest[env], offered.roll(1))
        is_held = previous >= max(0, self.written + len(env) - self.capacity)
        self.columns["successor"][torch.where(is_held, previous % self.capacity, self.reserved)] = (
            number - previous
        ).int()
        if "predecessor" in self.columns:
            self.columns["predecessor"][number % self.capacity] = ((number - previous) * is_held).int()
        newest = torch.cat([self.newest, self.newest[:1]])
        newest[torch.where(is_first.roll(-1), env, envs)] = offered
        self.newest = newest[:envs]


def pack_bits(values: Tensor) -> Tensor:
    """Rows of zeros and ones, eight to a byte. NumPy's functions for this would have to read from a GPU."""
    bits = pad(values.byte(), (0, -values.shape[1] % 8)).unflatten(1, (-1, 8))
    return (bits << _places(values)).sum(dim=-1, dtype=torch.uint8)


def unpack_bits(packed: Tensor) -> Tensor:
    """With the zeros that filled the last byte."""
    return (packed[..., None] >> _places(packed) & 1).flatten(1)


def _places(like: Tensor) -> Tensor:
    return torch.arange(8, dtype=torch.uint8, device=like.device)
