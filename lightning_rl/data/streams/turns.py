"""Rollouts from games, whose seats close their rows at different times."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_rl.data.batches import Round, Rows, places_of, sort_by_env
from lightning_rl.data.streams.online import RolloutStream, as_rollout


class TurnRollouts(RolloutStream):
    """A rollout holds each seat's rows end to end, in as many columns as there are envs.

    It has one of a few lengths, as each is compiled anew. A few rows too many wait for the next one, and where there
    are too few, some are repeated.
    """

    _waiting: Rows | None = None

    def next_round(self) -> Round:
        fresh, envs = self.collect(), self.collector.group.count
        rows = Rows.joined([each.only(self.names) for each in (self._waiting, fresh) if each is not None])
        if not self.fewest(fresh.count):
            self._waiting = rows
            return Round()
        most = max(self.context.ranks.gather(rows.count))
        may_wait = min(self.collector.count, most // 4)  # the count of open rows varies by as many as there are seats
        size = envs * self._length_for(math.ceil((most - may_wait) / envs))
        self._waiting = rows.map(lambda column: column[size:].clone())
        rollout = end_to_end(rows.map(lambda column: column[:size]), envs, size // envs, self.context.random)
        return Round(fresh, [rollout], self.updates)

    def episodes_begin_anew(self, envs: Tensor) -> None:
        if self._waiting is not None:
            self._waiting = self._waiting.select(places_of(~envs[self._waiting.env]))

    def state(self, *, with_buffer: bool) -> dict[str, Any]:
        return super().state(with_buffer=with_buffer) | {"waiting": self._waiting and dict(self._waiting)}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._waiting = Rows(state["waiting"]) if state.get("waiting") else None

    def _length_for(self, needed: int) -> int:
        """A multiple of `rollout_steps`, or its half, its quarter or its eighth."""
        shorter = (math.ceil(self.length / parts) for parts in (8, 4, 2))
        return next((each for each in shorter if each >= needed), self.length * math.ceil(needed / self.length))


def end_to_end(rows: Rows, columns: int, length: int, random: np.random.Generator) -> Rows:
    """From time order to [time, column]. Where a column passes to another seat it gets an `end`, and so bootstraps."""
    owner, order = (each.numpy() for each in sort_by_env(rows.env))
    repeated = (random.integers(rows.count) + np.arange(columns * length - rows.count)) % rows.count
    place = np.append(np.arange(rows.count), repeated).reshape(columns, length).T.ravel()
    laid_out, owner = rows.select(torch.from_numpy(order[place])), owner[place]
    laid_out.end.numpy()[:-columns] |= (place[columns:] != place[:-columns] + 1) | (owner[columns:] != owner[:-columns])
    return as_rollout(laid_out, columns, even=True)
