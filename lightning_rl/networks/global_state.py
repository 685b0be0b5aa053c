"""Encoders for rows that start with the global state of several agents, which only a critic may read."""

from typing import Any

import torch
from torch import Tensor, nn

from lightning_rl.networks.recurrent import Window


class AfterState(nn.Module):
    """Encodes what follows the first `state_size` columns. With `passes_state`, those go around the encoder."""

    def __init__(self, encoder: Any, state_size: int, *, passes_state: bool) -> None:
        super().__init__()
        self.encoder, self.state_size, self.passes_state = encoder, state_size, passes_state
        self.size = encoder.size + state_size * passes_state

    def forward(self, obs: Tensor | Window) -> Tensor:
        rows, own = (obs.packed, obs) if isinstance(obs, Window) else (obs, obs[:, self.state_size :])
        features = self.encoder(own)
        return torch.cat([rows[:, : self.state_size], features], dim=-1) if self.passes_state else features
