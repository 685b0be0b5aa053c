"""What runs a trace in one call: C++ from TorchInductor on a CPU, or a CUDA graph on a GPU. And whether it pays."""

import gc
import os
import shutil
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from lightning_rl.compiler.draws import lifted
from lightning_rl.compiler.layers import with_fastest_layers
from lightning_rl.compiler.numpy_program import Program, is_random
from lightning_rl.compiler.rewrites import MANY_ROWS
from lightning_rl.compiler.torch_internals import (
    compile_with_inductor,
    copy_each,
    drop_cublas_workspaces,
    without_wrappers,
)
from lightning_rl.compiler.tracing import Graph, Mismatch, Trace, Untraceable, preserved

# Compiling takes about 20 s and saves about 1 ms an update.
UPDATES_THAT_REPAY_COMPILING = 25_000
ROWS_THAT_COUNT_AS_AN_UPDATE = 1000  # in a large batch, it saves about that much for so many rows

# With `fallback_random` the graph draws the very numbers that eager code would.
OPTIONS = {"size_asserts": False, "alignment_asserts": False, "compile_threads": 1, "fallback_random": True}
# With many rows the time goes into arithmetic. The pattern matcher would put a product's bias back into BLAS.
OPTIONS_FOR_MANY_ROWS = {
    "cpp.enable_floating_point_contract_flag": "fast",
    "pattern_matcher": False,
    "cpp.enable_tiling_heuristics": False,
}

UNIFORM, NORMAL = ("rand", "rand_like"), ("randn", "randn_like")
SHARE_OF_TIES = 0.01  # rows in which rounding may decide between two choices


def choose_compilation(
    wanted: bool | Literal["auto"], device: torch.device, *, updates: int, ranks: int, batch_size: int = 1
) -> tuple[bool, str]:
    """Whether to compile, and the reason."""
    compiler = os.environ.get("CXX") or {"darwin": "clang++", "win32": "cl"}.get(sys.platform, "g++")
    if wanted is False:
        return False, "compile is off"
    if ranks > 1:
        return False, "several devices average their gradients outside any graph"
    if device.type == "cuda":
        return True, "as a CUDA graph"
    if device.type != "cpu":
        return False, f"there is no compiled path for {device.type}"
    if shutil.which(compiler) is None:
        return False, f"there is no C++ compiler ({compiler})"
    if wanted == "auto" and updates * max(1, batch_size / ROWS_THAT_COUNT_AS_AN_UPDATE) < UPDATES_THAT_REPAY_COMPILING:
        return False, f"{updates:,} updates would not repay compiling"
    return True, f"{updates:,} updates are planned"


def captures_rounds(agent: Any) -> bool:
    """Whether more than the update is captured on CUDA. Only on request, as that has not run on a real GPU."""
    return agent.compile is True


def interpreted_code(traced: Trace, columns: Sequence[Tensor]) -> Graph:
    module, state = traced.module(), [tensor.detach() for tensor in traced.state]
    return lambda *batch: module(*batch, *state)


def native_code(traced: Trace, columns: Sequence[Tensor]) -> Graph:
    state = [tensor.detach() for tensor in traced.state]
    options = OPTIONS | (OPTIONS_FOR_MANY_ROWS if len(columns[0]) >= MANY_ROWS else {})
    module, inputs = with_fastest_layers(traced), [*(column.detach().clone() for column in columns), *state]
    with torch.no_grad(), torch.autocast("cpu", enabled=False), preserved(state, torch.device("cpu")):
        code = without_wrappers(compile_with_inductor(module, inputs, options), inputs)

    def run(*batch: Tensor) -> Sequence[Tensor]:
        return code([*(each.detach() if each.requires_grad else each for each in batch), *state])

    return run


def cuda_graph(traced: Trace, columns: Sequence[Tensor]) -> Graph:
    if any(is_random(node) and getattr(value, "is_cpu", False) for node, value in traced.values.items()):
        raise Untraceable("it draws random numbers on the CPU")
    inputs = [column.clone() for column in columns]
    state = [tensor.detach() for tensor in traced.state]
    module, stream = traced.module(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    try:
        # The trace already holds any casts. A capture that fails would stay on its stream.
        with torch.no_grad(), torch.autocast("cuda", enabled=False), torch.cuda.stream(stream):
            module(*inputs, *state)  # libraries set themselves up on first use, which capture forbids
            with _without_waiting():
                module(*inputs, *state)
            try:
                with _capturing(traced, stream) as graph:
                    results = module(*inputs, *state)
            except Exception:
                # Some releases of torch leave the generators marked as capturing, until a capture succeeds.
                with _capturing(traced, stream):
                    torch.zeros(1, device=stream.device)
                raise
    finally:
        torch.cuda.current_stream().wait_stream(stream)

    def replay(*batch: Tensor, keep_alive: object = state) -> list[Tensor]:
        copy_each(inputs, batch)
        graph.replay()
        return [result.clone() for result in results]

    return replay


@contextmanager
def _without_waiting() -> Iterator[None]:
    """Waiting for the GPU spoils a capture, and torch recovers better from an error outside one."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that this is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    except RuntimeError as error:
        if "synchronizing" not in str(error):
            raise
        raise Untraceable("it waits for the GPU, as copies from the CPU and assignments through masks do") from error
    finally:
        torch.cuda.set_sync_debug_mode(before)


@contextmanager
def _capturing(traced: Trace, stream: torch.cuda.Stream) -> Iterator[torch.cuda.CUDAGraph]:
    graph, collects = torch.cuda.CUDAGraph(), gc.isenabled()
    for generator in traced.generators.values():
        graph.register_generator_state(generator)
    gc.disable()  # freeing an earlier graph would spoil the capture
    # The graph needs a workspace in its own memory. The stream's is freed when a Trainer starts or ends.
    drop_cublas_workspaces()
    try:
        with torch.cuda.graph(graph, stream=stream):
            yield graph
    finally:
        drop_cublas_workspaces()
        if collects:
            gc.enable()


def native_program(trace: Trace, arguments: Sequence[Tensor], reference: Program) -> Program:
    """It is called like `reference`, the NumPy program, and draws the same noise from the same generator."""
    trace.graph.eliminate_dead_code()
    draws: list[tuple[Callable[..., np.ndarray], tuple[int, ...]]] = []
    for node in filter(is_random, trace.graph.nodes):
        name, value = node.target.overloadpacket.__name__, trace.values[node]
        if name not in UNIFORM + NORMAL or value.dtype != torch.float32:
            raise Untraceable(f"{node.target} has no NumPy form")
        draw = np.random.Generator.random if name in UNIFORM else np.random.Generator.standard_normal
        draws.append((draw, tuple(value.shape)))
    rest, _ = lifted(trace, is_random)
    code = native_code(rest, [*arguments, *(torch.zeros(shape) for _, shape in draws)])

    def compiled(*inputs: Any) -> tuple[np.ndarray, ...]:
        *arrays, random = inputs
        arrays += [draw(random, shape, np.float32) for draw, shape in draws]
        return tuple(map(Tensor.numpy, code(*map(torch.from_numpy, map(np.ascontiguousarray, arrays)))))

    outcomes = (each(*(row.numpy() for row in arguments), np.random.default_rng(0)) for each in (compiled, reference))
    for place, (ours, theirs) in enumerate(zip(*outcomes, strict=True)):
        if np.sum(~np.isclose(ours, theirs, 1e-3, 1e-3, equal_nan=True)) > SHARE_OF_TIES * ours.size:
            raise Mismatch(f"compiled, its result number {place + 1} differs from plain torch")
    return compiled
