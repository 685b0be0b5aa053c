"""Runs an algorithm's `update` as one graph: compiled to C++ on a CPU, replayed as a CUDA graph on a GPU."""

import os
import shutil
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import torch
from torch import Tensor

from lightning_rl.compiler.rewrites import CPU_REWRITES
from lightning_rl.compiler.tracing import Trace, Untraceable, trace

# The names of an update's measurements, and their values.
Measurements = tuple[tuple[str, ...], Tensor]
Update = Callable[[Any, dict[str, bool]], Measurements]

# Compiling takes about 20 s and saves about 1 ms an update.
UPDATES_THAT_REPAY_COMPILING = 25_000
INDUCTOR_OPTIONS = {"size_asserts": False, "alignment_asserts": False, "compile_threads": 1}


def choose_compilation(
    wanted: bool | Literal["auto"], device: torch.device, *, updates: int, ranks: int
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
    if wanted == "auto" and updates < UPDATES_THAT_REPAY_COMPILING:
        return False, f"{updates:,} updates would not repay compiling"
    return True, f"{updates:,} updates are planned"


@contextmanager
def preserved(tensors: Iterable[Tensor], device: torch.device) -> Iterator[None]:
    """Undo what happens inside to these tensors and to the random state."""
    copies = [(tensor, tensor.detach().clone()) for tensor in tensors]
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    finally:
        with torch.no_grad():
            for tensor, copy in copies:
                tensor.copy_(copy)


class CompiledUpdate:
    """Compiles once for each set of flags, at the batch size that comes first. Any other size runs eagerly."""

    def __init__(self, update: Update, state: Callable[[], Iterable[Tensor]], device: torch.device) -> None:
        self.update, self.state, self.device = update, state, device
        self.graphs: dict[Any, tuple[int, tuple[str, ...], Callable[..., Tensor]]] = {}
        self.failed = False

    def __call__(self, batch: Any, flags: dict[str, bool]) -> Measurements:
        key = tuple(flags.items())
        if key not in self.graphs and not self.failed:
            self._compile(key, batch, flags)
        if self.failed or len(batch[0]) != self.graphs[key][0]:
            return self.update(batch, flags)
        _, names, graph = self.graphs[key]
        return names, graph(*[column.contiguous() for column in batch])

    def _compile(self, key: Any, batch: Any, flags: dict[str, bool]) -> None:
        names: tuple[str, ...] = ()

        def run(*columns: Tensor) -> list[Tensor]:
            nonlocal names
            names, values = self.update(type(batch)(*columns), flags)
            return [values]

        columns = [column.contiguous() for column in batch]
        try:
            # Tracing really updates, so undo it: a resumed run compiles at another point than an unbroken one.
            with preserved(self.state(), self.device):
                if self.device.type == "cuda":
                    graph = _cuda_graph(trace(run, columns), columns)
                else:
                    graph = _native(trace(run, columns, CPU_REWRITES), columns)
            self.graphs[key] = len(batch[0]), names, graph
        except Untraceable as reason:
            self.failed = True
            warnings.warn(f"The update runs eagerly, because {reason}.", stacklevel=2)


def _native(traced: Trace, columns: Sequence[Tensor]) -> Callable[..., Tensor]:
    from torch._dynamo.exc import TorchDynamoException

    state = [tensor.detach() for tensor in traced.state]
    try:
        with torch.no_grad(), torch.autocast("cpu", enabled=False), torch._inductor.config.patch(INDUCTOR_OPTIONS):
            inputs: list[Any] = [*(column.clone() for column in columns), *state]
            compiled = torch._inductor.standalone_compile(traced.module(), inputs, dynamic_shapes="from_example_inputs")
    except TorchDynamoException as error:  # such as a compiler without Python's headers
        raise Untraceable(f"compiling failed: {str(error).strip().splitlines()[0]}") from error
    return lambda *batch: compiled(*batch, *state)[0]


def _cuda_graph(traced: Trace, columns: Sequence[Tensor]) -> Callable[..., Tensor]:
    inputs = [column.clone() for column in columns]
    state = [tensor.detach() for tensor in traced.state]
    module, graph, stream = traced.module(), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.no_grad(), torch.autocast("cuda", enabled=False):  # the trace already holds any casts
        with torch.cuda.stream(stream):
            module(*inputs, *state)  # libraries allocate their workspaces on first use, which capture forbids
        with torch.cuda.graph(graph, stream=stream):
            [values] = module(*inputs, *state)

    def replay(*batch: Tensor, keep_alive: object = state) -> Tensor:
        torch._foreach_copy_(inputs, batch)
        graph.replay()
        return values.clone()

    return replay
