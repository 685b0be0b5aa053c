"""Matrix products for AMD's Zen 5, on which torch's own run at half the processor's speed.

The choice follows from the processor, the thread count and the shapes. It is never timed, so a run repeats exactly.
"""

import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, fx

from lightning_rl.compiler.torch_internals import load_kernel
from lightning_rl.compiler.tracing import Trace

aten = torch.ops.aten

PRODUCTS, WITH_BIAS = (aten.mm.default, aten.bmm.default), (aten.addmm.default, aten.baddbmm.default)
LEAST_WORK = 2**19  # multiplications; with fewer, the call costs what the kernel saves
FEWEST_ROWS = 8  # that repay copying the right matrix
LANES = 16  # fewer columns take as long


def suits_processor() -> bool:
    """Only AMD has SSE4a, and Zen 5 is its first with VP2INTERSECT. Several threads are left to torch."""
    has = torch.cpu.get_capabilities().get
    is_zen_5 = has("sse4a") and has("avx512_vp2intersect") and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return bool(is_zen_5) and sys.platform == "linux" and torch.get_num_threads() == 1


def with_fastest_products(traced: Trace) -> fx.GraphModule:
    """The trace stays as it is, since later recordings are compared with it."""
    if not suits_processor():
        return traced.module()
    graph = fx.Graph()
    copies: dict[fx.Node, fx.Node] = {}
    graph.output(graph.graph_copy(traced.graph, copies))
    for original, node in copies.items():
        is_product = node.target in PRODUCTS + WITH_BIAS and not node.kwargs
        if is_product and _repays(*(traced.values[each] for each in cast(Any, original.args[-2:]))):
            if node.target in PRODUCTS:
                node.target = product
                continue
            with graph.inserting_before(node):
                node.target, node.args = aten.add.Tensor, (graph.call_function(product, node.args[1:]), node.args[0])
    return fx.GraphModule({}, graph)


def _repays(left: Tensor, right: Tensor) -> bool:
    work = left.numel() * max(right.shape[-1], LANES)
    return left.dtype == torch.float32 and work >= LEAST_WORK and left.shape[-2] >= FEWEST_ROWS


@cache
def _kernel() -> Callable[..., None]:
    return load_kernel(Path(__file__).with_suffix(".cpp").read_text("utf-8"), ["float*"] * 3 + ["long"] * 10)


def _empty_result(left: Tensor, right: Tensor) -> Tensor:
    return left.new_empty((*left.shape[:-1], right.shape[-1]))


def _multiply(left: Tensor, right: Tensor) -> Tensor:
    if 1 not in right.stride()[-2:]:
        right = right.clone(memory_format=torch.contiguous_format)
    result = _empty_result(left, right)
    if left.ndim == 2:
        _kernel()(left, right, result, 1, *left.shape, right.shape[1], 0, *left.stride(), 0, *right.stride())
    else:
        _kernel()(left, right, result, *left.shape, right.shape[2], *left.stride(), *right.stride())
    return result


# `torch.library.custom_op` would add several times as much to each call.
_library = torch.library.Library("lightning_rl", "FRAGMENT")
_library.define("product(Tensor left, Tensor right) -> Tensor")
_library.impl("product", _multiply, "CPU")
_library.impl("product", _empty_result, "Meta")
product = torch.ops.lightning_rl.product.default  # `mm` or `bmm`, in float32
