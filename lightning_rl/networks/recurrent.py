"""An encoder with memory: h ← cell([features, previous action], h). Networks read h beside the features."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from lightning_rl.networks.cells import Cell
from lightning_rl.networks.encoders import Encoder
from lightning_rl.spaces.layout import Layout


class Window(NamedTuple):
    """Stands for a batch of observations during an update, with the steps that led to them."""

    packed: Tensor  # the batch's own observations, without their past
    steps: Tensor  # [time, window, ...] observations
    previous: Tensor  # what else each step reads: the action before it, and perhaps the reward
    restart: Tensor  # [time, window, 1]: the step does not follow on from the one before
    stored: Tensor | None = None  # all cells' states to restart from; by default zeros
    burn_in: int = 0  # first steps, which only warm the memory up
    rows: Tensor | None = None  # the batch's places among the other steps; by default all


class Recurrent(nn.Module):
    """Given a `Window`, it unrolls its cell. A plain tensor holds the states already, in its `memory` span.

    Its own state lies at `place` among those of an agent's cells.
    """

    def __init__(self, encoder: Encoder, cell: Cell, layout: Layout, place: slice) -> None:
        super().__init__()
        self.encoder, self.cell, self.layout, self.place = encoder, cell, layout, place
        self.width = place.stop - place.start
        self.size = self.width + encoder.size

    def advance(self, obs: Tensor, previous: Tensor, states: Tensor) -> Tensor:
        return self.cell(torch.cat([self._features(obs), previous], dim=-1), states[:, self.place])

    def forward(self, obs: Any) -> Tensor:
        if not isinstance(obs, Window):
            return torch.cat([self.layout.take(obs, "memory")[:, self.place], self._features(obs)], dim=-1)
        state = obs.previous.new_zeros(obs.steps.shape[1], self.width)
        if obs.burn_in:
            with torch.no_grad():
                state = self._unrolled(obs, slice(obs.burn_in), state)[0][-1]
        features = torch.cat(self._unrolled(obs, slice(obs.burn_in, None), state), dim=-1).flatten(0, 1)
        return features if obs.rows is None else features[obs.rows]

    def _unrolled(self, window: Window, span: slice, state: Tensor) -> tuple[Tensor, Tensor]:
        steps = window.steps[span]
        features = self._features(steps.flatten(0, 1)).unflatten(0, steps.shape[:2])
        stored = state.new_zeros(len(steps), 1, 1) if window.stored is None else window.stored[span, :, self.place]
        inputs = torch.cat([features, window.previous[span]], dim=-1)
        return self.cell.unroll(inputs, state, window.restart[span], stored), features

    def _features(self, obs: Tensor) -> Tensor:
        return self.encoder(self.layout.take(obs, "shown"))[:].float()  # indexing expands one-hot features


class Memoryless(nn.Module):
    """Takes whatever `Recurrent` takes, and encodes only what the env shows at present."""

    def __init__(self, encoder: Encoder, layout: Layout) -> None:
        super().__init__()
        self.encoder, self.layout, self.size = encoder, layout, encoder.size

    def forward(self, obs: Any) -> Tensor:
        return self.encoder(self.layout.take(obs, "shown"))[:]
