"""Streams that step envs: rollouts to learn from at once, and replay of steps or of filtered episodes."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_rl.data.batches import Round, Rows, places_of, sort_by_env
from lightning_rl.data.collection.collector import Collector
from lightning_rl.data.collection.stepping import Stepping, stepping_for
from lightning_rl.data.replay.pipeline import Pipeline
from lightning_rl.data.replay.storage import ReplayBuffer
from lightning_rl.data.streams.base import Context, Stream
from lightning_rl.utils.arrays import Array, library_of, quickest

TRIAL_UPDATES = 50  # enough for those that are due only now and then
TRIAL_STEPS = 10_000  # at most, where updates wait for an episode's end
TYPICAL_EPISODE = 200  # steps; only to guess whether compiling pays


class OnlineStream(Stream):
    """Each round collects `length` fresh steps for every env."""

    def __init__(self, collector: Collector, length: int, updates: int) -> None:
        self.collector, self.length, self.updates = collector, length, updates
        self.round_steps = length * collector.group.count
        self.infos: list[Any] | None = None  # of the latest cycle's steps, if they are kept
        self._saved_stepping: dict[str, Any] | None = None

    @property
    def needs_host(self) -> bool:
        envs = self.collector.envs
        return envs is None or envs.place is None or envs.place.type == "cpu" or envs.skips_steps

    def planned_updates(self, budget: int) -> int:
        return math.ceil(budget / self.round_steps) * self.updates

    def begin_cycle(self) -> None:
        self.context.policy.catch_up()
        if self.collector.envs is not None and self.collector.envs.is_disturbed:
            self.episodes_begin_anew(self.collector.restart())
        if self.infos is not None:
            self.infos = self.collector.take_infos()  # none yet; the first call starts the keeping

    def finish_cycle(self) -> None:
        self.collector.finish_cycle()
        if self.infos is not None:
            self.infos += self.collector.take_infos()

    def take_terms(self) -> dict[str, tuple[float, float]]:
        return {} if self.collector.envs is None else self.collector.envs.take_terms()

    def open(self, context: Context) -> None:
        super().open(context)
        self.episodes_begin_anew(self.collector.open(context.policy, context.progress, context.ranks))
        compiled = context.compiled if self.infos is None else None  # a graph gives no `info`
        self.collector.stepping = stepping_for(self.collector, compiled, self.length, self._saved_stepping)

    def collect(self) -> Rows:
        """Without the rows of absent agents."""
        rows = self.collector.collect(self.length)
        return rows.select(places_of(rows.real)) if "real" in rows and not rows.real.all() else rows

    def fewest(self, count: int) -> int:
        """Where agents may be absent the ranks have different counts of rows, but they must learn together."""
        return min(self.context.ranks.gather(count)) if "real" in self.collector.columns else count

    def episodes_begin_anew(self, envs: Tensor) -> None:
        """The envs in this mask do not go on with whatever episodes they had open."""

    def close(self) -> None:
        self._saved_stepping, self.collector.stepping = self._stepping_state(), Stepping(self.collector)
        self.collector.close()

    def state(self, *, with_buffer: bool) -> dict[str, Any]:
        own = {"collector": self.collector.state(), "stepping": self._stepping_state()}
        return super().state(with_buffer=with_buffer) | own

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.collector.restore(state.get("collector"))
        self._saved_stepping = state.get("stepping")

    def _stepping_state(self) -> dict[str, Any] | None:
        return self.collector.stepping.state() or self._saved_stepping


class RolloutStream(OnlineStream):
    """A round's one block is its own steps, as [time, env, ...], under the column names in `names`."""

    def __init__(self, collector: Collector, length: int, updates: int, names: tuple[str, ...]) -> None:
        super().__init__(collector, length, updates)
        self.names = (*names, "env")

    def next_round(self) -> Round:
        collector = self.collector
        assert collector.envs is not None
        fresh = self.collect()
        if not self.fewest(fresh.count):
            return Round()
        rows = fresh.only(self.names)
        if rows.count < self.length * collector.count:
            rows = filled_up(rows, collector.count, self.length, self.context.random)
        rollout = as_rollout(rows, collector.count, even=not collector.envs.skips_steps)
        return Round(fresh, [rollout], self.updates)


class ReplayStream(OnlineStream):
    """Each round adds its steps to a buffer and, once that holds `warmup_steps`, draws `updates` minibatches."""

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
        fresh = self.collect()
        updates = self.store(fresh)
        if not self.fewest(fresh.count):
            return Round()
        held = self.fewest(self.buffer.written) * context.ranks.count
        if not held or min(held, context.progress.steps) < self.warmup_steps:
            return Round(fresh)
        return self.drawn(self.pipeline, self.buffer, updates, self.batch_size, fresh)

    def trial_rounds(self) -> Iterator[Round]:
        progress, wanted = self.context.progress, self.context.progress.updates + TRIAL_UPDATES
        self.warmup_steps = 0
        for _ in range(math.ceil(TRIAL_STEPS / self.round_steps)):
            if progress.updates < wanted:
                yield self.next_round()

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
        state = super().state(with_buffer=with_buffer)
        return state | ({"buffer": self.buffer.state(), "pipeline": self.pipeline.state()} if with_buffer else {})

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        if "buffer" in state:
            self.buffer.restore(state["buffer"])
            self.pipeline.restore(state["pipeline"])


