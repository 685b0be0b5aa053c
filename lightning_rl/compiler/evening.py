"""Rewrites by which every lane of a stack rounds alike on a CPU, whatever its sizes."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from lightning_rl.compiler.torch_internals import changes_an_argument
from lightning_rl.compiler.tracing import Rewrites

aten = torch.ops.aten

LINE = 16  # floats to which BLAS wants a matrix aligned
BLOCK = 64  # the most numbers that one of torch's loops takes at once
# Numbers that are left over after the last block go through another formula.
WITH_TWO_FORMULAS = (
    *("sigmoid", "logit", "softplus", "elu", "celu", "silu", "gelu", "mish"),
    *("pow", "rsqrt", "exp2", "logaddexp", "sinh", "cosh", "atan2"),
)


def evened(rewrites: Rewrites, *, compiles: bool) -> Rewrites:
    """These `rewrites` come first. Compiled loops have one formula for all numbers."""

    def product(left: Tensor, right: Tensor) -> Any:
        result = rewrites[aten.bmm.default](left, right) if aten.bmm.default in rewrites else NotImplemented
        return _aligned_product(left, right) if result is NotImplemented else result

    names = [name + ending for name in WITH_TWO_FORMULAS for ending in ("", "_", "_backward")]
    kinds = [getattr(aten, name) for name in names if hasattr(aten, name) and not compiles]
    steps = [getattr(kind, form) for kind in kinds for form in kind.overloads()]
    return {**{step: partial(_in_whole_blocks, step) for step in steps}, **rewrites, aten.bmm.default: product}


def _aligned_product(left: Tensor, right: Tensor) -> Any:
    """BLAS chooses its kernel by each matrix's address. Sides that are multiples of 4 keep them all aligned."""
    (rows, inner), columns = left.shape[1:], right.shape[2]
    if not any(size % LINE for size in (left.stride(0), right.stride(0), rows * columns)):
        return NotImplemented
    below, between, beside = (-size % 4 for size in (rows, inner, columns))
    return pad(left, (0, between, 0, below)).bmm(pad(right, (0, beside, 0, between)))[:, :rows, :columns].contiguous()


def _in_whole_blocks(step: Any, *arguments: Any, **options: Any) -> Any:
    shape = torch.broadcast_shapes(*(each.shape for each in arguments if isinstance(each, Tensor)))
    if not (missing := -shape.numel() % BLOCK):
        return NotImplemented
    flat = [pad(each.expand(shape).flatten(), (0, missing)) if isinstance(each, Tensor) else each for each in arguments]
    result = step(*flat, **options)[:-missing].view(shape)
    return arguments[0].copy_(result) if changes_an_argument(step) else result
