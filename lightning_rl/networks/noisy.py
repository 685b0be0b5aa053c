"""Linear layers with learned, factorised noise on their weights (Fortunato et al., 2018)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from lightning_rl.networks.mlp import ACTIVATIONS, Activation


class NoisyLinear(nn.Module):
    """Each noisy call draws one set of weights for all its rows, so the layer holds no noise between calls."""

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
