"""Recurrent cells. `nn.GRU` cannot restart within a sequence, and `nn.GRUCell` has no NumPy form."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_LIBRARY = torch.library.Library("lightning_rl", "FRAGMENT")
_LIBRARY.define("gru_forward(Tensor inputs, Tensor weight, Tensor state, Tensor going, Tensor seeds) -> Tensor")
_LIBRARY.define("gru_backward(Tensor outer, Tensor slopes, Tensor weight, Tensor keep, Tensor going) -> Tensor")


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


def _forward(*tensors: Tensor) -> Tensor:
    """[time, 6, batch, width]: the old state, the two gates, the state's own term, the candidate, the new state."""
    inputs, weight, state, going, seeds = (each.detach().numpy() for each in tensors)
    steps, (batch, width) = len(inputs), state.shape
    # σ(x) = (1 + tanh(x / 2)) / 2, which cannot overflow. Each gate lies in one piece, which NumPy is faster on.
    halves = np.array([0.5, 0.5, 1], np.float32)[:, None, None]
    weight = np.ascontiguousarray(weight.reshape(3, width, width).swapaxes(1, 2) * halves)
    inputs = np.ascontiguousarray(inputs.reshape(steps, batch, 3, width).swapaxes(1, 2) * halves)
    found, half = np.empty((steps, 6, batch, width), np.float32), np.array(0.5, np.float32)
    restarts = (going == 0).any(axis=(1, 2)).tolist()
    for time, (step, row) in enumerate(zip(inputs, found, strict=True)):
        (before, reset, keep, own, candidate, after), gates = row, row[1:3]
        before[...] = state * going[time] + seeds[time] if restarts[time] else state
        np.matmul(before, weight, out=row[1:4])
        gates += step[:2]
        np.tanh(gates, out=gates)
        gates *= half
        gates += half
        np.multiply(reset, own, out=candidate)
        candidate += step[2]
        np.tanh(candidate, out=candidate)
        state = np.subtract(before, candidate, out=after)
        state *= keep
        state += candidate
    return torch.from_numpy(found)


def _backward(*tensors: Tensor) -> Tensor:
    """The whole gradient of each step's state: its `outer` one, and what later steps pass back."""
    outer, slopes, weight, keep, going = (each.detach().numpy() for each in tensors)
    total, restarts = np.array(outer, order="C"), (going == 0).any(axis=(1, 2)).tolist()
    for time in range(len(total) - 1, 0, -1):
        own = total[time]
        back = (slopes[time] * own[:, None]).reshape(len(own), -1).dot(weight)
        back += own * keep[time]
        total[time - 1] += back * going[time] if restarts[time] else back
    return torch.from_numpy(total)


_LIBRARY.impl("gru_forward", _forward, "CPU")
_LIBRARY.impl("gru_backward", _backward, "CPU")
_LIBRARY.impl("gru_forward", lambda inputs, _, state, *__: inputs.new_empty(len(inputs), 6, *state.shape), "Meta")
_LIBRARY.impl("gru_backward", lambda outer, *_: outer.new_empty(outer.shape), "Meta")


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, state: Tensor, going: Tensor, seeds: Tensor) -> Tensor:
        found = torch.ops.lightning_rl.gru_forward(inputs, weight, state, going, seeds)
        context.save_for_backward(found, weight, going)
        return found[:, 5].clone()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        found, weight, going = context.saved_tensors
        before, reset, keep, own, candidate, _ = found.unbind(1)
        of_candidate = (1 - keep) * (1 - candidate * candidate)
        of_gates = [of_candidate * own * reset * (1 - reset), (before - candidate) * keep * (1 - keep)]
        slopes = torch.stack([*of_gates, of_candidate * reset], dim=2)  # of the state, by its three own terms
        total = torch.ops.lightning_rl.gru_backward(outer, slopes, weight, keep, going).unsqueeze(2)
        of_inputs = (torch.stack([*of_gates, of_candidate], dim=2) * total).flatten(2)
        return of_inputs, (slopes * total).flatten(2).flatten(0, 1).T @ before.flatten(0, 1), None, None, None


def gru_scan(inputs: Tensor, weight: Tensor, state: Tensor, restart: Tensor, stored: Tensor) -> Tensor:
    """`Cell.unroll` from the inputs' terms of the three gates, as one operation on the CPU, forwards and backwards.

    Step by step, torch would spend most of the time on calls, and a compiler minutes on thousands of them.
    """
    return _Scan.apply(inputs, weight, state, (~restart).float(), stored * restart)
