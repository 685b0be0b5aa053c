"""Replay that takes in whole episodes, through a filter."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from lightning_rl.data.batches import Rows, select
from lightning_rl.data.streams.base import ReplayStream

TYPICAL_EPISODE = 200  # steps; only to guess whether compiling pays


class EpisodeReplayStream(ReplayStream):
    """Holds steps back until their episode ends. Each finished episode earns `updates` minibatches.

    `admit` returns the mask of an episode's steps to keep. Until the buffer holds `warmup_steps`, all are kept.
    """

    def __init__(self, *args: Any, admit: Callable[[Rows], Tensor], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.admit = admit
        self.pending: list[list[Rows]] = [[] for _ in range(self.collector.count)]

    def store(self, rows: Rows, end: Tensor) -> int:
        count = self.collector.count
        taken = list(range(count))  # the next row of each env
        updates = 0
        for last in end.nonzero().flatten().tolist():
            env = last % count
            parts = [*self.pending[env], select(rows, torch.arange(taken[env], last + 1, count))]
            self.pending[env], taken[env] = [], last + count
            episode = Rows(*map(torch.cat, zip(*parts, strict=True)))
            if self.buffer.written >= self.warmup_steps:
                episode = select(episode, self.admit(episode).nonzero().flatten().cpu())
                updates += self.updates
            self.buffer.add(episode, torch.ones_like(episode.reward, dtype=torch.bool))
        for env, first in enumerate(taken):
            if first < len(end):
                self.pending[env].append(select(rows, torch.arange(first, len(end), count)))
        return updates

    def planned_updates(self, budget: int) -> int:
        return max(0, budget - self.warmup_steps) // TYPICAL_EPISODE * self.updates

    def episodes_lost(self) -> None:
        self.pending = [[] for _ in self.pending]

    def state(self, *, with_buffer: bool) -> dict[str, Any]:
        return super().state(with_buffer=with_buffer) | {"pending": [list(map(tuple, parts)) for parts in self.pending]}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        if "pending" in state:
            self.pending = [[Rows(*part) for part in parts] for parts in state["pending"]]
