"""Lets an actor whose outputs lie in [-1, 1] learn to reach further, without changing them at first."""

import torch
from torch import Tensor, nn


class Widening(nn.Module):
    """Moves each end of the range by a learned share of the `room` below and above it, [2, actions]."""

    room: Tensor

    def __init__(self, room: Tensor) -> None:
        super().__init__()
        self.register_buffer("room", room)
        self.share = nn.Parameter(torch.zeros_like(room))

    def forward(self, action: Tensor) -> Tensor:
        reach = 0.5 * self.share.clamp(max=1) * self.room
        return action - (1 - action) * reach[0] + (1 + action) * reach[1]


def is_widening(key: str) -> bool:
    """For a key of the agent's weights."""
    return ".widening." in key
