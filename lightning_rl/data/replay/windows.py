"""Minibatches whose rows come with the steps that led to them, for networks with memory."""

import math

import numpy as np
import torch
from torch import Tensor

from lightning_rl.data.batches import Rows
from lightning_rl.data.replay.pipeline import Draw, Stage
from lightning_rl.data.replay.storage import ReplayBuffer

WINDOW_COLUMNS = ("vector", "pixels", "action", "reward", "restart", "rows", "next_rows")  # each after `window_`


class Windows(Stage):
    """A window is `burn_in` steps, `length` steps to learn from, and their successors, all of one episode.

    It lies at a random offset around a chosen row, and each gives a minibatch equally many of its real rows. So all of
    replay is equally likely, and padding never reaches a loss. The columns `window_*` hold [window, step, ...], but for
    `window_rows` and `window_next_rows`: each row's place among its minibatch's steps after burn-in, as [step, window].
    """

    order, follows_episodes, follows_episodes_back = 0, True, True

    def __init__(self, burn_in: int, length: int, windows: int, n_step: int = 1) -> None:
        self.burn_in, self.length, self.windows, self.n_step = burn_in, length, windows, n_step

    def groups_in(self, size: int) -> int:
        return min(self.windows, size)

    def plan(self, draw: Draw, random: np.random.Generator) -> None:
        source, size, windows, count = draw.source, draw.size, self.groups_in(draw.size), len(draw.chosen)
        assert isinstance(source, ReplayBuffer)
        draws = draw.chosen, random.integers(self.length, size=count), random.random(count, "f")
        anchors, offsets, shifts = (torch.from_numpy(each).to(source.device) for each in draws)
        positions, first, stop = self._followed(source, anchors, self.burn_in + offsets)

        row = torch.arange(draw.batches * size, device=source.device)
        turn, own_window = row % size // windows, row % size % windows
        window = row // size * windows + own_window
        low, high = first.clamp(min=self.burn_in)[window], stop.clamp(max=self.burn_in + self.length)[window]
        spread = (turn / math.ceil(size / windows) + shifts[window]) % 1
        step = (low + (spread * (high - low)).long()).minimum(high - 1)
        draw.positions, draw.groups = positions[window, step], window
        draw.planned.update(
            window_positions=torch.cat([positions[:, :1], positions], dim=1),
            window_restart=(torch.arange(positions.shape[1] + 1, device=source.device) <= first[:, None]).unsqueeze(-1),
            window_rows=(step - self.burn_in) * windows + own_window,
            window_next_rows=((step + self.n_step).minimum(stop[window]) - self.burn_in) * windows + own_window,
        )

    def read(self, draw: Draw, rows: Rows) -> Rows:
        """A step shows what the row before it led to. The first real one shows its own row's observation."""
        before, restart = draw.planned.window_positions, draw.planned.window_restart
        window = torch.arange(len(before), device=before.device)
        starts, steps = draw.view(window), draw.view(window[:, None].expand_as(before).flatten())

        def taken(name: str) -> Tensor:
            return steps.take(name, before.flatten()).unflatten(0, before.shape)

        rows |= draw.planned.only(("window_rows", "window_next_rows", "window_restart"))
        rows.update(window_action=taken("action"), window_reward=taken("reward"))
        for name in ("vector", "pixels"):
            own = starts.take(name, before[:, 0])[:, None]
            rows[f"window_{name}"] = torch.where(restart.to(own.device), own, taken(f"next_{name}"))
        return rows

    def _followed(self, source: ReplayBuffer, position: Tensor, first: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From a row of each window and its step: the position at every step, and the span of the real ones."""
        for _ in range(self.burn_in + self.length - 1):
            earlier, going = source.predecessors(position)
            going = going & (first > 0)
            position, first = torch.where(going, earlier, position), first - going.long()
        positions, stop = [position], first + 1
        for step in range(self.burn_in + self.length + self.n_step - 2):
            later, going = source.successors(position)
            going = going & (first <= step)
            positions.append(position := torch.where(going, later, position))
            stop = stop + going
        return torch.stack(positions, dim=1), first, stop
