"""Target networks."""

import copy
from typing import Any, Self

import torch
from torch import Tensor, nn

from lightning_rl.compiler.torch_internals import lerp_each


class Target(nn.Module):
    """A frozen copy of a network that trails it. It is called like the original, and is never in training mode."""

    def __init__(self, source: nn.Module) -> None:
        super().__init__()
        self.network = copy.deepcopy(source).requires_grad_(False).eval()
        # Kept out of sight of nn.Module, so that the source is not registered a second time.
        vars(self)["source"] = source
        self._averaged: tuple[list[Tensor], list[Tensor]] = [], []
        self._copied: list[tuple[Tensor, Tensor]] = []  # constants that averaging would refuse, or turn into NaN
        for ours, theirs in zip(self.network.parameters(), source.parameters(), strict=True):
            if theirs.requires_grad or (theirs.is_floating_point() and theirs.isfinite().all()):
                self._averaged[0].append(ours)
                self._averaged[1].append(theirs)
            else:
                self._copied.append((ours, theirs))
        self._buffer_owners = [
            (ours, theirs)
            for ours, theirs in zip(self.network.modules(), source.modules(), strict=True)
            if list(ours.buffers(recurse=False))
        ]

    def forward(self, *inputs: Any) -> Any:
        return self.network(*inputs)

    def train(self, mode: bool = True) -> Self:
        return self

    @torch.no_grad()
    def follow(self, tau: float = 1.0) -> None:
        """Move the weights a share `tau` of the way to the source's, and copy its buffers."""
        if self._averaged[0]:
            lerp_each(*self._averaged, tau)
        for constant, original in self._copied:
            constant.copy_(original)
        for ours, theirs in self._buffer_owners:
            for buffer, source in zip(ours.buffers(recurse=False), theirs.buffers(recurse=False), strict=True):
                buffer.copy_(source)
