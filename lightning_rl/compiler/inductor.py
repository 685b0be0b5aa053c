"""Compiles a trace to C++, through TorchInductor."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lightning_rl.compiler.rewrites import MANY_ROWS
from lightning_rl.compiler.torch_internals import compile_with_inductor
from lightning_rl.compiler.tracing import Graph, Trace

# With `fallback_random` the graph draws the very numbers that eager code would.
OPTIONS = {"size_asserts": False, "alignment_asserts": False, "compile_threads": 1, "fallback_random": True}
# With many rows the time goes into arithmetic. The pattern matcher would put a product's bias back into BLAS.
OPTIONS_FOR_MANY_ROWS = {"cpp.enable_floating_point_contract_flag": "fast", "pattern_matcher": False}


def native_code(traced: Trace, columns: Sequence[Tensor]) -> Graph:
    state = [tensor.detach() for tensor in traced.state]
    options = OPTIONS | (OPTIONS_FOR_MANY_ROWS if len(columns[0]) >= MANY_ROWS else {})
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        compiled = compile_with_inductor(traced.module(), [*(column.clone() for column in columns), *state], options)
    return lambda *batch: compiled(*batch, *state)
