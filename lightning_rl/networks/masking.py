"""Action masks inside networks. An observation ends in its mask, and so do an encoder's features."""

from typing import Any

import torch
from torch import Tensor, nn

from lightning_rl.networks.one_hot import OneHot
from lightning_rl.networks.recurrent import Window

FORBIDDEN_LOGIT = -1e8  # with −∞, entropies and divergences would be NaN


def allowed_in(inputs: Any, size: int) -> Tensor | None:
    """[batch, size], true where an action is allowed; None for a size of 0."""
    if not size:
        return None
    return (inputs.packed if isinstance(inputs, OneHot | Window) else inputs)[..., -size:] > 0.5


def masked_logits(logits: Tensor, allowed: Tensor | None) -> Tensor:
    return logits if allowed is None else torch.where(allowed, logits.float(), FORBIDDEN_LOGIT)


class MaskedValues(nn.Module):
    """A Q-network whose forbidden actions are worth −∞, so that no maximum over its values can take one."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, obs: Any) -> Tensor:
        values = self.network(obs)
        return torch.where(allowed_in(obs, values.shape[-1]), values, -torch.inf)  # type: ignore[arg-type]


class MaskedActor(nn.Sequential):
    """A network and then an `ActionHead`, which is also given the observation's mask."""

    def forward(self, obs: Tensor) -> Any:
        network, head = self
        return head(network(obs), allowed_in(obs, sum(head.choices)))  # type: ignore[arg-type]
