"""Image storage that keeps each frame once, however many stacks and transitions it appears in."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_rl.data.batches import Rows
from lightning_rl.networks.encoders import ImageShape
from lightning_rl.utils.arrays import to_host, without_copy

CHUNK_BYTES = 2**22
# A plane that never changes is stored anew after this many steps, or its chunk and all later ones could never be freed.
LONGEST_REUSE = 100


class FrameStore:
    """Holds planes (one channel of one frame) under rising numbers, in chunks that are freed from the oldest."""

    def __init__(self, plane_size: int) -> None:
        self.plane_size = plane_size
        self.chunk_length = max(1, CHUNK_BYTES // plane_size)
        self.chunks: dict[int, np.ndarray] = {}
        self.count = 0
        self._recent: dict[int, dict[bytes, tuple[int, int]]] = {}  # by env and content: the number and the age

    def add(self, planes: np.ndarray, env: int) -> list[int]:
        """Number one transition's planes. Those that this env's previous transition had are not stored again.

        Comparing contents works for any stacking wrapper, and across resets.
        """
        previous, current = self._recent.get(env, {}), {}
        numbers = []
        for plane in planes:
            content = plane.tobytes()
            if content not in current:
                number, age = previous.get(content, (0, LONGEST_REUSE))
                current[content] = (number, age + 1) if age < LONGEST_REUSE else (self._store(plane), 0)
            numbers.append(current[content][0])
        self._recent[env] = current
        return numbers

    def gather(self, numbers: np.ndarray) -> np.ndarray:
        """[rows, planes] numbers to [rows, planes · plane size] pixels."""
        chunks, positions = np.divmod(numbers.ravel(), self.chunk_length)
        planes = [self.chunks[chunk][at] for chunk, at in zip(chunks.tolist(), positions.tolist(), strict=True)]
        return np.concatenate(planes).reshape(len(numbers), -1)

    def keep_from(self, numbers: Iterable[int]) -> None:
        """Free the chunks before the oldest of these planes."""
        oldest = min([*numbers, *(number for recent in self._recent.values() for number, _ in recent.values())])
        self.chunks = {index: chunk for index, chunk in self.chunks.items() if index >= oldest // self.chunk_length}

    def state(self) -> dict[str, Any]:
        filled = {index: chunk[: self.count - index * self.chunk_length] for index, chunk in self.chunks.items()}
        return {
            "count": self.count,
            "chunk_length": self.chunk_length,
            "chunks": {i: without_copy(c) for i, c in filled.items()},
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.count, self.chunk_length = state["count"], state["chunk_length"]
        self.chunks = {index: chunk.numpy() for index, chunk in state["chunks"].items()}
        index, filled = divmod(self.count, self.chunk_length)
        if filled:
            self.chunks[index] = np.pad(self.chunks[index], [(0, self.chunk_length - filled), (0, 0)])

    def _store(self, plane: np.ndarray) -> int:
        index, position = divmod(self.count, self.chunk_length)
        if position == 0:
            self.chunks[index] = np.empty((self.chunk_length, self.plane_size), np.uint8)
        self.chunks[index][position] = plane
        self.count += 1
        return self.count - 1


class Frames:
    """The columns `pixels` and `next_pixels` of a buffer: a store for each image, and each row's plane numbers."""

    def __init__(self, images: Sequence[ImageShape]) -> None:
        self.images = images
        self.stores = [FrameStore(height * width) for _, height, width in images]
        self.numbers = [np.empty((0, 2 * channels), np.int64) for channels, _, _ in images]
        # Each step is taken to bring one new grey or colour frame for each image.
        self.bytes_per_row = sum(
            (3 if channels % 3 == 0 else 1) * height * width + 16 * channels for channels, height, width in images
        )

    def reserve(self, rows: int, filled: int) -> None:
        earlier, self.numbers = self.numbers, [np.empty((rows, each.shape[1]), np.int64) for each in self.numbers]
        for numbers, old in zip(self.numbers, earlier, strict=True):
            numbers[:filled] = old[:filled]

    def add(self, rows: Rows, at: int, *, overwrites: bool) -> None:
        offset, pixels, next_pixels, envs = 0, to_host(rows.pixels), to_host(rows.next_pixels), rows.env.tolist()
        for shape, store, numbers in zip(self.images, self.stores, self.numbers, strict=True):
            part = slice(offset, offset := offset + math.prod(shape))
            chunks_before = len(store.chunks)
            for row, pair in enumerate(zip(pixels[:, part], next_pixels[:, part], strict=True)):
                numbers[at + row] = store.add(np.concatenate(pair).reshape(2 * shape[0], -1), envs[row])
            if len(store.chunks) > chunks_before and overwrites:
                store.keep_from([int(numbers.min())])

    def gather(self, positions: np.ndarray, *, successors: bool) -> Tensor:
        parts = [
            store.gather(np.split(numbers[positions], 2, axis=1)[successors])
            for store, numbers in zip(self.stores, self.numbers, strict=True)
        ]
        return torch.from_numpy(np.concatenate(parts, axis=1) if len(parts) > 1 else parts[0])

    def state(self, filled: int) -> dict[str, Any]:
        return {
            "frames": [store.state() for store in self.stores],
            "frame_numbers": [without_copy(numbers[:filled]) for numbers in self.numbers],
        }

    def restore(self, state: dict[str, Any]) -> None:
        for store, numbers, frames, saved in zip(
            self.stores, self.numbers, state["frames"], state["frame_numbers"], strict=True
        ):
            store.restore(frames)
            numbers[: len(saved)] = saved.numpy()
