"""Streams that step envs: rollouts to learn from at once, and replay."""

import math
from collections.abc import Iterator
from typing import Any

from torch import Tensor

from lightning_rl.data.batches import Round, Rows, places_of
from lightning_rl.data.collection.collector import Collector
from lightning_rl.data.collection.rollouts import as_rollout, filled_up
from lightning_rl.data.replay.pipeline import Pipeline
from lightning_rl.data.replay.storage import ReplayBuffer
from lightning_rl.data.streams.base import Context, Stream
from lightning_rl.utils.errors import InputError

TRIAL_UPDATES = 50  # enough for those that are due only now and then
TRIAL_STEPS = 10_000  # at most, where updates wait for an episode's end


class OnlineStream(Stream):
    """Each round collects `length` fresh steps for every env."""

    def __init__(self, collector: Collector, length: int, updates: int) -> None:
        self.collector, self.length, self.updates = collector, length, updates
        self.round_steps = length * collector.group.count
        self.infos: list[Any] | None = None  # of the latest cycle's steps, if they are kept

    @property
    def needs_host(self) -> bool:
        envs = self.collector.envs
        return envs is None or envs.place is None or envs.place.type == "cpu" or envs.skips_steps

    def planned_updates(self, budget: int) -> int:
        return math.ceil(budget / self.round_steps) * self.updates

    def begin_cycle(self) -> None:
        self.context.policy.catch_up()
        if self.infos is not None:
            self.infos = self.collector.take_infos()  # none yet; the first call starts the keeping

    def finish_cycle(self) -> None:
        self.collector.finish_cycle()
        if self.infos is not None:
            self.infos += self.collector.take_infos()

    def open(self, context: Context) -> None:
        super().open(context)
        self.episodes_begin_anew(self.collector.open(context.policy, context.progress, context.ranks))

    def episodes_begin_anew(self, envs: Tensor) -> None:
        """The envs in this mask do not go on with whatever episodes they had open."""

    def close(self) -> None:
        self.collector.close()

    def state(self, *, with_buffer: bool) -> dict[str, Any]:
        return {"collector": self.collector.state()}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.collector.restore(state.get("collector"))


class RolloutStream(OnlineStream):
    """A round's one block is its own steps, as [time, env, ...], under the column names in `names`."""

    def __init__(self, collector: Collector, length: int, updates: int, names: tuple[str, ...]) -> None:
        super().__init__(collector, length, updates)
        self.names = (*names, "env")

    def next_round(self) -> Round:
        collector = self.collector
        assert collector.envs is not None
        fresh = collector.collect(self.length)
        rows = fresh.only(self.names)
        if "real" in fresh and not fresh.real.all():  # some agents were absent
            fresh = fresh.select(places_of(fresh.real))
            rows = filled_up(fresh.only(self.names), collector.count, self.length, self.context.random)
        rollout = as_rollout(rows, collector.count, even=not collector.envs.skips_steps)
        return Round(fresh, [rollout], self.updates)


class ReplayStream(OnlineStream):
    """Each round adds its steps to a buffer and, once that holds `warmup_steps`, draws `updates` minibatches."""

    log_fingerprint: str | None = None  # of a dataset that the pipeline mixes in

    def __init__(
        self,
        collector: Collector,
        length: int,
        updates: int,
        buffer: ReplayBuffer,
        pipeline: Pipeline,
        *,
        batch_size: int,
        warmup_steps: int,
    ) -> None:
        super().__init__(collector, length, updates)
        self.buffer, self.pipeline, self.batch_size, self.warmup_steps = buffer, pipeline, batch_size, warmup_steps

    @property
    def needs_host(self) -> bool:
        return self.buffer.device.type == "cpu" or super().needs_host or self.pipeline.needs_host

    def next_round(self) -> Round:
        context = self.context
        context.policy.warming_up = context.untrained and context.progress.steps < self.warmup_steps
        fresh = self.collector.collect(self.length)
        updates = self.store(fresh)
        if not len(self.buffer) or self.buffer.written * context.ranks.count < self.warmup_steps:
            return Round(fresh)
        return self.drawn(self.pipeline, self.buffer, updates, self.batch_size, fresh)

    def trial_rounds(self) -> Iterator[Round]:
        progress, wanted = self.context.progress, self.context.progress.updates + TRIAL_UPDATES
        self.warmup_steps = 0
        for _ in range(math.ceil(TRIAL_STEPS / self.round_steps)):
            if progress.updates < wanted:
                yield self.next_round()
        self.finish_cycle()

    def store(self, rows: Rows) -> int:
        """Put a round's rows in the buffer. Returns the number of updates that they earn."""
        self.buffer.add(rows)
        return self.updates

    def planned_updates(self, budget: int) -> int:
        return super().planned_updates(max(0, budget - self.warmup_steps))

    def open(self, context: Context) -> None:
        self.buffer.to(context.storage)
        super().open(context)

    def episodes_begin_anew(self, envs: Tensor) -> None:
        self.buffer.cut(envs)

    def state(self, *, with_buffer: bool) -> dict[str, Any]:
        state = super().state(with_buffer=with_buffer) | {"fingerprint": self.log_fingerprint}
        return state | ({"buffer": self.buffer.state(), "pipeline": self.pipeline.state()} if with_buffer else {})

    def require_same_source(self, state: dict[str, Any]) -> None:
        if (saved := state.get("fingerprint")) != self.log_fingerprint:
            if saved is None or self.log_fingerprint is None:
                fault = "A dataset cannot be added to a run or taken from it"
            else:
                fault = "The dataset is not the one that this run learned from"
            raise InputError(
                f"{fault}, so it cannot resume. "
                "To go on from its weights with other data, start a new run with --init_from."
            )

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        if "buffer" in state:
            self.buffer.restore(state["buffer"])
            self.pipeline.restore(state["pipeline"])
