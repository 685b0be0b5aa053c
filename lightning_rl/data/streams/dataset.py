"""Minibatches from logged data."""

import copy
from collections.abc import Collection, Iterator

import numpy as np
import torch
from torch import Tensor

from lightning_rl.data.batches import TRANSITION_COLUMNS, Round, Rows
from lightning_rl.data.collection.recorders import RunningReturn
from lightning_rl.data.datasets import Dataset
from lightning_rl.data.datasets.blocks import blocks, index_type, true_rows
from lightning_rl.data.datasets.nested import packed
from lightning_rl.data.replay.pipeline import Pipeline
from lightning_rl.data.replay.return_weights import Episodes
from lightning_rl.data.streams.base import Stream
from lightning_rl.spaces.actions import Actions
from lightning_rl.spaces.observations import Observations
from lightning_rl.utils.arrays import Array, to_host
from lightning_rl.utils.errors import InputError

CYCLE_UPDATES = 100
NEXT_ACTION_COLUMNS = ("next_action", "has_next_action")  # an episode's last row has none, and repeats its own


class LoggedRows:
    """Some transitions of a dataset, which stays in its own arrays and is converted as it is read."""

    device = torch.device("cpu")

    def __init__(
        self, dataset: Dataset, chosen: np.ndarray | range, observations: Observations, actions: Actions, gamma: float
    ) -> None:
        self.dataset, self._chosen = dataset, chosen
        self.observations, self.actions, self.gamma = observations, actions, gamma
        self.with_next_action = False

    def __len__(self) -> int:
        return len(self._chosen)

    @property
    def chosen(self) -> np.ndarray:
        """The dataset's transitions that these are. A range takes no memory until it is asked for."""
        chosen = self._chosen
        if isinstance(chosen, range):
            return np.arange(chosen.start, chosen.stop, dtype=index_type(chosen.stop + 1))
        return chosen

    def _index(self, positions: np.ndarray) -> np.ndarray:
        return positions + self._chosen.start if isinstance(self._chosen, range) else self._chosen[positions]

    def gather(self, positions: Array, last: Tensor | None = None) -> Rows:
        """With `last`, the next observations come from those positions."""
        dataset, index = self.dataset, self._index(to_host(positions))
        last_index = index if last is None else self._index(last.numpy())
        vector, pixels = self._packed(dataset.observations, dataset.rows[index])
        next_vector, next_pixels = self._packed(dataset.successors, dataset.successor_rows_of(last_index))
        action = self.actions.from_env(torch.from_numpy(dataset.actions[index]))
        reward, going = torch.from_numpy(dataset.rewards[index]), torch.from_numpy(~dataset.terminals[index])
        columns = vector, pixels, action, reward, self.gamma * going, next_vector, next_pixels
        rows = Rows(zip(TRANSITION_COLUMNS, columns, strict=True))
        if self.with_next_action:
            follows = ~dataset.ends[index]
            rows["next_action"] = self.actions.from_env(torch.from_numpy(dataset.actions[index + follows]))
            rows["has_next_action"] = torch.from_numpy(follows)
        return rows

    def take(self, name: str, positions: Tensor) -> Tensor:
        """The column `reward` or `discount`."""
        index = self._index(positions.numpy())
        if name == "reward":
            return torch.from_numpy(self.dataset.rewards[index])
        return self.gamma * torch.from_numpy(~self.dataset.terminals[index])

    def successors(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """Only for rows that make whole episodes."""
        going = torch.from_numpy(~self.dataset.ends[self._index(positions.numpy())])
        return positions + going, going

    def payments(self) -> Rows:
        """The dataset's `reward`, `discount` and `running_return`, as an online run records them."""
        dataset = self.dataset
        rows = Rows(reward=torch.tensor(dataset.rewards), discount=self.gamma * torch.tensor(~dataset.terminals))
        steps = Rows(reward=rows.reward[:, None], end=torch.tensor(dataset.ends)[:, None])
        return Rows(rows, running_return=RunningReturn(1, self.gamma).record(steps)["running_return"][:, 0])

    def offer(self, columns: Collection[str]) -> None:
        """Gather these further columns too, as far as a log has them."""
        self.with_next_action = any(name in columns for name in NEXT_ACTION_COLUMNS)

    def episodes(self) -> Episodes:
        dataset, last = self.dataset, np.flatnonzero(self.dataset.ends)
        chosen = self.chosen
        rows = np.diff(chosen.searchsorted(last.astype(chosen.dtype), side="right"), prepend=0)
        columns = rows, dataset.episode_returns(), dataset.episode_lengths(), dataset.terminals[last]
        return Episodes(*(column[rows > 0] for column in columns))

    def mean_square_reward(self) -> float:
        parts = (self.dataset.rewards[self._index(np.arange(part.start, part.stop))] for part in blocks(len(self)))
        return sum(float(np.square(part, dtype=np.float64).sum()) for part in parts) / max(len(self), 1)

    def blocks(self, size: int = 4096) -> Iterator[Rows]:
        """Every row once, in order."""
        return (self.gather(np.arange(first, min(first + size, len(self)))) for first in range(0, len(self), size))

    def without_terminals(self) -> "LoggedRows":
        """For models of the dynamics: a terminal row has no true successor."""
        fewer = copy.copy(self)
        going = np.zeros(len(self.dataset), dtype=bool)
        going[self.chosen] = True
        going[self.dataset.terminals] = False
        fewer._chosen = true_rows(going)
        return fewer

    def _packed(self, values: np.ndarray, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        vector, pixels = packed(values.take(rows, axis=0), self.observations)
        return torch.from_numpy(self.observations.centred(vector)), torch.from_numpy(pixels)


class DatasetStream(Stream):
    """Each cycle is one round of minibatches, and each minibatch is one step of the budget.

    `pretraining` (rows, updates, batch size) comes first, and does not count against the budget.
    """

    round_steps = CYCLE_UPDATES

    def __init__(
        self,
        rows: LoggedRows,
        held_out: LoggedRows,
        batch_size: int,
        pipeline: Pipeline,
        pretraining: tuple[LoggedRows, int, int] | None = None,
    ) -> None:
        self.rows, self.held_out, self.batch_size, self.pretraining = rows, held_out, batch_size, pretraining
        self.pipeline = pipeline
        if not len(rows) or (pretraining and not len(pretraining[0])):
            raise InputError("The dataset leaves no transitions to learn from.")
        self.fingerprint, self.logged = rows.dataset.fingerprint(), rows

    def next_round(self) -> Round:
        progress = self.context.progress
        if self.pretraining and not progress.steps:
            rows, total, batch_size = self.pretraining
            updates = min(CYCLE_UPDATES, total - progress.pretraining_updates)
            # Empty cycles fill the epoch, so that evaluations later fall on multiples of `eval_every`.
            if updates or progress.cycles % len(self):
                progress.pretraining_updates += updates
                return self.drawn(self.pipeline, rows, updates, batch_size)
        updates = min(CYCLE_UPDATES, max(1, progress.budget - progress.steps))
        progress.steps += updates
        return self.drawn(self.pipeline, self.rows, updates, self.batch_size)

    def trial_rounds(self) -> Iterator[Round]:
        if self.pretraining:
            progress = self.context.progress
            progress.updates = progress.pretraining_updates = self.pretraining[1]
            progress.steps += CYCLE_UPDATES
            yield self.drawn(self.pipeline, self.rows, CYCLE_UPDATES, self.batch_size)

    def planned_updates(self, budget: int) -> int:
        return budget + (self.pretraining[1] if self.pretraining else 0)
