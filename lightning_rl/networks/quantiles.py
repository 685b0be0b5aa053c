"""An implicit quantile network (Dabney et al., 2018), with noisy value and advantage streams."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from lightning_rl.networks.masking import masked_values
from lightning_rl.networks.mlp import ACTIVATIONS, Activation
from lightning_rl.spaces.layout import Layout

COSINES = 64
NO_MASK = Layout()


class NoisyLinear(nn.Module):
    """A layer with learned, factorised noise on its weights (Fortunato et al., 2018).

    Each noisy call draws one set of weights for all its rows, so the layer holds no noise between calls.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = inputs**-0.5
        self.weight = nn.Parameter(torch.empty(outputs, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(outputs).uniform_(-bound, bound))
        self.weight_spread = nn.Parameter(torch.full((outputs, inputs), bound / 2))
        self.bias_spread = nn.Parameter(torch.full((outputs,), bound / 2))

    def forward(self, features: Tensor, noisy: bool) -> Tensor:
        if not noisy:
            return nn.functional.linear(features, self.weight, self.bias)
        normal = torch.randn(sum(self.weight.shape), device=features.device)
        root = normal.abs().sqrt()
        outgoing, incoming = torch.where(normal < 0, -root, root).split(list(self.weight.shape))
        weight = self.weight + self.weight_spread * (outgoing[:, None] * incoming)
        return nn.functional.linear(features, weight, self.bias + self.bias_spread * outgoing)


class NoisyMLP(nn.Module):
    def __init__(self, inputs: int, hidden: Sequence[int], outputs: int, activation: Activation = "relu") -> None:
        super().__init__()
        self.layers = nn.ModuleList(NoisyLinear(*widths) for widths in pairwise([inputs, *hidden, outputs]))
        self.activation = ACTIVATIONS[activation]()

    def forward(self, features: Tensor, noisy: bool) -> Tensor:
        for index, layer in enumerate(self.layers):
            features = layer(self.activation(features) if index else features, noisy)
        return features


class QuantileNetwork(nn.Module):
    """`trunk` turns observations into `width` features. Q is the mean of `count` evenly spaced quantiles."""

    frequencies: Tensor
    even_cosines: Tensor

    def __init__(
        self,
        trunk: nn.Module,
        width: int,
        hidden: Sequence[int],
        actions: int,
        *,
        count: int,
        activation: Activation = "relu",
        layout: Layout = NO_MASK,
    ) -> None:
        super().__init__()
        self.trunk, self.embedding, self.layout = trunk, nn.Linear(COSINES, width), layout
        self.value, self.advantages = (NoisyMLP(width, hidden, outputs, activation) for outputs in (1, actions))
        self.register_buffer("frequencies", torch.pi * torch.arange(COSINES), persistent=False)
        self.register_buffer("even_cosines", self._cosines((torch.arange(count)[:, None] + 0.5) / count), False)

    def forward(self, obs: Any, noisy: bool = False) -> Tensor:
        """Q, [batch, actions]. A forbidden action is worth −∞."""
        values = self._quantiles(obs, self.even_cosines, noisy).mean(dim=0)
        return masked_values(values, self.layout.allowed(obs))

    def quantiles(self, obs: Any, fractions: Tensor) -> Tensor:
        """Z at fractions of shape [fraction, batch], with noise: [fraction, batch, actions]. It ignores any mask."""
        return self._quantiles(obs, self._cosines(fractions), True)

    def _cosines(self, fractions: Tensor) -> Tensor:
        return (fractions.unsqueeze(-1) * self.frequencies).cos()

    def _quantiles(self, obs: Any, cosines: Tensor, noisy: bool) -> Tensor:
        # Indexing expands one-hot features.
        features = (self.embedding(cosines).relu() * self.trunk(obs)[:]).flatten(0, 1)
        advantages = self.advantages(features, noisy)
        quantiles = self.value(features, noisy) + advantages - advantages.mean(dim=-1, keepdim=True)
        return quantiles.float().reshape(len(cosines), -1, advantages.shape[-1])
