"""TD7's embeddings of states and actions, and the networks that read them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn


def unit_mean(features: Tensor) -> Tensor:
    """Scaled so that each row's mean absolute value is 1."""
    return features / features.abs().mean(dim=-1, keepdim=True).clamp(min=1e-8)


class Embeddings(nn.Module):
    """Calling it gives z = f(s), and `of_action` gives g(z, a)."""

    def __init__(self, state_network: nn.Module, action_network: nn.Module) -> None:
        super().__init__()
        self.state_network, self.action_network = state_network, action_network

    def forward(self, obs: Any) -> Tensor:
        return unit_mean(self.state_network(obs))

    def of_action(self, state: Tensor, action: Tensor) -> Tensor:
        return self.action_network(torch.cat([state, action], dim=-1))


class Readers(nn.Module):
    """MLPs behind one encoder. Each reads a linear layer of its own, of (s) or (s, a), beside some embeddings."""

    def __init__(self, encoder: Any, actions: int, width: int, networks: Sequence[nn.Module]) -> None:
        super().__init__()
        self.encoder, self.networks = encoder, nn.ModuleList(networks)
        self.entries = nn.ModuleList(nn.Linear(encoder.size + actions, width) for _ in networks)

    def forward(self, obs: Any, embeddings: Tensor, *actions: Tensor) -> Tensor:
        """[network, batch, outputs]."""
        features = torch.cat([self.encoder(obs)[:], *actions], dim=-1)  # indexing expands one-hot features
        pairs = zip(self.entries, self.networks, strict=True)
        return torch.stack([mlp(torch.cat([unit_mean(entry(features)), embeddings], dim=-1)) for entry, mlp in pairs])
