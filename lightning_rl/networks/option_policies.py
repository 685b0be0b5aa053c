"""The policies of all options, as one network."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lightning_rl.networks.distributions import Categorical, Distribution, Gaussian
from lightning_rl.networks.masking import masked_logits
from lightning_rl.networks.mlp import MLP, Activation
from lightning_rl.spaces.layout import Layout


def option_head(
    inputs: int, hidden: Sequence[int], outputs: int, activation: Activation, *, layer_norm: bool = False
) -> MLP:
    """Outputs start near zero: β is a half, and policies are uniform."""
    return MLP(inputs, hidden, outputs, activation, layer_norm=layer_norm).orthogonal(output_gain=1e-3, hidden_gain=1.0)


class OptionPolicies(nn.Module):
    """π_o: logits for discrete actions, or else a Gaussian with a tanh mean and a σ that ignores the state."""

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        activation: Activation,
        options: int,
        size: int,
        *,
        discrete: bool,
        layer_norm: bool = False,
        layout: Layout,
    ) -> None:
        super().__init__()
        self.size, self.layout = size, layout
        self.network = option_head(inputs, hidden, options * size, activation, layer_norm=layer_norm)
        self.raw_std = None if discrete else nn.Parameter(torch.zeros(options, size))

    def forward(self, features: Tensor, option: Tensor) -> Distribution:
        outputs = self.network(features).unflatten(-1, (-1, self.size))  # [batch, options, size]
        index = option[:, None, None].expand(-1, 1, self.size)
        own = outputs.gather(1, index).squeeze(1)
        if self.raw_std is None:
            return Categorical(masked_logits(own, self.layout.allowed(features)))
        # Not `index_select`, whose gradient a GPU sums in an order that varies from run to run.
        log_std = nn.functional.softplus(self.raw_std).log().expand_as(outputs)
        return Gaussian(own.tanh(), log_std.gather(1, index).squeeze(1))
