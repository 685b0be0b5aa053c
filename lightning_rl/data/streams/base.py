"""The IterableDatasets that feed `training_step`. Each item is one cycle; all state lives in attributes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch.utils.data import IterableDataset

from lightning_rl.data.batches import Cycle, Rows, merge_time
from lightning_rl.data.collection.collector import Actor, Collector
from lightning_rl.data.replay.storage import ReplayBuffer
from lightning_rl.runs.progress import Progress
from lightning_rl.runs.ranks import Ranks

BLOCK_BYTES = 2**23


class Source(Protocol):
    def __len__(self) -> int: ...
    def gather(self, positions: np.ndarray) -> Rows: ...


@dataclass
class Context:
    """What a stream is given when training starts."""

    policy: Actor
    progress: Progress
    ranks: Ranks
    random: np.random.Generator
    storage: torch.device
    untrained: bool  # whether the run began with new networks


class Stream(IterableDataset[Cycle]):
    cycle_steps: int  # by which one rank's cycle advances the run
    epoch_length = 1

    def __len__(self) -> int:
        return self.epoch_length

    def __iter__(self) -> Iterator[Cycle]:
        return (self.next_cycle() for _ in range(len(self)))

    def next_cycle(self) -> Cycle:
        raise NotImplementedError

    def planned_updates(self, budget: int) -> int:
        raise NotImplementedError

    def open(self, context: Context) -> None:
        self.context = context

    def close(self) -> None:
        """Let go of envs. `open` can follow again."""

    def state(self, *, with_buffer: bool) -> dict[str, Any]:
        return {}

    def require_same_source(self, state: dict[str, Any]) -> None:
        """Refuse a state that was saved from other data."""

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` returned, before `open`."""
        self.require_same_source(state)

    def draw(self, source: Source, updates: int, batch_size: int) -> Iterator[Rows]:
        """Uniform minibatches, with as many to a gather as fit in a few megabytes."""
        per_block = max(1, BLOCK_BYTES // (batch_size * self.context.policy.observations.transition_bytes))
        for done in range(0, updates, per_block):
            yield source.gather(
                self.context.random.integers(len(source), size=min(per_block, updates - done) * batch_size)
            )


class RolloutStream(Stream):
    """Each cycle is `length` fresh steps from every env."""

    def __init__(self, collector: Collector, length: int, updates: int) -> None:
        self.collector, self.length, self.updates = collector, length, updates
        self.cycle_steps = length * collector.count

    def next_cycle(self) -> Cycle:
        return Cycle(self.collector.collect(self.length))

    def planned_updates(self, budget: int) -> int:
        return math.ceil(budget / self.cycle_steps) * self.updates

    def open(self, context: Context) -> None:
        super().open(context)
        if not self.collector.open(context.policy, context.progress, context.ranks):
            self.episodes_lost()

    def episodes_lost(self) -> None:
        """Called when a resumed run could not take up its open episodes."""

    def close(self) -> None:
        self.collector.close()

    def state(self, *, with_buffer: bool) -> dict[str, Any]:
        return {"collector": self.collector.state()}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        if "collector" in state:
            self.collector.restore(state["collector"])


class ReplayStream(RolloutStream):
    """Each cycle adds fresh steps to a buffer and, once it holds `warmup_steps`, draws `updates` minibatches."""

    def __init__(
        self,
        collector: Collector,
        length: int,
        updates: int,
        buffer: ReplayBuffer,
        *,
        batch_size: int,
        warmup_steps: int,
    ) -> None:
        super().__init__(collector, length, updates)
        self.buffer, self.batch_size = buffer, batch_size
        self.warmup_steps = warmup_steps

    def next_cycle(self) -> Cycle:
        context = self.context
        context.policy.warming_up = context.untrained and context.progress.steps < self.warmup_steps
        experience = self.collector.collect(self.length)
        updates = self.store(merge_time(experience.rows), experience.end.flatten())
        if not len(self.buffer) or self.buffer.written * context.ranks.count < self.warmup_steps:
            return Cycle(experience)
        return Cycle(experience, self.draw(self.buffer, updates, self.batch_size), self.batch_size)

    def store(self, rows: Rows, end: torch.Tensor) -> int:
        """Put a cycle's rows in the buffer. Returns the number of updates that they earn."""
        self.buffer.add(rows, end)
        return self.updates

    def planned_updates(self, budget: int) -> int:
        return super().planned_updates(max(0, budget - self.warmup_steps))

    def open(self, context: Context) -> None:
        self.buffer.to(context.storage)
        if not self.collector.episodes:
            self.episodes_lost()
        super().open(context)

    def episodes_lost(self) -> None:
        self.buffer.cut()

    def state(self, *, with_buffer: bool) -> dict[str, Any]:
        return super().state(with_buffer=with_buffer) | ({"buffer": self.buffer.state()} if with_buffer else {})

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        if "buffer" in state:
            self.buffer.restore(state["buffer"])
