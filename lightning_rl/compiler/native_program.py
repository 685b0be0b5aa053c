"""Compiles the trace of an acting step to C++, for batches so large that NumPy's separate passes are the cost."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_rl.compiler.inductor import native_code
from lightning_rl.compiler.numpy_program import Program, is_random
from lightning_rl.compiler.tracing import Mismatch, Trace, Untraceable

UNIFORM, NORMAL = ("rand", "rand_like"), ("randn", "randn_like")
SHARE_OF_TIES = 0.01  # rows in which rounding may decide between two choices


def native_program(trace: Trace, arguments: Sequence[Tensor], reference: Program) -> Program:
    """It is called like `reference`, the NumPy program, and draws the same noise from the same generator."""
    trace.graph.eliminate_dead_code()
    *_, last_argument = trace.graph.find_nodes(op="placeholder")[: len(arguments)]
    draws: list[tuple[Callable[..., np.ndarray], tuple[int, ...]]] = []
    for node in list(trace.graph.nodes):
        if not is_random(node):
            continue
        name, value = node.target.overloadpacket.__name__, trace.values[node]
        if name not in UNIFORM + NORMAL or value.dtype != torch.float32:
            raise Untraceable(f"{node.target} has no NumPy form")
        with trace.graph.inserting_after(last_argument):
            last_argument = trace.graph.placeholder(f"noise_{len(draws)}")
        node.replace_all_uses_with(last_argument)
        trace.graph.erase_node(node)
        draw = np.random.Generator.random if name in UNIFORM else np.random.Generator.standard_normal
        draws.append((draw, tuple(value.shape)))
    code = native_code(trace, [*arguments, *(torch.zeros(shape) for _, shape in draws)])

    def compiled(*inputs: Any) -> tuple[np.ndarray, ...]:
        *arrays, random = inputs
        arrays += [draw(random, shape, np.float32) for draw, shape in draws]
        return tuple(result.numpy() for result in code(*(torch.from_numpy(each).contiguous() for each in arrays)))

    outcomes = (each(*(row.numpy() for row in arguments), np.random.default_rng(0)) for each in (compiled, reference))
    for place, (ours, theirs) in enumerate(zip(*outcomes, strict=True)):
        if np.sum(~np.isclose(ours, theirs, 1e-3, 1e-3, equal_nan=True)) > SHARE_OF_TIES * ours.size:
            raise Mismatch(f"compiled, its result number {place + 1} differs from plain torch")
    return compiled
