"""What training saw of each observed column: the range of an amount, and the values of a discrete part."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Dict, MultiBinary
from torch import Tensor

from lightning_rl.compiler.reachable import HiddenFromTracer
from lightning_rl.spaces.kinds import NUMBER, Masked, Slot, own_space
from lightning_rl.spaces.observations import Leaf, Observations
from lightning_rl.utils.arrays import to_host

TAILS = 0.01  # of the rows, over all columns and both ends, so that one faulty reading does not stretch a range
MARGIN = 0.05  # of a range's width, at each end
ROUNDING = 1e-6  # of a constant's size
GENERATIONS, GENERATION_ROWS = 8, 128  # the rows are for each column, since more columns need thinner tails
DEPTH = int(TAILS * GENERATIONS * GENERATION_ROWS / 2) + 1  # the extremes to keep, so that the tails can be cut


class Columns:
    """Those of a packed vector that are judged: all that the policy reads, but for its mask."""

    def __init__(self, observations: Observations) -> None:
        self.observations = observations
        parts = observations.vector_columns[: -1 if isinstance(observations.space, Masked) else None]
        leaves = ((observations.leaves[index], np.arange(span.start, span.stop)) for index, span in parts)
        self.parts = [(leaf, at) for leaf, at in leaves if not (leaf.path and leaf.path[0] in observations.privileged)]
        self.flags, self.choices = (
            np.concatenate([np.zeros(0, int), *(at for leaf, at in self.parts if is_kind(leaf))])
            for is_kind in (lambda leaf: isinstance(leaf.space, MultiBinary), lambda leaf: leaf.choices)
        )
        self.amounts = np.concatenate([np.zeros(0, int), *(at for leaf, at in self.parts if not is_discrete(leaf))])

    @property
    def window(self) -> int:
        """The rows that ranges are taken from."""
        return GENERATIONS * GENERATION_ROWS * len(self.amounts)

    def name(self, column: int) -> str:
        """A log's name for it, or else its key and its place."""
        observations, space = self.observations, own_space(self.observations.space)
        leaf, at = next((leaf, at) for leaf, at in self.parts if at[0] <= column <= at[-1])
        is_wrapped = not isinstance(space.own if isinstance(space, Slot) else space, Dict)
        is_wrapped &= isinstance(observations.space, Dict) and leaf.path != (NUMBER,)
        path, place = leaf.path[is_wrapped:], column - at[0]
        if not path and len(observations.names) == leaf.size:
            return observations.names[place]
        keys = ".".join(map(str, path if path and isinstance(path[0], str) else ("obs", *path)))
        return keys + (str(list(map(int, np.unravel_index(place, leaf.shape)))) if leaf.size > 1 else "")


def is_discrete(leaf: Leaf) -> bool:
    return bool(leaf.choices) or isinstance(leaf.space, MultiBinary)


