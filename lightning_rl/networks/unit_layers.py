"""Batch-normalised layers whose weights keep a fixed norm, so that a learning rate means the same all through a run.

Each is made for a `stack`: () for one network, or (2,) for two that run as one on [network, batch, width].
Each is told whether to use the batch's statistics, because a target network does so too.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

Stack = tuple[int, ...]
MOMENTUM = 0.01
Inputs = tuple[Any, ...]  # observations, and for critics also actions


def _inverse_norm(squares: Tensor, dim: int) -> Tensor:
    return squares.sum(dim=dim, keepdim=True).clamp(min=1e-16).rsqrt()


class UnitLayer(nn.Module):
    def project(self) -> None:
        """Scale its own weights back to their norm, in place."""


class Linear(UnitLayer):
    """The weights into each output have norm 1."""

    def __init__(self, stack: Stack, inputs: int, outputs: int, *, bias: bool = False) -> None:
        super().__init__()
        matrices = [nn.init.orthogonal_(torch.empty(inputs, outputs)) for _ in range(math.prod(stack))]
        self.weight = nn.Parameter(torch.stack(matrices).reshape(*stack, inputs, outputs))
        self.bias = nn.Parameter(torch.zeros(*stack, 1, outputs)) if bias else None

    def forward(self, features: Tensor, by_batch: bool = False) -> Tensor:
        return features @ self.weight if self.bias is None else features @ self.weight + self.bias

    def project(self) -> None:
        self.weight.mul_(_inverse_norm(self.weight.square(), dim=-2))


class BatchNorm(UnitLayer):
    """If it is `projected`, its scales and shifts together have norm √width. Unless `shifted`, its shifts stay 0."""

    mean: Tensor
    variance: Tensor
    passes: Tensor
    shift: Tensor

    def __init__(self, stack: Stack, width: int, eps: float, *, projected: bool, shifted: bool = True) -> None:
        super().__init__()
        self.eps, self.projected = eps, projected
        self.scale, shift = nn.Parameter(torch.ones(*stack, 1, width)), torch.zeros(*stack, 1, width)
        self.shift = nn.Parameter(shift) if shifted else nn.Buffer(shift, persistent=False)
        self.register_buffer("mean", torch.zeros(*stack, 1, width))
        self.register_buffer("variance", torch.ones(*stack, 1, width))
        self.register_buffer("passes", torch.zeros(()))

    def forward(self, features: Tensor, by_batch: bool) -> Tensor:
        features = features.float()
        if not by_batch:
            return (features - self.mean) * (self.scale / (self.variance + self.eps).sqrt()) + self.shift
        mean = features.mean(dim=-2, keepdim=True)
        centered = features - mean
        variance = centered.square().mean(dim=-2, keepdim=True)
        if self.training:
            # A plain average at first, or raw observations would take thousands of passes to outweigh the start.
            share = self.passes.add_(1).reciprocal().clamp(min=MOMENTUM)
            self.mean.lerp_(mean.detach(), share)
            self.variance.lerp_(variance.detach(), share)
        return centered * (self.scale * (variance + self.eps).rsqrt()) + self.shift

    def project(self) -> None:
        if self.projected:
            factor = self.scale.shape[-1] ** 0.5 * _inverse_norm(self.scale.square() + self.shift.square(), dim=-1)
            self.scale.mul_(factor)
            self.shift.mul_(factor)


class RMSNorm(UnitLayer):
    """Its gains have norm √width."""

    def __init__(self, stack: Stack, width: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(*stack, 1, width))

    def forward(self, features: Tensor, by_batch: bool = False) -> Tensor:
        return features / (features.square().mean(dim=-1, keepdim=True) + 1e-6).sqrt() * self.gain

    def project(self) -> None:
        self.gain.mul_(self.gain.shape[-1] ** 0.5 * _inverse_norm(self.gain.square(), dim=-1))


class Layers(nn.ModuleList):
    """Layers in a row, with plain modules such as activations between them."""

    def forward(self, features: Tensor, by_batch: bool) -> Tensor:
        for layer in self:
            features = layer(features, by_batch) if isinstance(layer, UnitLayer | Layers) else layer(features)
        return features


class Residual(Layers):
    def forward(self, features: Tensor, by_batch: bool) -> Tensor:
        return features + super().forward(features, by_batch)


@torch.no_grad()
def project(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, UnitLayer):
            layer.project()


def running_statistics(network: nn.Module) -> list[Tensor]:
    norms = (layer for layer in network.modules() if isinstance(layer, BatchNorm))
    return [statistic for norm in norms for statistic in (norm.mean, norm.variance)]


class UnitNetwork(nn.Module):
    """An actor or a critic. Calling it uses running statistics, so that each row's result is its own."""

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
