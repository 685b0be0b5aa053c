"""Compiles the trace of an acting step to C++, for batches so large that NumPy's separate passes are the cost."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from lightning_rl.compiler.inductor import native_code
from lightning_rl.compiler.tracing import Trace, Untraceable

UNIFORM, NORMAL = ("rand", "rand_like"), ("randn", "randn_like")


def native_program(trace: Trace, arguments: Sequence[Tensor]) -> Callable[..., tuple[np.ndarray, ...]]:
    """It is called like the NumPy program, and draws the same noise from the same generator."""
    trace.graph.eliminate_dead_code()
    *_, last_argument = trace.graph.find_nodes(op="placeholder")[: len(arguments)]
    draws: list[tuple[Callable[..., np.ndarray], tuple[int, ...]]] = []
    for node in list(trace.graph.nodes):
        if torch.Tag.nondeterministic_seeded not in getattr(node.target, "tags", ()):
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

    def compiled(*inputs: np.ndarray) -> tuple[np.ndarray, ...]:
        *arrays, random = inputs
        arrays += [draw(random, shape, np.float32) for draw, shape in draws]
        return tuple(result.numpy() for result in code(*(torch.from_numpy(each).contiguous() for each in arrays)))

    return compiled
