"""Matrix products for AMD's Zen 5, on which torch's own run at half the processor's speed.

The choice follows from the processor, the thread count and the shapes. It is never timed, so a run repeats exactly.
"""

import sys
from collections.abc import Callable
from enum import IntEnum
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from lightning_rl.compiler.torch_internals import call_directly, load_kernel


class Finish(IntEnum):
    """What follows a product. An activation comes after the bias, and a slope is read off the activation's result."""

    NOTHING, BIAS, TANH, RELU, TANH_SLOPE, RELU_SLOPE = range(6)


def suits_processor() -> bool:
    """Only AMD has SSE4a, and Zen 5 is its first with VP2INTERSECT. Several threads are left to torch."""
    has = torch.cpu.get_capabilities().get
    is_zen_5 = has("sse4a") and has("avx512_vp2intersect") and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return bool(is_zen_5) and sys.platform == "linux" and torch.get_num_threads() == 1


@cache
def _kernel() -> Callable[..., None]:
    return load_kernel(Path(__file__).with_suffix(".cpp").read_text("utf-8"), ["float*"] * 4 + ["long"] * 13)


def _empty_result(left: Tensor, right: Tensor, *_: object) -> Tensor:
    return left.new_empty((*left.shape[:-1], right.shape[-1]))


def _write_layer(left: Tensor, right: Tensor, operand: Tensor | None = None, *, finish: int, out: Tensor) -> None:
    """Compiled code calls this directly. Each line costs as much as a small product does."""
    if 1 not in right.stride()[-2:]:
        right = right.clone(memory_format=torch.contiguous_format)
    operand = out if operand is None else operand if operand.stride()[-1] == 1 else operand.contiguous()
    shape, width, strides = left.shape, out.shape[-1], (left.stride(), right.stride(), operand.stride()[:-1])
    if len(shape) == 2:
        _kernel()(left, right, operand, out, finish, 1, *shape, width, 0, *strides[0], 0, *strides[1], 0, *strides[2])
    else:
        _kernel()(left, right, operand, out, finish, *shape, width, *strides[0], *strides[1], *strides[2])


def _layer(left: Tensor, right: Tensor, operand: Tensor | None, finish: int) -> Tensor:
    _write_layer(left, right, operand, finish=finish, out=(result := _empty_result(left, right)))
    return result


@cache
def prepare_compiler() -> None:
    call_directly(layer, _write_layer)


_library = torch.library.Library("lightning_rl", "FRAGMENT")
_library.define("layer(Tensor left, Tensor right, Tensor? operand, int finish) -> Tensor")
_library.impl("layer", _layer, "CPU")
_library.impl("layer", _empty_result, "Meta")
# `mm` or `bmm` in float32, and its `Finish`, with an operand of the result's shape.
layer = torch.ops.lightning_rl.layer.default
