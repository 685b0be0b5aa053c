"""The actor and the critics of FlashSAC and XQC."""

from typing import Any

import torch
from torch import Tensor, nn

from lightning_rl.networks.unit_layers import Layers, Linear

Inputs = tuple[Any, ...]  # observations, and for critics also actions


class UnitNetwork(nn.Module):
    """Calling it uses running statistics, so that each row's result is its own."""

    def __init__(self, encoder: nn.Module, trunk: Layers, head: Linear) -> None:
        super().__init__()
        self.encoder, self.trunk, self.head = encoder, trunk, head

    def forward(self, *inputs: Any) -> Tensor:
        return self.head(self.trunk(self._features(*inputs), by_batch=False)).float()

    def by_batch(self, inputs: Inputs, beside: Inputs | None = None) -> Tensor:
        """The head's outputs for `inputs`, with the statistics of those rows and the ones `beside` them."""
        own = self._features(*inputs)
        features = own if beside is None else torch.cat([own, self._features(*beside)])
        return self.head(self.trunk(features, by_batch=True)[..., : len(own), :]).float()

    def _features(self, obs: Any, *actions: Tensor) -> Tensor:
        features = self.encoder(obs)[:]  # indexing expands one-hot features
        return torch.cat([features, *actions], dim=-1) if actions else features


class CategoricalCritics(UnitNetwork):
    """The head gives the logits of atoms in [−limit, limit]. Calling it gives their mean: Q, as [critic, batch]."""

    atoms: Tensor

    def __init__(self, encoder: nn.Module, trunk: Layers, head: Linear, limit: float) -> None:
        super().__init__(encoder, trunk, head)
        self.register_buffer("atoms", torch.linspace(-limit, limit, head.weight.shape[-1]), persistent=False)

    def forward(self, *inputs: Any) -> Tensor:
        return self.mean(super().forward(*inputs).softmax(dim=-1))

    def mean(self, probabilities: Tensor) -> Tensor:
        return (probabilities * self.atoms).sum(dim=-1)