class EpisodeReplayStream(ReplayStream):
    """Holds steps back until their episode ends. Each finished episode earns `updates` minibatches.

    `admit` returns the mask of an episode's steps to keep. Until the buffer holds `warmup_steps`, all are kept.
    """

    needs_host = True

    def __init__(self, *args: Any, admit: Callable[[Rows], Tensor], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.admit = admit
        self.pending: list[Rows] = []  # of all envs, in time order

    def store(self, rows: Rows) -> int:
        self.pending.append(rows.only(dict.fromkeys([*self.buffer.names, "env", "end"])))
        if not rows.end.any():
            return 0
        held, updates = Rows.joined(self.pending), 0
        owner, order = sort_by_env(held.env)
        # Among the rows sorted by env, an episode begins at its env's first row or after an end.
        end, place = held.end[order], torch.arange(held.count, device=owner.device)
        begins = (owner != owner.roll(1)) | end.roll(1)
        firsts, lasts = (place * begins).cummax(0).values[end], place[end]
        is_open = torch.ones_like(end)
        for _, first, last in sorted(zip(order[lasts].tolist(), firsts.tolist(), lasts.tolist(), strict=True)):
            is_open[order[first : last + 1]] = False
            updates += self._take_in(held.select(order[first : last + 1]))
        self.pending = [held.select(places_of(is_open))]
        return updates

    def planned_updates(self, budget: int) -> int:
        return max(0, budget - self.warmup_steps) // TYPICAL_EPISODE * self.updates

    def episodes_begin_anew(self, envs: Tensor) -> None:
        assert self.collector.envs is not None
        device = self.collector.envs.place or "cpu"
        kept = (rows.select(places_of(~envs[rows.env])) for rows in self.pending)
        self.pending = [rows.map(lambda column: column.to(device)) for rows in kept]

    def state(self, *, with_buffer: bool) -> dict[str, Any]:
        pending = [dict(Rows.joined(self.pending).map(Tensor.cpu))] if self.pending else []
        return super().state(with_buffer=with_buffer) | {"pending": pending}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.pending = list(map(Rows, state.get("pending", ())))

    def _take_in(self, episode: Rows) -> int:
        is_filtered = self.buffer.written >= self.warmup_steps
        self.buffer.add(
            episode.select(places_of(self.admit(episode)).to(episode.end.device)) if is_filtered else episode
        )
        return self.updates if is_filtered else 0


def as_rollout(rows: Rows, envs: int, *, even: bool) -> Rows:
    """From time order to [time, env]. `even` says that each env took every step, and spent none on resetting."""
    ordered = rows if even else _evened_out(rows, envs)
    length = rows.count // envs
    return ordered.map(lambda column: column.view(length, envs, *column.shape[1:]))


def filled_up(rows: Rows, envs: int, length: int, random: np.random.Generator) -> Rows:
    """Too few rows as `length` for each env, so that every rollout has one shape and the same number of updates.

    Rows are repeated in turn from a random one on, which gives each the same expected weight.
    """
    repeated = (random.integers(rows.count) + np.arange(length * envs - rows.count)) % rows.count
    return _in_columns(rows, envs, length, lambda _: repeated)


def _evened_out(rows: Rows, envs: int) -> Rows:
    """The surplus of the long columns fills the short ones."""
    length = rows.count // envs

    def surplus(owner: Array) -> Array:
        return quickest(places_of(torch.as_tensor(owner[length:] == owner[:-length]))) + length

    return _in_columns(rows, envs, length, surplus)


def _in_columns(rows: Rows, envs: int, length: int, filler: Callable[[Array], Array]) -> Rows:
    """Each env's rows go down its own column. `filler` picks, among rows sorted by env, those for the columns' feet.

    Where a column passes from one env to another it gets an `end`, so values bootstrap there as at a time limit.
    """
    owner, by_env = map(quickest, sort_by_env(rows.env))
    library = library_of(owner)
    counts, time = library.bincount(owner, minlength=envs), library.arange(length, device=owner.device)
    place = (counts.cumsum(0) - counts)[:, None] + time  # [env, time]: each cell's place among the sorted rows
    place[time >= counts[:, None]] = filler(owner)
    place = place.T.flatten()
    evened = rows.select(torch.as_tensor(by_env[place]))
    env, end = quickest(evened.env), quickest(evened.end)
    end[:-envs] |= (place[envs:] != place[:-envs] + 1) | (env[envs:] != env[:-envs])
    return evened
