"""Action masks inside networks. An observation ends in its mask, and so do an encoder's features."""

from typing import Any

import torch
from torch import Tensor, nn

from lightning_rl.spaces.layout import Layout

FORBIDDEN_LOGIT = -1e8  # with −∞, entropies and divergences would be NaN


def masked_logits(logits: Tensor, allowed: Tensor | None) -> Tensor:
    return logits if allowed is None else torch.where(allowed, logits.float(), FORBIDDEN_LOGIT)


def masked_values(values: Tensor, allowed: Tensor | None) -> Tensor:
    return values if allowed is None else torch.where(allowed, values, -torch.inf)


class MaskedValues(nn.Module):
    """A Q-network whose forbidden actions are worth −∞, so that no maximum over its values can take one."""

    def __init__(self, network: nn.Module, layout: Layout) -> None:
        super().__init__()
        self.network, self.layout = network, layout

    def forward(self, obs: Any) -> Tensor:
        return masked_values(self.network(obs), self.layout.allowed(obs))


def obeying_masks(q_network: nn.Module, layout: Layout) -> nn.Module:
    return MaskedValues(q_network, layout) if layout.mask else q_network


class MaskedActor(nn.Sequential):
    """A network and then an `ActionHead`, which is also given the observation's mask."""

    def __init__(self, network: nn.Module, head: nn.Module, layout: Layout) -> None:
        super().__init__(network, head)
        self.layout = layout

    def forward(self, obs: Tensor) -> Any:
        network, head = self
        return head(network(obs), self.layout.allowed(obs))