class Seen(HiddenFromTracer):
    """Numbers are in the env's units. A row of extremes holds each amount's negative, and then the amounts.

    Steps are sampled ever more sparsely, so that the `window` latest samples span the last two thirds of a run, and
    early exploration drops out. Which steps count depends on their numbers alone, and not on how they are grouped.

    Attributes:
        steps: Those of this run.
        recent: For each generation of samples, its `DEPTH` outermost values.
        kept: The extremes of logs and of earlier runs, which stay.
        taken: Each column of a discrete part with each value that it ever had.
    """

    def __init__(self, steps: int = 0, recent: Iterable[Any] = (), kept: Any = None, taken: Iterable[Any] = ()) -> None:
        self.steps, self.recent = steps, [np.array(each) for each in recent]
        self.kept = None if kept is None else np.array(kept)
        self.taken: set[tuple[int, int]] = {(column, value) for column, value in taken}

    def state(self) -> dict[str, Any]:
        return {
            "steps": self.steps,
            "recent": [each.tolist() for each in self.recent],
            "kept": None if self.kept is None else self.kept.tolist(),
            "taken": sorted(map(list, self.taken)),
        }

    @property
    def is_empty(self) -> bool:
        return not (self.recent or self.taken) and self.kept is None

    def for_new_run(self, columns: Columns) -> "Seen":
        return Seen(kept=self._extremes(columns), taken=self.taken)

    def add_steps(self, vectors: Tensor, columns: Columns) -> None:
        """It reads from their device."""
        self._take(vectors, columns)
        first, window = self.steps, columns.window
        self.steps += len(vectors)
        if not window:
            return
        numbers = np.arange(_samples_among(first, window), _samples_among(self.steps, window))
        steps = np.where(numbers < window, numbers, window * np.exp(numbers / window - 1)).astype(int)
        rows = to_host(vectors[torch.from_numpy((steps - first).clip(0, len(vectors) - 1))])
        starts = np.flatnonzero(numbers % (window // GENERATIONS) == 0)
        for is_new, part in enumerate(np.split(rows, starts)):
            if is_new:
                self.recent = [*self.recent[1 - GENERATIONS :], _no_extremes(columns)]
            if len(part):
                _merge(self.recent[-1], part, columns)

    def add_log(self, blocks: Iterable[Tensor], rows: int, columns: Columns) -> None:
        """All parts of a log count alike."""
        # Not a usual seed, which may be the one that drew a simulated log's own numbers.
        random, outermost, sampled = np.random.default_rng([rows, 1]), _no_extremes(columns), 0
        for vectors in blocks:
            self._take(vectors, columns)
            if len(part := vectors.numpy()[random.random(len(vectors)) < columns.window / rows]):
                _merge(outermost, part, columns)
                sampled += len(part)
        if sampled:
            self.kept = self._with_kept(_without_tails(outermost, sampled))

    def bounds(self, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest familiar value of each of the `amounts`."""
        extremes = self._extremes(columns)
        negative, high = np.split(np.zeros(0) if extremes is None else extremes, 2)
        margin = np.where(high > -negative, MARGIN * (high + negative), ROUNDING * abs(high))
        return -negative - margin, high + margin

    def unfamiliar(self, vectors: np.ndarray, columns: Columns) -> np.ndarray:
        """A truth value for each number of these packed vectors."""
        found, amounts = np.zeros(vectors.shape, bool), columns.amounts
        values, (low, high) = vectors[:, amounts] + columns.observations.origin[amounts], self.bounds(columns)
        found[:, amounts] = (values < low) | (values > high)
        for column in (*columns.flags.tolist(), *columns.choices.tolist()):
            found[:, column] = [(column, round(value)) not in self.taken for value in vectors[:, column].tolist()]
        return found

    def _take(self, vectors: Tensor, columns: Columns) -> None:
        if len(flags := columns.flags):
            ends = to_host(torch.stack(vectors[:, torch.from_numpy(flags)].aminmax(dim=0))).astype(int)
            self.taken.update(*(zip(flags.tolist(), each, strict=True) for each in ends.tolist()))
        if len(choices := columns.choices):
            chosen = to_host(vectors[:, torch.from_numpy(choices)]).round().astype(int)
            for column, values in zip(choices.tolist(), chosen.T, strict=True):
                self.taken.update((column, value) for value in set(values.tolist()))

    def _extremes(self, columns: Columns) -> np.ndarray | None:
        if not self.recent:
            return self.kept
        size = columns.window // GENERATIONS
        newest = (_samples_among(self.steps, columns.window) - 1) % size + 1
        return self._with_kept(_without_tails(np.concatenate(self.recent), (len(self.recent) - 1) * size + newest))

    def _with_kept(self, extremes: np.ndarray) -> np.ndarray:
        return extremes if self.kept is None else np.maximum(extremes, self.kept)


def _samples_among(steps: int, window: int) -> int:
    return steps if steps <= window else math.ceil(window * (1 + math.log(steps / window)))


def _no_extremes(columns: Columns) -> np.ndarray:
    return np.full((DEPTH, 2 * len(columns.amounts)), -np.inf)


def _merge(outermost: np.ndarray, vectors: np.ndarray, columns: Columns) -> None:
    """In place. Each column of `outermost` ascends, and few of them change once it has met some rows."""
    amounts, origin = columns.amounts, columns.observations.origin
    reach = np.concatenate([-(vectors.min(axis=0) + origin)[amounts], (vectors.max(axis=0) + origin)[amounts]])
    changing = np.flatnonzero(reach > outermost[0])
    read, sign = amounts[changing % len(amounts)], np.where(changing < len(amounts), -1, 1)
    values = np.concatenate([outermost[:, changing], sign * (vectors[:, read] + origin[read])])
    outermost[:, changing] = np.sort(values, axis=0)[-DEPTH:]


def _without_tails(outermost: np.ndarray, rows: int) -> np.ndarray:
    cut = min(int(TAILS * rows / outermost.shape[1]), DEPTH - 1)
    extremes: np.ndarray = np.sort(outermost, axis=0)[-1 - cut]
    return extremes
