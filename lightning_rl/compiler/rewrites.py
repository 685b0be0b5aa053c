"""Operations that the CPU compiler would leave as library calls, in forms that it merges with their neighbours."""

import math
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from lightning_rl.compiler.products import suits_processor
from lightning_rl.compiler.torch_internals import FUSED_ADAM, NORM_OF_EACH
from lightning_rl.compiler.tracing import Rewrites

aten = torch.ops.aten

MANY_ROWS = 512  # from here on, a pass over a layer's outputs costs more than the call that makes it
THIN = 8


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
    if left.ndim == 2 and _has_many_rows(left) and left.shape[1] <= THIN and not suits_processor():
        rows = torch.stack(right.unbind())  # stacking lays them out afresh, where `contiguous` would be merged away
        return reduce(torch.add, (left[:, index, None] * row for index, row in enumerate(rows)))
    if left.ndim == 2 and _has_many_rows(left) and right.shape[1] <= THIN // 2:
        # Each column lies in one piece, so that the steps after it work on many rows at once.
        return torch.stack([(left * column).sum(dim=1) for column in right.T]).T.contiguous()
    if left.ndim == 2 and left.T.is_contiguous() and _has_many_rows(right) and right.shape[1] <= THIN < len(left):
        return right.T.mm(left.T).T  # a first layer's gradient, which BLAS does faster the other way round
    return NotImplemented


def _product_then_bias(bias: Tensor, left: Tensor, right: Tensor, **scales: float) -> Any:
    """BLAS would first fill the result with the bias. Added afterwards, it shares the activation's pass."""
    return left.mm(right) + bias if _has_many_rows(left) and not scales else NotImplemented


def _lone_part(tensors: list[Tensor], dim: int = 0) -> Any:
    """The compiler leaves the joining of bytes to torch, even of an observation's empty pixels."""
    return (
        tensors[0].clone(memory_format=torch.contiguous_format)
        if len(tensors) == 1 and not tensors[0].numel()
        else NotImplemented
    )


def _has_many_rows(values: Tensor) -> bool:
    return values.dtype == torch.float32 and values.ndim > 1 and len(values) >= MANY_ROWS


CPU_REWRITES: Rewrites = {
    FUSED_ADAM: unfused_adam,
    NORM_OF_EACH: _norms,
    aten.cat.default: _lone_part,
    aten.addmm.default: _product_then_bias,
    aten.mm.default: _thin_product,
    aten.bmm.default: _thin_product,
}
