"""Replay that takes in whole episodes, through a filter."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from lightning_rl.data.batches import Rows, places_of, sort_by_env
from lightning_rl.data.streams.online import ReplayStream

TYPICAL_EPISODE = 200  # steps; only to guess whether compiling pays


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
