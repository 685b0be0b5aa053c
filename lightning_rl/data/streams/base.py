"""What every stream shares. Each item is one cycle, and all state lives in attributes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import IterableDataset

from lightning_rl.acting.policy import Policy
from lightning_rl.data.batches import Cycle, Round, Rows
from lightning_rl.data.replay.pipeline import DeviceDraws, Pipeline, Source
from lightning_rl.runs.progress import Progress
from lightning_rl.runs.ranks import Ranks
from lightning_rl.utils.errors import InputError

BLOCK_BYTES = 2**23


@dataclass
class Context:
    """What a stream is given when training starts."""

    policy: Policy
    progress: Progress
    ranks: Ranks
    random: np.random.Generator
    storage: torch.device
    untrained: bool  # whether the run began with new networks
    row_bytes: int  # of one row, once it is ready for an update
    compiled: Any = None  # the agent, if its updates are


class Stream(IterableDataset[Cycle]):
    round_steps: int  # by which one rank's round advances the run
    fingerprint: str | None = None  # of the dataset that it learns from, or mixes in
    logged: Any = None  # the `LoggedRows` of that dataset that updates draw from
    cycle_rounds = 1
    epoch_rounds = 1
    is_trial = False  # as for `fast_dev_run`, whose one cycle must reach every kind of update

    def __len__(self) -> int:
        return math.ceil(self.epoch_rounds / self.cycle_rounds)

    def __iter__(self) -> Iterator[Cycle]:
        return (self.next_cycle() for _ in range(len(self)))

    @property
    def needs_host(self) -> bool:
        """Once it is open. If not, its rounds stay on a device, and only `finish_cycle` reads from there."""
        return True

    def next_round(self) -> Round:
        raise NotImplementedError

    def planned_updates(self, budget: int) -> int:
        raise NotImplementedError

    def begin_cycle(self) -> None:
        """Callbacks have run since the last round."""

    def trial_rounds(self) -> Iterator[Round]:
        """Those that a trial needs after its first."""
        return iter(())

    def finish_cycle(self) -> None:
        """Bring the run's progress up to date with the rounds so far."""

    def take_terms(self) -> dict[str, tuple[float, float]]:
        """The total and the count of each value that a simulator has logged since the last call."""
        return {}

    def next_cycle(self) -> Cycle:
        self.begin_cycle()
        done = self._epoch_rounds_done(self.context.progress, self.context.ranks)
        rounds = min(self.cycle_rounds - done % self.cycle_rounds, self.epoch_rounds - done)
        first = self.next_round()
        self.finish_cycle()  # callbacks judge these episodes before the weights that earned them change
        return Cycle(first, self.trial_rounds() if self.is_trial else self._later_rounds(rounds - 1))

    def position(self, progress: Progress, ranks: Ranks) -> int:
        """The cycles of the present epoch that a run has behind it."""
        if not progress.steps:
            return progress.cycles % len(self)
        return self._epoch_rounds_done(progress, ranks) // self.cycle_rounds

    def open(self, context: Context) -> None:
        self.context = context

    def close(self) -> None:
        """Let go of envs. `open` can follow again."""

    def state(self, *, with_buffer: bool) -> dict[str, Any]:
        return {"fingerprint": self.fingerprint}

    def require_same_source(self, state: dict[str, Any]) -> None:
        """Refuse a state that was saved from other data."""
        if (saved := state.get("fingerprint")) != self.fingerprint:
            if saved is None or self.fingerprint is None:
                fault = "A dataset cannot be added to a run or taken from it"
            else:
                fault = "The dataset is not the one that this run learned from"
            raise InputError(
                f"{fault}, so it cannot resume. "
                "To go on from its weights with other data, start a new run with --init_from."
            )

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` returned, before `open`."""
        self.require_same_source(state)

    def drawn(
        self, pipeline: Pipeline, source: Source, updates: int, batch_size: int, fresh: Rows | None = None
    ) -> Round:
        """A round of minibatches, with as many to a block as fit in a few megabytes."""
        fitting = max(1, BLOCK_BYTES // (batch_size * self.context.row_bytes))
        per_block = min(fitting, pipeline.chooser.most_batches or fitting)
        counts = (min(per_block, updates - done) for done in range(0, updates, per_block))
        random = self.context.random if self.needs_host else DeviceDraws(source.device)
        blocks = (pipeline.sample(source, count, batch_size, random) for count in counts)
        return Round(fresh, blocks, updates, batch_size)

    def _epoch_rounds_done(self, progress: Progress, ranks: Ranks) -> int:
        return progress.steps // (self.round_steps * ranks.count) % self.epoch_rounds

    def _later_rounds(self, count: int) -> Iterator[Round]:
        progress = self.context.progress
        for _ in range(count):
            if progress.steps < progress.budget:
                yield self.next_round()
