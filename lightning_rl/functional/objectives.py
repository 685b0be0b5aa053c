"""Objectives and statistics that several algorithms share."""

from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from lightning_rl.functional.returns import require_same_shape
from lightning_rl.utils.settings import Share


def standardize(values: Tensor) -> Tensor:
    """Zero mean and unit deviation. A single value has no deviation, and stays as it is."""
    return values if values.numel() == 1 else (values - values.mean()) / (values.std() + 1e-8)


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip: Tensor | float) -> Tensor:
    """PPO's objective for each sample: min(ρA, clip(ρ, 1 ± ε)A)."""
    require_same_shape(ratio, advantage)
    clipped = ratio.clamp(1 - clip, 1 + clip)  # type: ignore[arg-type]  # both bounds are tensors, or both numbers
    return torch.minimum(ratio * advantage, clipped * advantage)


def approximate_kl(log_ratio: Tensor) -> Tensor:
    """mean(ρ − 1 − log ρ): an unbiased estimate of KL(old ‖ new) that is never negative."""
    return (log_ratio.exp() - 1 - log_ratio).mean()


def squared_error(prediction: Tensor, target: Tensor) -> Tensor:
    require_same_shape(prediction, target)
    return (prediction - target).square().mean()


def td_losses(errors: Tensor, *, use_huber: bool) -> Tensor:
    """Half of each squared error, which is least at the targets' mean. Huber's loss is linear beyond ±1."""
    if use_huber:
        return torch.nn.functional.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="none")
    return errors.square() / 2


def expectile_loss(error: Tensor, expectile: float) -> Tensor:
    """Squared error, weighted by `expectile` where it is positive and by 1 − `expectile` elsewhere."""
    return (torch.where(error > 0, expectile, 1 - expectile) * error.square()).mean()


def explained_variance(prediction: Tensor, target: Tensor) -> Tensor:
    return 1 - (target - prediction).var(correction=0) / (target.var(correction=0) + 1e-8)


# How far values may move a policy from cloning: only as far as the logged actions vary in like states.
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


class _Pulled(torch.autograd.Function):
    """The identity, whose gradient gains `pull` times its own root mean square."""

    @staticmethod
    def forward(context: Any, values: Tensor, pull: Tensor) -> Tensor:
        context.save_for_backward(pull)
        return values.clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient + gradient.square().mean().sqrt() * context.saved_tensors[0], None


def held_near(values: Tensor, anchor: Tensor, reach: float) -> Tensor:
    """`values`, with a gradient that lets no loss, in any units, take them further than `reach` from `anchor` (rms)."""
    return _Pulled.apply(values, (values.detach() - anchor) / reach)
