"""Records the tensor operations of one call as a graph, backward passes and in-place steps included.

Dynamo reads Python instead, and then guards every module and setting on each call. The code recorded here is
straight-line tensor code, so running it once is enough, and takes milliseconds.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from threading import RLock, get_ident
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.overrides import TorchFunctionMode

from lightning_rl.compiler.assumptions import Assumptions, Read
from lightning_rl.compiler.reachable import refused_attributes
from lightning_rl.compiler.side_effects import SideEffects
from lightning_rl.compiler.torch_internals import TorchDispatchMode, identity_of
from lightning_rl.utils.devices import forked_generators

aten = torch.ops.aten
Rewrites = Mapping[Any, Callable[..., Any]]
Graph = Callable[..., Sequence[Tensor]]
_is_recording = ContextVar("is_recording", default=False)
_lock = RLock()


class Untraceable(Exception):
    """The function does something that a fixed graph would get wrong."""


class Mismatch(Untraceable):
    """A fast path gave another result than plain torch."""


@dataclass
class Trace:
    """The graph's inputs are the call's arguments, then `state`: the weights and other tensors that it reached."""

    graph: fx.Graph
    state: list[Tensor]
    values: dict[fx.Node, Any]
    assumptions: Assumptions
    generators: dict[str, torch.Generator] = field(default_factory=dict)  # other than torch's own, by attribute

    def module(self) -> fx.GraphModule:
        return fx.GraphModule(self.generators, self.graph)

    def copy(self) -> "Trace":
        """With a graph of its own to change, since later recordings are compared with this one."""
        graph, copies = fx.Graph(), dict[fx.Node, fx.Node]()
        graph.output(graph.graph_copy(self.graph, copies))
        return replace(self, graph=graph, values={copy: self.values.get(node) for node, copy in copies.items()})

    def equals(self, other: "Trace") -> bool:
        pairs = zip(self.state, other.state, strict=True)
        drawn, drawn_there = (list(map(identity_of, each.generators.values())) for each in (self, other))
        return (str(self.graph), drawn) == (str(other.graph), drawn_there) and all(
            ours is theirs or _equal(ours, theirs) for ours, theirs in pairs
        )


def is_at_hand(array: Any) -> bool:
    """Whether a check may read its values, without waiting for a device or spoiling a recording."""
    return getattr(array, "is_cpu", True) and not _is_recording.get()


def refuse_recording(reason: str) -> None:
    """Call it before doing something that a graph would leave out, and that could not be undone."""
    if _is_recording.get():
        raise Untraceable(reason)


class _RefuseHostReads(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (Tensor.numpy, Tensor.tolist, Tensor.__array__):
            raise Untraceable(f"it calls {func.__name__}")
        return func(*args, **(kwargs or {}))


class _Recorder(TorchDispatchMode):
    def __init__(self, arguments: Sequence[Tensor], rewrites: Rewrites) -> None:
        super().__init__()
        self.graph, self.rewrites = fx.Graph(), rewrites
        self.values: dict[fx.Node, Any] = {}
        self.nodes: dict[int, fx.Node] = {}  # by id(); `values` keeps the tensors alive
        self.state: list[tuple[Tensor, Tensor]] = []  # each with a copy from before its first use
        self.generators: dict[str, torch.Generator] = {}
        self.rewinds = ExitStack()
        for index, argument in enumerate(arguments):
            self.last_input = self.graph.placeholder(f"argument_{index}")
            self.bind(argument, self.last_input)

    def bind(self, value: Any, node: fx.Node) -> None:
        self.values[node] = value
        if isinstance(value, Tensor):
            self.nodes[id(value)] = node
        elif isinstance(value, list | tuple):
            for index, item in enumerate(value):
                if item is not None:
                    self.bind(item, self.graph.call_function(operator.getitem, (node, index)))

    def node(self, tensor: Tensor) -> fx.Node:
        if id(tensor) not in self.nodes:
            if tensor.layout != torch.strided:
                raise Untraceable("it uses a sparse tensor")
            with self.graph.inserting_after(self.last_input):
                self.last_input = self.graph.placeholder(f"state_{len(self.state)}")
            self.state.append((tensor, tensor.detach().clone()))
            self.bind(tensor, self.last_input)
        return self.nodes[id(tensor)]

    def input(self, value: Any) -> Any:
        if isinstance(value, torch.Generator):
            known = (name for name, each in self.generators.items() if identity_of(each) == identity_of(value))
            self.generators[name := next(known, f"generator_{len(self.generators)}")] = value
            self.rewinds.enter_context(rewound([value]))
            return self.graph.get_attr(name)
        return self.node(value) if isinstance(value, Tensor) else value

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in self.rewrites:
            with self:
                result = self.rewrites[func](*args, **kwargs)
            if result is not NotImplemented:
                return result
        by_position = func is aten.index.Tensor and all(each is None or each.dtype != torch.bool for each in args[1])
        if not by_position and {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(func.tags):
            raise Untraceable("it reads a tensor's value, as `item`, `if` and boolean masks do")
        inputs = fx.node.map_aggregate((args, kwargs), self.input)
        result = func(*args, **kwargs)
        # A tensor made from Python numbers must be new on every call, since later steps may write to it.
        target = aten.clone.default if func is aten.lift_fresh.default else func
        self.bind(result, self.graph.call_function(target, *inputs))
        return result


def trace(function: Graph, arguments: Sequence[Tensor], model: nn.Module, rewrites: Rewrites | None = None) -> Trace:
    """The graph of a function that uses `model`, if two runs of it do the same. Both are undone."""
    first, second = (record(function, arguments, model, rewrites) for _ in range(2))
    if not first.equals(second):
        raise Untraceable("it depends on Python values that change from call to call")
    return first


def record(function: Graph, arguments: Sequence[Tensor], model: nn.Module, rewrites: Rewrites | None = None) -> Trace:
    # Copies, because one tensor may have been given twice.
    arguments = [argument.clone(memory_format=torch.contiguous_format) for argument in arguments]
    recorder, effects = _Recorder(arguments, rewrites or {}), SideEffects(model)
    reads: dict[tuple[int, str], Read] = {}

    def note(module: nn.Module, name: str) -> None:
        if reason := refused_attributes(module).get(name):
            raise Untraceable(reason)
        if not name.startswith("__"):
            reads[id(module), name] = module, name

    token = _is_recording.set(True)
    try:
        with preserved([], arguments[0].device), _reporting_reads(note), _RefuseHostReads(), recorder:
            results = function(*arguments)
        recorder.graph.output(tuple(map(recorder.node, results)))
    finally:
        _is_recording.reset(token)
        effect = effects.undo()
        _write_back(recorder.state)
        recorder.rewinds.close()
    if effect:
        raise Untraceable(effect)
    state = [tensor for tensor, _ in recorder.state]
    return Trace(recorder.graph, state, recorder.values, Assumptions(model, reads.values(), state), recorder.generators)


@contextmanager
def preserved(tensors: Iterable[Tensor], device: torch.device) -> Iterator[None]:
    """Undo what happens inside to these tensors and to torch's random state."""
    copies = [(tensor, tensor.detach().clone()) for tensor in tensors]
    try:
        with forked_generators(device):
            yield
    finally:
        _write_back(copies)


