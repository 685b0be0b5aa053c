"""Recurrent cells. `nn.GRU` cannot restart within a sequence, and `nn.GRUCell` has no NumPy form."""

import torch
from torch import Tensor, nn

from lightning_rl.functional.gru_scan import gru_scan


class Cell(nn.Module):
    """Define `forward(inputs, state)`, which returns the next state."""

    def unroll(self, inputs: Tensor, state: Tensor, restart: Tensor, stored: Tensor) -> Tensor:
        """The state after each step, [time, batch, width]. Before a step with `restart`, it becomes the `stored` one.

        `state` and `stored` need no gradient.
        """
        states = []
        for step, restarts, start in zip(inputs, restart, stored, strict=True):
            states.append(state := self(step, torch.where(restarts, start, state)))
        return torch.stack(states)


class GRU(Cell):
    """The gated recurrent unit (Cho et al., 2014), in the form that `nn.GRUCell` has, with one bias."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.from_inputs, self.from_state = nn.Linear(inputs, 3 * width), nn.Linear(width, 3 * width, bias=False)
        self.parts = [2 * width, width]
        nn.init.zeros_(self.from_inputs.bias)
        for gate in self.from_state.weight.data.split(width):
            nn.init.orthogonal_(gate)

    def forward(self, inputs: Tensor, state: Tensor) -> Tensor:
        gates, candidate = self.from_inputs(inputs).float().split(self.parts, dim=-1)
        own_gates, own_candidate = self.from_state(state).float().split(self.parts, dim=-1)
        reset, keep = (gates + own_gates).sigmoid().split(self.parts[1:] * 2, dim=-1)
        candidate = (candidate + reset * own_candidate).tanh()
        return candidate + keep * (state - candidate)

    def unroll(self, inputs: Tensor, state: Tensor, restart: Tensor, stored: Tensor) -> Tensor:
        if not inputs.is_cpu or type(self).forward is not GRU.forward:
            return super().unroll(inputs, state, restart, stored)
        return gru_scan(self.from_inputs(inputs).float(), self.from_state.weight, state, restart, stored)
