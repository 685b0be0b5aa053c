"""Runs functions such as `update` as graphs: compiled to C++ on a CPU, replayed as CUDA graphs on a GPU.

A graph is used only while it is known to do what its function would. Otherwise the run goes on eagerly.
"""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from torch import Tensor, nn

from lightning_rl.compiler.backends import cuda_graph, native_code
from lightning_rl.compiler.draws import drawing_outside
from lightning_rl.compiler.rewrites import CPU_REWRITES
from lightning_rl.compiler.self_check import Inspections, require_same_results, require_same_trace
from lightning_rl.compiler.tracing import Graph, Rewrites, Trace, Untraceable, preserved, record, rewound, trace
from lightning_rl.utils.errors import describe_exception

MOST_GRAPHS = 16
MOST_CHANGES = 3  # each costs a compilation
_signature = attrgetter("shape", "dtype")  # strides need no key, as every column is made contiguous


@dataclass
class _Compiled:
    signature: list[Any]
    traced: Trace
    run: Graph
    inspections: Inspections = field(default_factory=Inspections)


class Graphs:
    """Each key has one graph, for the shapes and types that come first. Columns of any others run eagerly."""

    def __init__(self, model: nn.Module, what: str = "The update") -> None:
        self.model, self.what = model, what
        self.failure: str | None = None
        self._changes: set[int] = set()  # the updates before which the graphs were found outdated
        self._compiled: dict[Hashable, _Compiled] = {}
        self._has_warned = False

    def run(self, key: Hashable, function: Graph, columns: Sequence[Tensor]) -> Sequence[Tensor]:
        if self.failure is None:
            try:
                dense = [column.contiguous() for column in columns]
                graph = self._graph(key, function, dense)
            except Exception as error:
                self.give_up(_reason(error))
            else:
                return graph(*dense) if graph else function(*columns)
        return self._otherwise(key, function, columns)

    def warn(self) -> None:
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(f"{self.what} runs eagerly, because {self.failure}.", stacklevel=3)

    def drop_outdated(self, update: int, *, modes: bool = True) -> None:
        """Call it whenever other code has run, such as a callback that may have changed the model."""
        held = (each.traced.assumptions for each in self._compiled.values())
        if name := next(filter(None, (each.changed(modes=modes) or each.moved() for each in held)), None):
            self.outdate(update, name)

    def outdate(self, update: int, name: str) -> None:
        self._compiled.clear()
        self._changes.add(update)
        if len(self._changes) > MOST_CHANGES:
            self.give_up(f"{name} keeps changing, and each change would be compiled anew")

    def forget(self) -> None:
        self._compiled.clear()

    def state(self) -> dict[str, Any]:
        """Compiled arithmetic rounds differently, so a resumed run must turn eager where an unbroken one does."""
        return {"failure": self.failure, "changes": sorted(self._changes)}

    def restore(self, state: dict[str, Any]) -> None:
        self.failure, self._changes = state["failure"], set(state["changes"])

    def _graph(self, key: Hashable, function: Graph, columns: list[Tensor]) -> Graph | None:
        compiled = self._compiled.get(key) or self._compile(key, function, columns)
        if list(map(_signature, columns)) != compiled.signature:
            return None
        if compiled.inspections.is_due():
            fresh = record(function, columns, self.model, self._rewrites(columns))
            require_same_trace(compiled.traced, fresh, self.model)
        return compiled.run

    def _compile(self, key: Hashable, function: Graph, columns: list[Tensor]) -> _Compiled:
        if len(self._compiled) >= MOST_GRAPHS:
            raise Untraceable(f"its flags take more than {MOST_GRAPHS} combinations")
        traced, device = trace(function, columns, self.model, self._rewrites(columns)), columns[0].device
        with preserved(traced.state, device), rewound(traced.generators.values()):
            graph = self._build(traced, columns)
        undone = rewound(traced.generators.values())
        require_same_results(undone(graph), undone(function), columns, traced.state, self.model)
        traced.values.clear()  # every activation of one call
        self._compiled[key] = _Compiled(list(map(_signature, columns)), traced, graph)
        return self._compiled[key]

    def give_up(self, reason: str) -> None:
        self.failure = reason
        self._compiled.clear()

    def _rewrites(self, columns: list[Tensor]) -> Rewrites:
        return CPU_REWRITES if columns[0].is_cpu else {}

    def _build(self, traced: Trace, columns: list[Tensor]) -> Graph:
        return cuda_graph(traced, columns) if columns[0].is_cuda else drawing_outside(native_code, traced, columns)

    def _otherwise(self, key: Hashable, function: Graph, columns: Sequence[Tensor]) -> Sequence[Tensor]:
        results = function(*columns)
        self.warn()  # only now: if the function itself is at fault, its error says all
        return results


def _reason(error: Exception) -> str:
    for each in (error, error.__cause__):  # what is raised inside an env comes as the env's failure
        if isinstance(each, Untraceable):
            return str(each)
    return f"compiling failed with {describe_exception(error).splitlines()[0]}"
