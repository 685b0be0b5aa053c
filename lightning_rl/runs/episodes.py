"""Finished episodes, held as arrays because a batched env can end thousands in one step."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

MOST_HELD = 1_000_000
FEWEST_SAVED = 100
WINDOW = 50


class Episode(NamedTuple):
    step: int  # of the run, at the episode's end
    total_reward: float
    length: int
    info: dict[str, float]


def env_numbers(steps: np.ndarray, envs: int) -> np.ndarray:
    """Which env ended an episode at each of these steps. The envs of all devices take turns."""
    return (steps.astype(np.int64) % envs).astype(np.min_scalar_type(envs))  # small integers sort fastest


def recent_returns(returns: np.ndarray, env: np.ndarray, envs: int, window: int) -> np.ndarray:
    """The return that `Episodes.recent` gives after each episode of a table. NaN until every env has finished one."""
    order, counts = env.argsort(kind="stable"), np.bincount(env)
    places = np.arange(1, len(env) + 1)
    played = places - np.repeat(counts.cumsum() - counts, counts)  # by the episode's env, so far
    taken, sums = np.minimum(played, math.ceil(window / envs)), np.append(0, returns[order].cumsum())
    own = (sums[places] - sums[places - taken]) / taken
    changes, is_first = np.empty(len(env)), np.empty(len(env), bool)
    changes[order], is_first[order] = own - np.where(played > 1, np.roll(own, 1), 0), played == 1
    return np.where(is_first.cumsum() == envs, changes.cumsum() / envs, np.nan)


class Episodes(Sequence[Episode]):
    """Reads like a list of every `Episode`, but holds only the newest million or so, from number `first` on."""

    def __init__(self) -> None:
        self.first, self.saved_count = 0, FEWEST_SAVED
        self.is_flag: dict[str, bool] = {}  # by `info` key: whether it has only ever been 0 or 1
        self._count = 0  # every rank has every episode
        self._table = np.empty((0, 3))  # step, return, length, then the keys of `is_flag`; NaN where absent
        self.envs = 1  # that play side by side, on all devices together
        self._latest, self._sorted = np.empty((0, 3)), 0  # each env's newest rows, of the first `_sorted` episodes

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

    def recent(self, window: int = WINDOW) -> dict[str, float]:
        """The mean `return`, `length` and `info` of each env's latest episodes, about `window` in all, over the envs.

        Short episodes end first and envs time out together, so the newest of all envs would not be a fair sample.
        It is empty until every env has finished an episode.
        """
        rows = self.recent_rows(window)
        env = env_numbers(rows[:, 0], self.envs)
        counts = np.bincount(env, minlength=self.envs)
        if not counts.all():
            return {}
        means = {}
        for name, values in self._columns(rows).items():
            if (given := ~np.isnan(values)).any():
                totals, shares = (np.bincount(env, each) / counts for each in (np.where(given, values, 0), given))
                means[name] = float(totals.sum() / shares.sum())
        return means

    def recent_info(self, window: int) -> dict[str, np.ndarray]:
        return self._info(self.recent_rows(window))

    def recent_rows(self, window: int) -> np.ndarray:
        if self.envs == 1:
            return self._held(self._count - window)
        self.save_at_least(window)
        is_all = math.ceil(window / self.envs) == math.ceil(self.saved_count / self.envs)
        return self._sort_out() if is_all else self._newest_of_each(self._sort_out(), window)

    def means(self, prefix: str) -> dict[str, float]:
        """Of all the episodes, as TensorBoard tags."""
        columns = {key: values[~np.isnan(values)] for key, values in self._columns(self._held(0)).items()}
        return {f"{prefix}/{name}": float(values.mean()) for name, values in columns.items() if len(values)}

    def info_since(self, number: int) -> dict[str, np.ndarray]:
        """NaN where absent. A flag or a sum then counts as 0, since envs often report only what happens."""
        return self._info(self._held(number))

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
        if count > self.saved_count:
            self.saved_count, self._sorted = count, 0

    def come_from(self, envs: int) -> None:
        if envs != self.envs:
            self.envs, self._sorted = envs, 0

    def recall(self, rows: np.ndarray) -> None:
        """Take back the earlier episodes that a checkpoint lacks, from a table of all of them."""
        earlier = rows[max(0, self._count - MOST_HELD) : self.first]
        padded = np.pad(earlier, [(0, 0), (0, self._table.shape[1] - 3)], constant_values=np.nan)
        self._table, self.first = np.concatenate([padded, self._table]), self.first - len(earlier)

    def state(self) -> dict[str, Any]:
        import torch  # only now, because `report` does without it

        newest = torch.tensor(self.since(self._count - self.saved_count))
        state = {"count": self._count, "newest": newest, "is_flag": dict(self.is_flag)}
        if self.is_flag:
            state["info"] = torch.tensor(self._held(self._count - self.saved_count)[:, 3:])
        if self.envs > 1:
            state["each_env"] = self.envs, self.saved_count, torch.tensor(self._sort_out())
        return state

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        made, newest = cls(), state["newest"].numpy().reshape(-1, 3)
        made.first = made._count = state["count"] - len(newest)
        made.is_flag = dict(state["is_flag"])
        made.add(newest, dict(zip(made.is_flag, state["info"].numpy().T, strict=False)) if "info" in state else {})
        if "each_env" in state:
            made.envs, made.saved_count, latest = state["each_env"]
            made._latest, made._sorted = latest.numpy(), made._count
        return made

    def _columns(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return self._info(rows) | {"return": rows[:, 1], "length": rows[:, 2]}

    def _info(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {
            key: np.where(np.isnan(values), 0, values) if is_flag or key.startswith("sum(") else values
            for (key, is_flag), values in zip(self.is_flag.items(), rows.T[3:], strict=False)
        }

    def _sort_out(self) -> np.ndarray:
        """Bring `_latest` up to date. Only when it is asked for, so that collecting pays nothing."""
        if len(new := self._held(self._sorted)):
            older = self._latest[self._latest[:, 0] < new[0, 0]]
            rows = np.full((len(older) + len(new), new.shape[1]), np.nan)
            rows[: len(older), : older.shape[1]], rows[len(older) :] = older, new
            self._latest, self._sorted = self._newest_of_each(rows, self.saved_count), self._count
        return self._latest

    def _newest_of_each(self, rows: np.ndarray, window: int) -> np.ndarray:
        env = env_numbers(rows[:, 0], self.envs)
        order = env.argsort(kind="stable")
        from_the_end = np.bincount(env).cumsum()[env[order]] - np.arange(len(rows))
        return rows[np.sort(order[from_the_end <= math.ceil(window / self.envs)])]

    def _held(self, since: int) -> np.ndarray:
        return self._table[max(0, since - self.first) : self._count - self.first]

    def _make_room(self, more: int) -> None:
        width = 3 + len(self.is_flag)
        if self._count - self.first + more <= len(self._table) and width == self._table.shape[1]:
            return
        if self.envs > 1:
            self._sort_out()
        kept = self._held(self._count - max(MOST_HELD, self.saved_count))
        self._table = np.full((2 * len(kept) + more, width), np.nan)
        self._table[: len(kept), : kept.shape[1]] = kept
        self.first = self._count - len(kept)
