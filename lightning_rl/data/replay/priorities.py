"""Prioritised experience replay (Schaul et al., 2016)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_rl.data.batches import Rows
from lightning_rl.data.replay.pipeline import Chooser, Draw, Source, spread
from lightning_rl.data.replay.storage import ReplayBuffer
from lightning_rl.utils.errors import RunError

NOT_IN_REPLAY = -1


class SumTree:
    """Node 1 is the total, node n the sum of nodes 2n and 2n + 1, and the last half of the nodes are the weights."""

    def __init__(self, size: int) -> None:
        self.depth = (size - 1).bit_length()
        self.nodes = np.zeros(2 << self.depth)

    @property
    def weights(self) -> np.ndarray:
        return self.nodes[1 << self.depth :]

    @property
    def total(self) -> float:
        return float(self.nodes[1])

    def write(self, positions: np.ndarray, weights: np.ndarray | float) -> None:
        """Sums are worked out anew, since adding differences would pile up rounding errors."""
        nodes = positions + (1 << self.depth)
        self.nodes[nodes] = weights
        nodes = np.unique(nodes)
        for _ in range(self.depth):
            nodes = nodes >> 1
            self.nodes[nodes] = self.nodes[2 * nodes] + self.nodes[2 * nodes + 1]

    def find(self, points: np.ndarray) -> np.ndarray:
        """With the weights laid end to end, the position under each point. Never one whose weight is 0."""
        nodes = np.ones(points.shape, np.int64)
        for _ in range(self.depth):
            nodes = 2 * nodes
            left = self.nodes[nodes]
            goes_right = (points >= left) & (self.nodes[nodes + 1] > 0)
            points, nodes = points - left * goes_right, nodes + goes_right
        return nodes - (1 << self.depth)


class Prioritized(Chooser):
    """Chooses rows in proportion to their priorities: for each minibatch, one from each equal share of the total.

    It adds the columns `replay_position`, and `replay_odds`: a row's chance over its chance in a uniform draw.
    All rows of a group have the odds of the chosen one.
    """

    most_batches = 16  # a block's priorities come back only after its last update

    def __init__(self) -> None:
        self.tree = SumTree(1)
        self.of_new_rows = 1.0  # the largest priority so far
        self.written = self.held = 0  # rows, when it last looked at replay
        self._noted: list[tuple[Tensor, Tensor]] = []

    def choose(self, source: Source, batches: int, size: int, random: np.random.Generator) -> np.ndarray:
        assert isinstance(source, ReplayBuffer)
        self._settle()
        self._admit(source)
        shares = (np.arange(size) + random.random((batches, size))) / size
        # Shuffled within each minibatch, because ALH takes neighbouring rows for a random subset.
        return random.permuted(self.tree.find(shares * self.tree.total), axis=1).ravel()

    def read(self, draw: Draw, rows: Rows) -> Rows:
        odds = self.tree.weights[spread(draw.chosen, draw.groups)] * (self.held / self.tree.total)
        added = Rows(replay_position=torch.as_tensor(draw.positions), replay_odds=torch.from_numpy(odds).float())
        return Rows(rows | added.map(lambda column: column.to(rows.reward.device)))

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
