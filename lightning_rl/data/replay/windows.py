"""Minibatches whose rows come with the steps that led to them, for networks with memory."""

import math

import numpy as np
import torch
from torch import Tensor

from lightning_rl.data.batches import Rows
from lightning_rl.data.replay.samplers import NStep, Source
from lightning_rl.data.replay.storage import ReplayBuffer

WINDOW_COLUMNS = ("vector", "pixels", "action", "reward", "restart", "rows", "next_rows")  # each after `window_`


class WindowSampler(NStep):
    """A window is `burn_in` steps, `length` steps to learn from, and their successors, all of one episode.

    It lies at a random offset around a uniform row, and each gives a minibatch equally many of its real rows. So all of
    replay is equally likely, and padding never reaches a loss. The columns `window_*` hold [window, step, ...], but for
    `window_rows` and `window_next_rows`: each row's place among its minibatch's steps after burn-in, as [step, window].
    """

    follows_episodes_back = True

    def __init__(self, burn_in: int, length: int, windows: int, batch_size: int, n_step: int = 1) -> None:
        super().__init__(n_step)
        self.burn_in, self.length, self.windows, self.batch_size = burn_in, length, windows, batch_size

    def sample(self, source: Source, count: int, random: np.random.Generator) -> Rows:
        return self.around(source, self.choose(source, self.windows_for(count), random), count, random)[0]

    def windows_for(self, rows: int) -> int:
        return rows // self.batch_size * self.windows

    def around(
        self, source: Source, chosen: np.ndarray, count: int, random: np.random.Generator
    ) -> tuple[Rows, Tensor, Tensor]:
        """`count` rows from windows around the chosen ones; and the position and the window of each."""
        assert isinstance(source, ReplayBuffer)
        draws = chosen, random.integers(self.length, size=len(chosen)), random.random(len(chosen), "f")
        anchors, offsets, shifts = (torch.from_numpy(each).to(source.device) for each in draws)
        positions, first, stop = self._followed(source, anchors, self.burn_in + offsets)

        row = torch.arange(count, device=source.device)
        turn, own_window = row % self.batch_size // self.windows, row % self.batch_size % self.windows
        window = row // self.batch_size * self.windows + own_window
        low, high = first.clamp(min=self.burn_in)[window], stop.clamp(max=self.burn_in + self.length)[window]
        spread = (turn / math.ceil(self.batch_size / self.windows) + shifts[window]) % 1
        step = (low + (spread * (high - low)).long()).minimum(high - 1)
        places = {"window_rows": step, "window_next_rows": (step + self.steps).minimum(stop[window])}
        rows = Rows(
            **self.assemble(source, own := positions[window, step]),
            **{name: (each - self.burn_in) * self.windows + own_window for name, each in places.items()},
            **self._steps(source, positions, first),
        )
        return rows, own, window

    def _followed(self, source: ReplayBuffer, position: Tensor, first: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From a row of each window and its step: the position at every step, and the span of the real ones."""
        for _ in range(self.burn_in + self.length - 1):
            earlier, going = source.predecessors(position)
            going = going & (first > 0)
            position, first = torch.where(going, earlier, position), first - going.long()
        positions, stop = [position], first + 1
        for step in range(self.burn_in + self.length + self.steps - 2):
            later, going = source.successors(position)
            going = going & (first <= step)
            positions.append(position := torch.where(going, later, position))
            stop = stop + going
        return torch.stack(positions, dim=1), first, stop

    def _steps(self, source: ReplayBuffer, positions: Tensor, first: Tensor) -> dict[str, Tensor]:
        """A step shows what the row before it led to. The first real one shows its own row's observation."""
        before = torch.cat([positions[:, :1], positions], dim=1)
        restart = (torch.arange(before.shape[1], device=first.device) <= first[:, None]).unsqueeze(-1)

        def taken(name: str) -> Tensor:
            return source.take(name, before.flatten()).unflatten(0, before.shape)

        steps = {"window_action": taken("action"), "window_reward": taken("reward"), "window_restart": restart}
        for name in ("vector", "pixels"):
            own = source.take(name, positions[:, 0])[:, None]
            steps[f"window_{name}"] = torch.where(restart.to(own.device), own, taken(f"next_{name}"))
        return steps
