"""Operations that the CPU compiler would leave as library calls, in forms that it merges with their neighbours."""

import math
from typing import Any

import torch
from torch import Tensor

from lightning_rl.compiler.tracing import Rewrites

aten = torch.ops.aten


def unfused_adam(
    *columns: list[Tensor], lr: Tensor, beta1: float, beta2: float, weight_decay: float, eps: float, **flags: bool
) -> None:
    """`torch._fused_adam_`."""
    parameters, gradients, means, squares, _, steps = columns
    step = torch.stack(steps)
    # Stacking makes the compiler work these out once, and not again for every weight.
    rates, corrections = torch.stack(
        [lr / -(step * math.log(beta1)).expm1(), (-(step * math.log(beta2)).expm1()).rsqrt()]
    )
    for index, (parameter, gradient, mean, square) in enumerate(
        zip(parameters, gradients, means, squares, strict=True)
    ):
        if weight_decay:
            gradient = gradient + weight_decay * parameter
        mean.copy_(beta1 * mean + (1 - beta1) * gradient)
        square.copy_(beta2 * square + (1 - beta2) * gradient * gradient)
        parameter.sub_(rates[index] * mean / (square.sqrt() * corrections[index] + eps))


def _norms(tensors: list[Tensor], ord: float = 2, dtype: torch.dtype | None = None) -> list[Tensor]:
    return [torch.linalg.vector_norm(tensor, ord, dtype=dtype) for tensor in tensors]


def _thin_product(left: Tensor, right: Tensor) -> Any:
    """A product with a side of length 1, as in every critic's last layer, is too little work for a BLAS call."""
    if left.shape[-1] == 1:
        return left * right
    if right.shape[-1] == 1:
        return (left * right.mT).sum(dim=-1, keepdim=True)
    return NotImplemented


CPU_REWRITES: Rewrites = {
    aten._fused_adam_.tensor_lr: unfused_adam,
    aten._foreach_norm.Scalar: _norms,
    aten.mm.default: _thin_product,
    aten.bmm.default: _thin_product,
}
