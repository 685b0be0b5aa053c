"""The replay buffer: a ring of raw transitions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_rl.data.batches import Rows, without_copy
from lightning_rl.data.replay.frames import FrameStore
from lightning_rl.envs.spaces.actions import Actions
from lightning_rl.envs.spaces.observations import Observations


class ReplayBuffer:
    """Rows of several envs are interleaved, so a row's successor lies `stride` rows on.

    With `n_step` above 1, a sampled row sums up to that many rewards, and its discount is their product.
    """

    def __init__(
        self, capacity: int, observations: Observations, actions: Actions, stride: int = 1, n_step: int = 1
    ) -> None:
        self.capacity, self.stride, self.n_step = capacity, stride, n_step
        self.images = observations.images
        vector = ((observations.vector_size,), torch.float32)
        layout = {"vector": vector, "next_vector": vector, "action": (actions.shape, actions.dtype)}
        layout |= {"reward": ((), torch.float32), "discount": ((), torch.float32), "end": ((), torch.bool)}
        # Untouched pages take no memory, so a large buffer costs only what it holds.
        self.columns = {name: torch.empty(capacity, *shape, dtype=dtype) for name, (shape, dtype) in layout.items()}
        self.frames = [FrameStore(height * width) for _, height, width in self.images]
        self.frame_numbers = [np.empty((capacity, 2 * channels), np.int64) for channels, _, _ in self.images]
        self.device = torch.device("cpu")
        self.written = 0

    @staticmethod
    def bytes_needed(capacity: int, filled: int, observations: Observations, actions: Actions) -> int:
        """Frames are allocated as they come. Each step is taken to bring one new grey or colour frame per image."""
        planes = sum(
            (3 if channels % 3 == 0 else 1) * height * width for channels, height, width in observations.images
        )
        numbers = 16 * sum(channels for channels, _, _ in observations.images)
        return (
            capacity * (8 * observations.vector_size + 8 * actions.size + 9 + numbers) + min(capacity, filled) * planes
        )

    def __len__(self) -> int:
        return min(self.written, self.capacity)

    def to(self, device: torch.device) -> None:
        """Move all but the frames, which stay on the host."""
        self.columns = {name: column.to(device) for name, column in self.columns.items()}
        self.device = device

    def add(self, rows: Rows, end: Tensor) -> None:
        """Write rows in time order over the oldest."""
        new = rows._asdict() | {"end": end}
        done = 0
        while done < len(end):
            at = self.written % self.capacity
            count = min(len(end) - done, self.capacity - at)
            for name, column in self.columns.items():
                column[at : at + count] = new[name][done : done + count]
            self.written += count
            if self.images:
                self._add_frames(
                    rows.pixels[done : done + count].numpy(), rows.next_pixels[done : done + count].numpy(), at
                )
            done += count

    def cut(self) -> None:
        """Mark that the newest rows have no successors, because their episodes were given up."""
        for age in range(min(self.stride, len(self))):
            self.columns["end"][(self.written - 1 - age) % self.capacity] = True

    def gather(self, positions: np.ndarray) -> Rows:
        first = last = torch.from_numpy(positions).to(self.device)

        def take(name: str, index: Tensor) -> Tensor:
            return self.columns[name].index_select(0, index)

        reward, discount = take("reward", first), take("discount", first)
        going = torch.ones_like(first, dtype=torch.bool)
        for _ in range(self.n_step - 1):
            going &= ~take("end", last) & ((self.written - 1 - last) % self.capacity >= self.stride)
            last = torch.where(going, (last + self.stride) % self.capacity, last)
            reward = reward + going * discount * take("reward", last)
            discount = torch.where(going, discount * take("discount", last), discount)
        pixels, next_pixels = self._pixels(first, side=0), self._pixels(last, side=1)
        return Rows(
            take("vector", first),
            pixels,
            take("action", first),
            reward,
            discount,
            take("next_vector", last),
            next_pixels,
        )

    def state(self) -> dict[str, Any]:
        return {
            "written": self.written,
            "columns": {name: without_copy(column[: len(self)]) for name, column in self.columns.items()},
            "frames": [frames.state() for frames in self.frames],
            "frame_numbers": [without_copy(numbers[: len(self)]) for numbers in self.frame_numbers],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.written = state["written"]
        for name, column in self.columns.items():
            column[: len(self)] = state["columns"][name]
        for index, frames in enumerate(self.frames):
            frames.restore(state["frames"][index])
            self.frame_numbers[index][: len(self)] = state["frame_numbers"][index].numpy()

    def _add_frames(self, pixels: np.ndarray, next_pixels: np.ndarray, at: int) -> None:
        offset, first_row = 0, self.written - len(pixels)
        for shape, frames, numbers in zip(self.images, self.frames, self.frame_numbers, strict=True):
            part = slice(offset, offset := offset + math.prod(shape))
            chunks_before = len(frames.chunks)
            for row, pair in enumerate(zip(pixels[:, part], next_pixels[:, part], strict=True)):
                planes = np.concatenate(pair).reshape(2 * shape[0], -1)
                numbers[at + row] = frames.add(planes, env=(first_row + row) % self.stride)
            if len(frames.chunks) > chunks_before and self.written > self.capacity:
                frames.keep_from([int(numbers.min())])

    def _pixels(self, index: Tensor, side: int) -> Tensor:
        if not self.images:
            return torch.empty(len(index), 0, dtype=torch.uint8, device=self.device)
        positions = index.cpu().numpy()
        parts: Sequence[np.ndarray] = [
            frames.gather(np.split(numbers[positions], 2, axis=1)[side])
            for frames, numbers in zip(self.frames, self.frame_numbers, strict=True)
        ]
        return torch.from_numpy(np.concatenate(parts, axis=1) if len(parts) > 1 else parts[0])
