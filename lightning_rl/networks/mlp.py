"""Multi-layer perceptrons, alone and as a stack of critics."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, Self

import torch
from torch import Tensor, nn

from lightning_rl.networks.encoders import Encoder
from lightning_rl.networks.one_hot import OneHot

Activation = Literal["relu", "tanh", "sigmoid", "gelu", "elu", "silu", "leaky_relu", "mish"]
ACTIVATIONS: dict[str, type[nn.Module]] = {
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "gelu": nn.GELU,
    "elu": nn.ELU,
    "silu": nn.SiLU,
    "leaky_relu": nn.LeakyReLU,
    "mish": nn.Mish,
}


class MLP(nn.Sequential):
    """Linear layers with an activation between them, and a linear output. LayerNorm goes before each activation."""

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        outputs: int,
        activation: Activation = "relu",
        dropout: float = 0.0,
        *,
        layer_norm: bool = False,
    ) -> None:
        super().__init__()
        widths = [inputs, *hidden]
        for before, after in pairwise(widths):
            self.append(nn.Linear(before, after))
            if layer_norm:
                self.append(nn.LayerNorm(after))
            self.append(ACTIVATIONS[activation]())
            if dropout:
                self.append(nn.Dropout(dropout))
        self.append(nn.Linear(widths[-1], outputs))

    def orthogonal(self, output_gain: float, hidden_gain: float = math.sqrt(2)) -> Self:
        """Start from orthogonal weights and zero biases."""
        layers = [layer for layer in self if isinstance(layer, nn.Linear)]
        for layer in layers:
            nn.init.orthogonal_(layer.weight, output_gain if layer is layers[-1] else hidden_gain)
            nn.init.zeros_(layer.bias)
        return self


class PlainLayerNorm(nn.Module):
    """It needs no gain or shift, since a linear layer follows."""

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.layer_norm(features, features.shape[-1:])


class StackedLayerNorm(nn.LayerNorm):
    """For [critic, batch, width], with a gain and a shift for each critic. It may be given only the first ones."""

    def __init__(self, count: int, width: int) -> None:
        super().__init__(width)
        self.weight, self.bias = nn.Parameter(torch.ones(count, 1, width)), nn.Parameter(torch.zeros(count, 1, width))

    def forward(self, features: Tensor) -> Tensor:
        normalized, count = nn.functional.layer_norm(features, self.normalized_shape), features.shape[0]
        return normalized * self.weight[:count] + self.bias[:count]


class Critics(nn.Module):
    """Independent MLPs Q_i(s, a) behind one encoder. Their weights are stacked, so they run as one."""

    def __init__(
        self,
        encoder: Encoder,
        actions: int,
        hidden: Sequence[int],
        count: int,
        activation: Activation = "relu",
        *,
        layer_norm: bool = False,
    ) -> None:
        super().__init__()
        self.encoder, self.activation = encoder, ACTIVATIONS[activation]()
        self.norms = nn.ModuleList(StackedLayerNorm(count, width) for width in hidden) if layer_norm else None
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for before, after in pairwise([encoder.size + actions, *hidden, 1]):
            bound = before**-0.5  # as nn.Linear starts
            self.weights.append(torch.empty(count, before, after).uniform_(-bound, bound))
            self.biases.append(torch.empty(count, 1, after).uniform_(-bound, bound))

    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        """Every critic's values, [critic, batch]."""
        return self._values(obs, action, first_only=False)

    def first(self, obs: Tensor, action: Tensor) -> Tensor:
        """The first critic's values, [batch]."""
        return self._values(obs, action, first_only=True)[0]

    def _values(self, obs: Tensor, action: Tensor, *, first_only: bool) -> Tensor:
        features = self.encoder(obs)
        features = features.joined(action) if isinstance(features, OneHot) else torch.cat([features, action], dim=-1)
        for index, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if first_only:
                weight, bias = weight[:1], bias[:1]
            if isinstance(features, OneHot):
                features = torch.stack([features.times(matrix) for matrix in weight]) + bias
                continue
            if index and self.norms is not None:
                features = self.norms[index - 1](features)
            features = self.activation(features) if index else features.expand(len(weight), -1, -1)
            features = torch.bmm(features, weight) + bias
        return features.squeeze(-1)


def pushed_through(layer: nn.Module, point: Tensor, tangent: Tensor) -> tuple[Tensor, Tensor]:
    """The layer's output, and its Jacobian at `point` times `tangent`, in a form that gradients can pass through."""
    if isinstance(layer, nn.Linear):
        return layer(point), tangent @ layer.weight.T
    if isinstance(layer, nn.ReLU):
        return layer(point), tangent * (point > 0)
    if isinstance(layer, nn.LayerNorm):
        # By hand, as the gradient of torch's own product treats the mean and the deviation as constants.
        point_offset, tangent_offset = (each - each.mean(dim=-1, keepdim=True) for each in (point, tangent))
        scale = (point_offset.square().mean(dim=-1, keepdim=True) + layer.eps).rsqrt()
        unit, moved = point_offset * scale, tangent_offset * scale
        return layer(point), layer.weight * (moved - unit * (unit * moved).mean(dim=-1, keepdim=True))
    output, product, *_ = torch.func.jvp(layer, (point,), (tangent,))
    return output, product
