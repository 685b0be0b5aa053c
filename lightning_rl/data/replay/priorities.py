"""Prioritised experience replay (Schaul et al., 2016)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_rl.data.batches import Rows
from lightning_rl.data.replay.samplers import Around, Sampler, Source
from lightning_rl.data.replay.storage import ReplayBuffer
from lightning_rl.data.replay.sum_tree import SumTree
from lightning_rl.data.replay.windows import WindowSampler
from lightning_rl.utils.errors import RunError

NOT_IN_REPLAY = -1


class Prioritized(Around):
    """Chooses rows in proportion to their priorities, `strata` of them for each minibatch. `sampler` assembles them.

    It adds the columns `replay_position`, and `replay_odds`: a row's chance over its chance in a uniform draw.
    """

    def __init__(self, sampler: Sampler, strata: int) -> None:
        super().__init__(sampler)
        self.most_batches = 16  # a block's priorities come back only after its last update
        self.stand_ins = {**sampler.stand_ins, "replay_position": NOT_IN_REPLAY, "replay_odds": 1.0}
        self.strata, self.tree = strata, SumTree(1)
        self.of_new_rows = 1.0  # the largest priority so far
        self.written = self.held = 0  # rows, when it last looked at replay
        self._noted: list[tuple[Tensor, Tensor]] = []

    def choose(self, source: Source, count: int, random: np.random.Generator) -> np.ndarray:
        assert isinstance(source, ReplayBuffer)
        self._settle()
        self._admit(source)
        shares = (np.arange(self.strata) + random.random((count // self.strata, self.strata))) / self.strata
        # Shuffled within each minibatch, because ALH takes neighbouring rows for a random subset.
        return random.permuted(self.tree.find(shares * self.tree.total), axis=1).ravel()

    def assemble(self, source: Source, positions: np.ndarray) -> Rows:
        rows = self.sampler.assemble(source, positions)
        return Rows(rows, **self._columns(torch.from_numpy(positions), positions, rows.reward.device))

    def note(self, positions: Tensor, priorities: Tensor) -> None:
        """They stay on their device until the next draw."""
        self._noted.append((positions, priorities))

    def forget_old_maximum(self) -> None:
        """New rows get the largest priority that replay holds now."""
        self._settle()
        self.of_new_rows = float(self.tree.weights[: self.held].max(initial=0)) or 1.0

    def state(self) -> dict[str, Any]:
        self._settle()
        priorities = torch.tensor(self.tree.weights[: self.held])
        return {"priorities": priorities, "of_new_rows": self.of_new_rows, "written": self.written}

    def restore(self, state: dict[str, Any]) -> None:
        self.of_new_rows, self.written, self.held = state["of_new_rows"], state["written"], len(state["priorities"])
        self._plant(self.held, state["priorities"].numpy())

    def _columns(self, positions: Tensor, drawn: np.ndarray, device: torch.device) -> dict[str, Tensor]:
        odds = torch.from_numpy(self.tree.weights[drawn] * (self.held / self.tree.total)).float()
        return {"replay_position": positions.to(device), "replay_odds": odds.to(device)}

    def _settle(self) -> None:
        if not self._noted:
            return
        positions, priorities = (torch.cat(parts).cpu().numpy()[::-1] for parts in zip(*self._noted, strict=True))
        self._noted = []
        if not np.isfinite(priorities).all():
            raise RunError("Training has diverged: a replay priority is not finite. Try a lower learning rate.")
        positions, latest = np.unique(positions, return_index=True)
        kept = positions != NOT_IN_REPLAY
        self.tree.write(positions[kept], priorities[latest[kept]])
        self.of_new_rows = float(priorities[latest[kept]].max(initial=self.of_new_rows))

    def _admit(self, buffer: ReplayBuffer) -> None:
        if len(buffer) > len(self.tree.weights):
            self._plant(len(buffer), self.tree.weights[: self.held])
        if buffer.written > self.written:
            numbers = np.arange(max(self.written, buffer.written - buffer.capacity), buffer.written)
            self.tree.write(numbers % buffer.capacity, self.of_new_rows)
        self.written, self.held = buffer.written, len(buffer)

    def _plant(self, size: int, priorities: np.ndarray) -> None:
        self.tree = SumTree(max(1, size))
        self.tree.write(np.arange(len(priorities)), priorities)


class PrioritizedWindows(Prioritized):
    """Priorities choose the row that each window lies around, and all of the window's rows share its odds."""

    sampler: WindowSampler

    def sample(self, source: Source, count: int, random: np.random.Generator) -> Rows:
        anchors = self.choose(source, self.sampler.windows_for(count), random)
        rows, positions, window = self.sampler.around(source, anchors, count, random)
        return Rows(rows, **self._columns(positions, anchors[window.cpu().numpy()], rows.reward.device))
