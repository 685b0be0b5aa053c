"""How far values may move a policy from cloning: only as far as the logged actions vary in like states."""

from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from lightning_rl.utils.settings import Share

Leeway = Annotated[Share, Field(lt=1)] | None


def leeway(action: Tensor, logged: Tensor, most: float) -> Tensor:
    """For each action, the share of its logged variance that the policy does not predict from the state.

    Only from that part can a critic tell what the action does from what the state does.
    """
    unpredicted = (action.detach() - logged).square().mean(dim=0)
    return (unpredicted / logged.var(dim=0, correction=0).clamp(min=1e-12)).clamp(max=most)


class _Between(torch.autograd.Function):
    """The identity, whose gradient is kept between two bounds."""

    @staticmethod
    def forward(context: Any, values: Tensor, low: Tensor, high: Tensor) -> Tensor:
        context.save_for_backward(low, high)
        return values.clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return gradient.clamp(*context.saved_tensors), None, None


def tethered(action: Tensor, logged: Tensor, weight: float, most: float | None) -> Tensor:
    """`action`, with a gradient that is within the leeway of that of `weight`·mean (action − logged)².

    So any loss is a regression on the logged actions, and its optimum lies among them.
    """
    if most is None or not weight:
        return action
    action = action.float()
    cloning = 2 * weight * (action.detach() - logged) / action.numel()
    room = leeway(action, logged, most) * cloning.abs()
    return _Between.apply(action, cloning - room, cloning + room)
