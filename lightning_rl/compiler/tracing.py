"""Records the tensor operations of one call as a graph, backward passes and in-place steps included.

Dynamo reads Python instead, and then guards every module and setting on each call. The code recorded here is
straight-line tensor code, so running it once is enough, and takes milliseconds.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

aten = torch.ops.aten
Rewrites = Mapping[Any, Callable[..., Any]]
Graph = Callable[..., Sequence[Tensor]]


class Untraceable(Exception):
    """The function does something that a fixed graph would get wrong."""


@dataclass
class Trace:
    """The graph's inputs are the call's arguments, then `state`: the weights and other tensors that it reached."""

    graph: fx.Graph
    state: list[Tensor]
    values: dict[fx.Node, Any]

    def module(self) -> fx.GraphModule:
        return fx.GraphModule({}, self.graph)


class _RefuseHostReads(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (Tensor.numpy, Tensor.tolist, Tensor.__array__):
            raise Untraceable(f"it calls {func.__name__}")
        return func(*args, **(kwargs or {}))


class _Recorder(TorchDispatchMode):
    def __init__(self, arguments: Sequence[Tensor], rewrites: Rewrites) -> None:
        super().__init__()
        self.trace, self.rewrites = Trace(fx.Graph(), [], {}), rewrites
        self.nodes: dict[int, fx.Node] = {}  # by id(); `trace.values` keeps the tensors alive
        for index, argument in enumerate(arguments):
            self.last_input = self.trace.graph.placeholder(f"argument_{index}")
            self.bind(argument, self.last_input)

    def bind(self, value: Any, node: fx.Node) -> None:
        self.trace.values[node] = value
        if isinstance(value, Tensor):
            self.nodes[id(value)] = node
        elif isinstance(value, list | tuple):
            for index, item in enumerate(value):
                if item is not None:
                    self.bind(item, self.trace.graph.call_function(operator.getitem, (node, index)))

    def node(self, tensor: Tensor) -> fx.Node:
        if id(tensor) not in self.nodes:
            with self.trace.graph.inserting_after(self.last_input):
                self.last_input = self.trace.graph.placeholder(f"state_{len(self.trace.state)}")
            self.trace.state.append(tensor)
            self.bind(tensor, self.last_input)
        return self.nodes[id(tensor)]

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
        result = func(*args, **kwargs)
        # A tensor made from Python numbers must be new on every call, since later steps may write to it.
        target = aten.clone.default if func is aten.lift_fresh.default else func
        self.bind(result, self.trace.graph.call_function(target, *tree_map_only(Tensor, self.node, (args, kwargs))))
        return result


def trace(
    function: Callable[..., Sequence[Tensor]], arguments: Sequence[Tensor], rewrites: Rewrites | None = None
) -> Trace:
    """Run `function` twice, with its real effects, and return its graph if both runs did the same."""
    first, second = (_record(function, arguments, rewrites or {}) for _ in range(2))
    same_state = len(first.state) == len(second.state) and all(
        ours is theirs or torch.equal(ours, theirs) for ours, theirs in zip(first.state, second.state, strict=True)
    )
    if not same_state or str(first.graph) != str(second.graph):
        raise Untraceable("it depends on Python values that change from call to call")
    return first


def _record(function: Callable[..., Sequence[Tensor]], arguments: Sequence[Tensor], rewrites: Rewrites) -> Trace:
    arguments = [argument.clone() for argument in arguments]  # one tensor may have been given twice
    recorder = _Recorder(arguments, rewrites)
    with _RefuseHostReads(), recorder:
        results = function(*arguments)
    recorder.trace.graph.output(tuple(map(recorder.node, results)))
    return recorder.trace
