"""Finished episodes, held as arrays because a batched env can end thousands in one step."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from lightning_rl.runs.metrics import NamedMeans
from lightning_rl.runs.ranks import Ranks

MOST_HELD = 1_000_000
FEWEST_SAVED = 100


class Episode(NamedTuple):
    step: int  # of the run, at the episode's end
    total_reward: float
    length: int
    info: dict[str, float]


class Episodes(Sequence[Episode]):
    """Reads like a list of every `Episode`, but holds only the newest million or so, from number `first` on."""

    def __init__(self) -> None:
        self.first, self.saved_count = 0, FEWEST_SAVED
        self.is_flag: dict[str, bool] = {}  # by `info` key: whether it has only ever been 0 or 1
        self._count, self._means = 0, NamedMeans(Ranks())  # every rank has every episode, so there is nothing to merge
        self._table = np.empty((0, 3))  # step, return, length, then the keys of `is_flag`; NaN where absent

    @classmethod
    def of(cls, episodes: Sequence[Episode], like: "Episodes | None" = None) -> Self:
        """`like` says which `info` keys are known to be flags."""
        made, known = cls(), like.is_flag if like is not None else {}
        made.is_flag = dict(known)
        keys = dict.fromkeys(key for episode in episodes for key in episode.info)
        info = {key: np.array([episode.info.get(key, np.nan) for episode in episodes]) for key in keys}
        made.add(np.array([episode[:3] for episode in episodes]).reshape(-1, 3), info)
        return made

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        numbers = range(self._count)[index]
        if isinstance(numbers, range):
            held = [self[number] for number in numbers if number >= self.first]
            if len(held) < len(numbers):
                warnings.warn(f"The first {self.first:,} episodes are not in memory; see episodes.csv.", stacklevel=2)
            return held
        if numbers < self.first:
            raise IndexError(f"Episode {numbers} is no longer in memory. The run's episodes.csv lists the early ones.")
        step, total, length, *facts = self._table[numbers - self.first].tolist()
        info = {key: value for key, value in zip(self.is_flag, facts, strict=False) if value == value}
        return Episode(int(step), total, int(length), info)

    def __iter__(self) -> Iterator[Episode]:
        return iter(self[:])

    def __reversed__(self) -> Iterator[Episode]:
        return iter(self[::-1])

    def __add__(self, other: Sequence[Episode]) -> list[Episode]:
        return [*self, *other]

    def copy(self) -> list[Episode]:
        return list(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def add(self, rows: np.ndarray, info: Mapping[str, np.ndarray]) -> None:
        """Append [episode, (step, return, length)], and numbers from `info` that are NaN where they were absent."""
        for key, values in info.items():
            if len(given := values[~np.isnan(values)]):
                could_be = self.is_flag.get(key, not key.startswith("mean("))
                self.is_flag[key] = could_be and bool(((given == 0) | (given == 1)).all())
        self._make_room(len(rows))
        added = self._table[self._count - self.first :][: len(rows)]
        added[:, :3] = rows
        for column, key in enumerate(self.is_flag, 3):
            added[:, column] = info.get(key, np.nan)
        self._count += len(rows)

    def since(self, number: int) -> np.ndarray:
        """[episode, (step, return, length)] from this number on, as far as they are held."""
        return self._held(number)[:, :3]

    def running_means(self, window: int, seen: int) -> np.ndarray:
        """At each episode after the first `seen`, the mean return of the `window` that end with it."""
        returns = self.since(seen + 1 - window)[:, 1]
        return np.convolve(returns, np.ones(window), "valid") / window if len(returns) >= window else returns[:0]

    def means(self, prefix: str, since: int = 0) -> dict[str, float]:
        """As TensorBoard tags."""
        table = self._held(since)
        columns = {key: values[~np.isnan(values)] for key, values in self.info_since(since).items()}
        columns |= {"return": table[:, 1], "length": table[:, 2]}
        if len(table):
            self._means.update(
                {f"{prefix}/{name}": (each.sum(), len(each)) for name, each in columns.items() if len(each)}
            )
        return self._means.take()

    def info_since(self, number: int) -> dict[str, np.ndarray]:
        """NaN where absent. A flag or a sum then counts as 0, since envs often report only what happens."""
        return {
            key: np.where(np.isnan(values), 0, values) if is_flag or key.startswith("sum(") else values
            for (key, is_flag), values in zip(self.is_flag.items(), self._held(number).T[3:], strict=False)
        }

    def given_since(self, number: int, key: str) -> np.ndarray:
        """One key's values, as the env gave them. Only a sum of nothing is 0, and not NaN."""
        table, keys = self._held(number), list(self.is_flag)
        values = table[:, 3 + keys.index(key)] if key in keys[: table.shape[1] - 3] else np.full(len(table), np.nan)
        return np.where(np.isnan(values), 0, values) if key.startswith("sum(") else values

    def partly_absent(self, since: int) -> list[str]:
        """The keys, other than flags and sums, that only some of these episodes had."""
        return [key for key, values in self.info_since(since).items() if 0 < np.isnan(values).sum() < len(values)]

    def save_at_least(self, count: int) -> None:
        """Have checkpoints hold this many of the newest, for a running mean that must survive a resume."""
        self.saved_count = max(self.saved_count, count)

    def recall(self, rows: np.ndarray) -> None:
        """Take back the earlier episodes that a checkpoint lacks, from a table of all of them."""
        earlier = rows[max(0, self._count - MOST_HELD) : self.first]
        padded = np.pad(earlier, [(0, 0), (0, self._table.shape[1] - 3)], constant_values=np.nan)
        self._table, self.first = np.concatenate([padded, self._table]), self.first - len(earlier)

    def state(self) -> dict[str, Any]:
        newest = torch.tensor(self.since(self._count - self.saved_count))
        return {"count": self._count, "newest": newest, "is_flag": dict(self.is_flag)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        made, newest = cls(), state["newest"].numpy().reshape(-1, 3)
        made.first = made._count = state["count"] - len(newest)
        made.is_flag = dict(state["is_flag"])
        made.add(newest, {})
        return made

    def _held(self, since: int) -> np.ndarray:
        return self._table[max(0, since - self.first) : self._count - self.first]

    def _make_room(self, more: int) -> None:
        width = 3 + len(self.is_flag)
        if self._count - self.first + more <= len(self._table) and width == self._table.shape[1]:
            return
        kept = self._held(self._count - max(MOST_HELD, self.saved_count))
        self._table = np.full((2 * len(kept) + more, width), np.nan)
        self._table[: len(kept), : kept.shape[1]] = kept
        self.first = self._count - len(kept)
