"""Compiles a trace to C++, through TorchInductor."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from lightning_rl.compiler.rewrites import MANY_ROWS
from lightning_rl.compiler.tracing import Graph, Trace, Untraceable

OPTIONS = {"size_asserts": False, "alignment_asserts": False, "compile_threads": 1}
# With many rows the time goes into arithmetic. The pattern matcher would put a product's bias back into BLAS.
OPTIONS_FOR_MANY_ROWS = {"cpp.enable_floating_point_contract_flag": "fast", "pattern_matcher": False}


def native_code(traced: Trace, columns: Sequence[Tensor]) -> Graph:
    from torch._dynamo.exc import TorchDynamoException

    state = [tensor.detach() for tensor in traced.state]
    options = OPTIONS | (OPTIONS_FOR_MANY_ROWS if len(columns[0]) >= MANY_ROWS else {})
    try:
        with torch.no_grad(), torch.autocast("cpu", enabled=False), torch._inductor.config.patch(options):
            inputs: list[Any] = [*(column.clone() for column in columns), *state]
            compiled = torch._inductor.standalone_compile(traced.module(), inputs, dynamic_shapes="from_example_inputs")
    except TorchDynamoException as error:  # such as a compiler without Python's headers
        raise Untraceable(f"compiling failed: {str(error).strip().splitlines()[0]}") from error
    return lambda *batch: compiled(*batch, *state)
