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

from lightning_rl.compiler.cuda_graphs import cuda_graph
from lightning_rl.compiler.inductor import native_code
from lightning_rl.compiler.rewrites import CPU_REWRITES
from lightning_rl.compiler.tracing import Graph, Untraceable, trace

# The names of an update's measurements, and their values.
Measurements = tuple[tuple[str, ...], Tensor]
Update = Callable[[Any, dict[str, bool]], Measurements]

# Compiling takes about 20 s and saves about 1 ms an update.
UPDATES_THAT_REPAY_COMPILING = 25_000
ROWS_THAT_COUNT_AS_AN_UPDATE = 1000  # in a large batch, it saves about that much for so many rows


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


def compile_graph(function: Graph, columns: Sequence[Tensor], state: Iterable[Tensor], device: torch.device) -> Graph:
    """`state` is every tensor that the function may change. The graph takes contiguous columns of these shapes."""
    columns = [column.contiguous() for column in columns]
    # Tracing really updates, so undo it: a resumed run compiles at another point than an unbroken one.
    with preserved(state, device):
        if device.type == "cuda":
            return cuda_graph(trace(function, columns), columns)
        return native_code(trace(function, columns, CPU_REWRITES), columns)


class CompiledUpdate:
    """Compiles once for each set of flags, at the batch size that comes first. Any other size runs eagerly."""

    def __init__(self, update: Update, state: Callable[[], Iterable[Tensor]], device: torch.device) -> None:
        self.update, self.state, self.device = update, state, device
        self.graphs: dict[Any, tuple[int, tuple[str, ...], Graph]] = {}
        self.failed = False

    def __call__(self, batch: Any, flags: dict[str, bool]) -> Measurements:
        key = tuple(flags.items())
        if key not in self.graphs and not self.failed:
            self._compile(key, batch, flags)
        if self.failed or len(batch[0]) != self.graphs[key][0]:
            return self.update(batch, flags)
        _, names, graph = self.graphs[key]
        return names, graph(*[column.contiguous() for column in batch])[0]

    def _compile(self, key: Any, batch: Any, flags: dict[str, bool]) -> None:
        names: tuple[str, ...] = ()

        def run(*columns: Tensor) -> list[Tensor]:
            nonlocal names
            names, values = self.update(type(batch)(*columns), flags)
            return [values]

        try:
            graph = compile_graph(run, batch, self.state(), self.device)
            self.graphs[key] = len(batch[0]), names, graph
        except Untraceable as reason:
            self.failed = True
            warnings.warn(f"The update runs eagerly, because {reason}.", stacklevel=2)