@contextmanager
def rewound(generators: Iterable[torch.Generator]) -> Iterator[None]:
    """Undo the draws from these generators. It also serves as a decorator."""
    with ExitStack() as stack:
        for generator in generators:
            stack.callback(generator.set_state, generator.get_state())
        yield


def _write_back(copies: list[tuple[Tensor, Tensor]]) -> None:
    for tensor, copy in reversed(copies):  # where two share their memory, the earlier copy is the untouched one
        if not _equal(tensor, copy):  # not every tensor can be written to
            tensor.detach().copy_(copy)


def _equal(ours: Tensor, theirs: Tensor) -> bool:
    return ours.dtype == theirs.dtype and torch.equal(ours, theirs)


@contextmanager
def _reporting_reads(report: Callable[[nn.Module, str], None]) -> Iterator[None]:
    """Inside, `report` is called before this thread reads any attribute of any module, or assigns one."""
    thread, is_reporting = get_ident(), False

    def read(module: nn.Module, name: str) -> Any:
        nonlocal is_reporting
        if get_ident() == thread and not is_reporting:
            is_reporting = True
            try:
                report(module, name)
            finally:
                is_reporting = False
        return outer(module, name)

    with _lock:
        outer = nn.Module.__getattribute__
        nn.Module.__getattribute__ = read  # type: ignore[assignment, method-assign]
        try:
            yield
        finally:
            if outer is object.__getattribute__:
                del nn.Module.__getattribute__
            else:
                nn.Module.__getattribute__ = outer  # type: ignore[method-assign]
