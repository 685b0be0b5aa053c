"""torch's operations on many tensors at once. They have no public names, so the other packages call them here."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def lerp_each(tensors: list[Tensor], ends: list[Tensor], weight: float) -> None:
    torch._foreach_lerp_(tensors, ends, weight)


def clip_norm(gradients: Sequence[Tensor], limit: float) -> Sequence[Tensor]:
    """The gradients, scaled down together if their joint norm is above the limit."""
    norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(list(gradients))))
    return torch._foreach_mul(list(gradients), (limit / (norm + 1e-6)).clamp(max=1))


def adam_step(
    parameters: list[Tensor], gradients: list[Tensor], states: list[dict[str, Tensor]], group: dict[str, Any]
) -> None:
    steps = [state["step"] for state in states]
    torch._foreach_add_(steps, 1)
    torch._fused_adam_(
        parameters,
        [gradient.contiguous() for gradient in gradients],  # the fused kernel ignores strides
        [state["exp_avg"] for state in states],
        [state["exp_avg_sq"] for state in states],
        [],
        steps,
        lr=group["lr"],
        beta1=group["betas"][0],
        beta2=group["betas"][1],
        weight_decay=group["weight_decay"],
        eps=group["eps"],
        amsgrad=False,
        maximize=False,
    )
