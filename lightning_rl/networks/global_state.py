"""Encoders for a critic that sees the global state of several agents, and for an actor that does not."""

from typing import Any

import torch
from torch import Tensor, nn


class AfterState(nn.Module):
    """Encodes the last `width` columns, which are an agent's own observation, and passes `state_size` others on.

    In acting there is no state before them. Only the actor's features are read then, so zeros stand in.
    """

    def __init__(self, encoder: Any, width: int, state_size: int = 0) -> None:
        super().__init__()
        self.encoder, self.width, self.state_size, self.size = encoder, width, state_size, state_size + encoder.size

    def forward(self, obs: Tensor) -> Tensor:
        features = self.encoder(obs[:, -self.width :])
        if not self.state_size:
            return features
        state = obs[:, : -self.width] if obs.shape[1] > self.width else obs.new_zeros(obs.shape[0], self.state_size)
        return torch.cat([state, features], dim=-1)
