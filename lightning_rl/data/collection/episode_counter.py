"""Checking collected rows and entering their episodes in the run's progress, once a cycle."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lightning_rl.data.batches import Rows, places_of
from lightning_rl.data.columns import FromInfo
from lightning_rl.envs.batched.base import INFO
from lightning_rl.envs.checking import ObservationCheck
from lightning_rl.envs.failures import EnvFailure
from lightning_rl.runs.progress import Progress
from lightning_rl.runs.ranks import Ranks
from lightning_rl.utils.arrays import Array, quickest, to_host
from lightning_rl.utils.errors import RunError

CHECKED = ("vector", "action", "reward", "next_vector")
StepOf = Callable[[int], Any]


def check_rows(rows: Rows, check: ObservationCheck, infos: Mapping[str, FromInfo], step_of: StepOf) -> None:
    """Stop the run at the first row that cannot be learned from. `step_of` gives a row's step, for the message."""
    _require_finite(rows, check.env_name, step_of)
    faults = filter(None, (check.wrong_choice(quickest(rows[name])) for name in ("next_vector", "vector")))
    for row, failure in sorted(faults, key=lambda fault: fault[0]):
        raise RunError(failure.describe(check.env_name, f"at step {step_of(row)}"))
    for name, source in infos.items():
        for row in places_of(~rows[name].isfinite())[:1].tolist():
            raise RunError(f"The env {check.env_name} gave no finite info[{source.key!r}] at step {step_of(row)}.")
    for name in ("vector", "next_vector"):
        check.warn_of_bounds(quickest(rows[name]))


def are_usable(check: ObservationCheck, *waiting: Mapping[str, Array]) -> bool:
    """For columns that `check_rows` has yet to see."""
    columns = [(name, to_host(rows[name])) for rows in waiting for name in CHECKED if name in rows]
    return all(
        np.isfinite(values).all() and not ("vector" in name and check.wrong_choice(values)) for name, values in columns
    )


def _require_finite(rows: Rows, env_name: str, step_of: StepOf) -> None:
    with np.errstate(all="ignore"):
        if math.isfinite(sum(quickest(rows[name]).sum() for name in CHECKED)):
            return
    faults = [
        ~np.isfinite(to_host(rows[name]).reshape(rows.count, rows[name][0].numel())).all(axis=1) for name in CHECKED
    ]
    for row, column in np.argwhere(np.stack(faults, axis=1))[:1].tolist():  # none, if only the sum overflowed
        env = f"The env {env_name} returned"
        source = (f"{env} an observation", "The policy chose an action", f"{env} a reward", f"{env} an observation")
        raise RunError(f"{source[column]} that is NaN or infinite at step {step_of(row)}.")


@dataclass
class EpisodeCounter:
    """This is all that collection reads back from a GPU. Each step of an env has a row for each of its `slots`."""

    check: ObservationCheck
    progress: Progress
    ranks: Ranks
    envs: int
    slots: int
    infos: Mapping[str, FromInfo]

    def __post_init__(self) -> None:
        self.unsettled: list[Rows] = []
        self._settled_steps = self.progress.steps
        self.progress.episodes.come_from(self.envs * self.ranks.count)

    def add(self, rows: Rows) -> None:
        self.unsettled.append(rows)
        self.progress.steps += rows.count // self.slots * self.ranks.count

    def finish_cycle(self) -> None:
        rows = self._unsettled_rows()
        check_rows(rows, self.check, self.infos, self._step_of)
        self._enter_episodes(rows)
        self.unsettled, self._settled_steps = [], self.progress.steps

    def failure(self, failure: EnvFailure, partial: Rows | None = None, done: int = 0) -> RunError:
        """For an env that failed after `done` rows of `partial`. Often the cause is a NaN that came earlier."""
        before = sum(rows.count for rows in self.unsettled)
        if partial is not None:
            self.unsettled.append(partial)
            _require_finite(self._unsettled_rows(), self.check.env_name, self._step_of)
        step = self.progress.steps if partial is None else self._step_of(before + done + failure.env * self.slots)
        return RunError(failure.describe(self.check.env_name, f"at step {step}"))

    def _unsettled_rows(self) -> Rows:
        if len(self.unsettled) == 1:
            return self.unsettled[0]
        read = (*CHECKED, "end", *self.infos.keys() & self.unsettled[-1].keys())  # a failed stretch lacks those
        names = [name for name in self.unsettled[0] if name in read or name.startswith(("episode_", INFO))]
        return Rows.joined([rows.only(names) for rows in self.unsettled])

    def _step_of(self, row: int | np.ndarray) -> int | np.ndarray:
        """Each env step of each rank has a step number of its own, from 1."""
        time, index = divmod(row // self.slots, self.envs)
        return self._settled_steps + (time * self.ranks.count + self.ranks.rank) * self.envs + index + 1

    def _enter_episodes(self, rows: Rows) -> None:
        keys = [name.removeprefix(INFO) for name in rows if name.startswith(INFO)]
        names = ["episode_return", "episode_length", *(INFO + key for key in keys)]
        ends = quickest(places_of(rows.end))
        ends = ends[quickest(rows.episode_length)[ends] > 0]  # not an agent's own end, nor a shortened episode's
        if not len(ends) and self.ranks.count == 1:
            return
        columns = [self._step_of(to_host(ends)), *(to_host(quickest(rows[name])[ends]) for name in names)]
        table = np.concatenate(self.ranks.gather(np.stack(columns, axis=1)))
        table = table[table[:, 0].argsort()]
        self.progress.episodes.add(table[:, :3], dict(zip(keys, table.T[3:], strict=True)))
        self.progress.episode_count = len(self.progress.episodes)
