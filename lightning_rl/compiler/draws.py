"""Takes random draws out of a graph. They are then made before each call, in the same order, and passed in."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx

from lightning_rl.compiler.numpy_program import is_random
from lightning_rl.compiler.tracing import Graph, Trace, Untraceable

Draw = Callable[[], Tensor]


def has_own_generator(node: fx.Node) -> bool:
    return any(each.op == "get_attr" for each in node.all_input_nodes)


def drawing_outside(
    backend: Callable[[Trace, Sequence[Tensor]], Graph], traced: Trace, columns: Sequence[Tensor]
) -> Graph:
    """For a backend that knows no generator but torch's own."""
    if not traced.generators:
        return backend(traced, columns)
    rest, draws = lifted(traced, has_own_generator)
    graph = backend(rest, [*columns, *(draw() for draw in draws)])
    return lambda *batch: graph(*batch, *[draw() for draw in draws])


def lifted(traced: Trace, wanted: Callable[[fx.Node], bool]) -> tuple[Trace, list[Draw]]:
    """A copy whose last arguments are the results of these draws. `wanted` must cover those with own generators."""
    traced = traced.copy()
    graph, values, draws = traced.graph, traced.values, []
    *_, last = (node for node in graph.find_nodes(op="placeholder") if node.name.startswith("argument"))
    for node in [node for node in graph.nodes if is_random(node) and wanted(node)]:
        name = getattr(node.target, "overloadpacket").__name__  # noqa: B009
        draws.append(_draw(node, values, traced.generators, has_template=name.endswith(("_", "_like"))))
        with graph.inserting_after(last):
            last = graph.placeholder(f"argument_drawn_{len(draws)}")
        values[last] = values[node]
        if name.endswith("_"):
            node.target, node.args, node.kwargs = torch.ops.aten.copy_.default, (node.args[0], last), {}
        else:
            node.replace_all_uses_with(last)
            graph.erase_node(node)
    for node in graph.find_nodes(op="get_attr", sort=False):
        graph.erase_node(node)
    return replace(traced, generators={}), draws


def _draw(node: Any, values: dict[fx.Node, Any], generators: dict[str, Any], *, has_template: bool) -> Draw:
    """A template is a first argument of which only the layout counts."""

    def generator(argument: Any) -> Any:
        if argument.op != "get_attr":
            raise Untraceable(f"it gives {node.target} a tensor of parameters")
        return generators[argument.target]

    operator, (args, kwargs) = node.target, fx.node.map_arg((node.args[has_template:], node.kwargs), generator)
    if not has_template:
        return partial(operator, *args, **kwargs)
    like = values[node.args[0]]
    blank = partial(torch.empty_strided, like.shape, like.stride(), dtype=like.dtype, device=like.device)
    return lambda: operator(blank(), *args, **kwargs).contiguous()
