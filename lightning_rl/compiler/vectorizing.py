"""Turns one run's trace into a function of many runs' tensors, which have a further dimension in front."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx

from lightning_rl.compiler.draws import Draw, lifted
from lightning_rl.compiler.rewrites import CPU_REWRITES
from lightning_rl.compiler.torch_internals import CONVERSION, FUSED_ADAM, NORM_OF_EACH, ON_EACH, UNCHECKED_VIEW
from lightning_rl.compiler.tracing import Rewrites, Trace

aten = torch.ops.aten

# Each has a form that takes tensors for its numbers, so that runs with another `tau` or `gamma` share a graph.
TAKE_NUMBERS = {"add", "sub", "rsub", "mul", "div", "lerp", "clamp", "clamp_min", "clamp_max", "lt", "le", "gt", "ge"}
BLANKS = (aten.zeros.default, aten.ones.default, aten.full.default, aten.empty.memory_format)


class General(NamedTuple):
    """The graph's inputs are the trace's arguments, the results of `draws`, the trace's state, and `numbers`."""

    graph: fx.Graph
    draws: list[Draw]
    numbers: Tensor


def generalized(traced: Trace, device: torch.device) -> General:
    """Without what is the run's own."""
    rest, draws = lifted(traced, lambda _: True)
    graph, numbers = rest.graph, list[float]()
    with graph.inserting_after(graph.find_nodes(op="placeholder")[-1]):
        given = graph.placeholder("numbers")

    def as_input(value: Any) -> Any:
        if not isinstance(value, float | int):
            return value
        numbers.append(value)
        return graph.call_function(aten.select.int, (given, 0, len(numbers) - 1))

    for node in list(graph.nodes):
        if _takes_numbers(node, rest.values):
            with graph.inserting_before(node):
                node.target, node.args = node.target.overloadpacket.Tensor, tuple(map(as_input, node.args))
    return General(graph, draws, torch.tensor(numbers, dtype=torch.float32, device=device))


def _takes_numbers(node: Any, values: dict[fx.Node, Any]) -> bool:
    name, _, form = str(node.target).removeprefix("aten.").partition(".")
    if name.rstrip("_") not in TAKE_NUMBERS or form not in ("Tensor", "Scalar", "default") or node.kwargs:
        return False
    return any(isinstance(each, float) for each in node.args) and values[node.args[0]].dtype == torch.float32


class _OneOfMany(fx.Interpreter):
    """Runs under `vmap`."""

    def placeholder(self, target: Any, args: Any, kwargs: Any) -> Any:
        self.own = super().placeholder(target, args, kwargs)
        return self.own

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if target in (aten.view.default, UNCHECKED_VIEW):  # the strides may be others by now
            return args[0].reshape(args[1])
        if target in (aten.addmm.default, aten.baddbmm.default) and not kwargs:  # `vmap` would scale both terms by 1
            return (torch.mm if target is aten.addmm.default else torch.bmm)(*args[1:]) + args[0]
        if target is aten.lerp_.Tensor:  # `vmap` would loop over the runs
            return args[0].copy_(torch.lerp(*args))
        result = target(*args, **kwargs)
        if target in BLANKS:  # later steps may write to it, so each run needs its own
            return self.own.new_empty(result.shape, dtype=result.dtype, device=result.device).copy_(result)
        return result


def vectorized(graph: fx.Graph) -> Callable[..., Sequence[Tensor]]:
    def run(*inputs: Tensor) -> Sequence[Tensor]:
        interpreter = _OneOfMany(fx.GraphModule({}, graph))
        interpreter.extra_traceback = False
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):  # of steps for which `vmap` has only a loop
            return [each.clone() for each in torch.vmap(interpreter.run)(*inputs)]

    return run


def _on_each(operation: Callable[..., Tensor], *, in_place: bool) -> Callable[..., Any]:
    def rewrite(tensors: list[Tensor], *others: Any) -> Any:
        results = [
            operation(tensor, *(each[index] if isinstance(each, list) else each for each in others))
            for index, tensor in enumerate(tensors)
        ]
        return None if in_place else results

    return rewrite


def _dropout(values: Tensor, share: float, is_training: bool | None) -> Any:
    """CUDA's kernel draws and multiplies at once."""
    if is_training is False or share == 1:
        return NotImplemented
    kept = torch.ops.lightning_rl.kept_like(values, share)
    return values * kept * (1 / (1 - share)), kept


def _normal(mean: Tensor, deviation: Tensor, **options: Any) -> Tensor:
    """This and `_choice` draw as torch does, from distributions that are the same for all runs."""
    shape = torch.broadcast_shapes(mean.shape, deviation.shape)
    return mean.new_empty(shape).normal_(**options) * deviation + mean


def _choice(weights: Tensor, count: int, replacement: bool = False, **options: Any) -> Any:
    if count != 1:
        return NotImplemented
    return (weights / torch.empty_like(weights).exponential_(**options)).argmax(dim=-1, keepdim=True)


def _whole_numbers(values: Tensor, **options: Any) -> Any:
    """A run that has diverged must not stop the others with an index that was NaN."""
    if options.get("dtype") != torch.int64 or not values.is_floating_point():
        return NotImplemented
    return values.new_empty(values.shape, dtype=torch.int64).copy_(values.nan_to_num(0, 0, 0))


_library = torch.library.Library("lightning_rl", "FRAGMENT")
_library.define("kept_like(Tensor values, float share) -> Tensor", tags=[torch.Tag.nondeterministic_seeded])
_library.impl(
    "kept_like", lambda values, share: aten.native_dropout(values, share, True)[1], "CompositeExplicitAutograd"
)

# For recording one run: `vmap` knows none of the operations on lists.
REWRITES_OF_ONE: Rewrites = {
    FUSED_ADAM: CPU_REWRITES[FUSED_ADAM],
    NORM_OF_EACH: CPU_REWRITES[NORM_OF_EACH],
    **{key: _on_each(each, in_place=each.__name__.endswith("_")) for key, each in ON_EACH.items()},
    aten.native_dropout.default: _dropout,
    aten.normal.Tensor_Tensor: _normal,
    aten.multinomial.default: _choice,
    CONVERSION: _whole_numbers,
}
# For recording all of them, on a CPU.
REWRITES_OF_MANY: Rewrites = {aten.bmm.default: CPU_REWRITES[aten.bmm.default]}
