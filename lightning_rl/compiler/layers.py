"""The last changes to a graph before it becomes C++: our own products where they are faster, and a quicker tanh."""

from functools import reduce
from typing import Any

import torch
from torch import Tensor, fx

from lightning_rl.compiler.products import Finish, layer, prepare_compiler, suits_processor
from lightning_rl.compiler.rewrites import MANY_ROWS
from lightning_rl.compiler.torch_internals import UNCHECKED_VIEW, changes_an_argument
from lightning_rl.compiler.tracing import Trace

aten = torch.ops.aten

PRODUCTS, WITH_BIAS = (aten.mm.default, aten.bmm.default), (aten.addmm.default, aten.baddbmm.default)
ACTIVATIONS = {aten.tanh.default: Finish.TANH, aten.relu.default: Finish.RELU}
SECOND_STEPS = {
    aten.add.Tensor: Finish.BIAS,
    aten.tanh_backward.default: Finish.TANH_SLOPE,
    aten.threshold_backward.default: Finish.RELU_SLOPE,  # if its threshold is 0
}
VIEWS = (aten.view.default, UNCHECKED_VIEW)
FEWEST_ROWS = 8  # that repay copying the right matrix
# A minimax fit of tanh(x) / x as a ratio of polynomials in x². Past the limit, rounding could carry it above 1.
TANH_LIMIT = 7.7
TANH_NUMERATOR = (1.34198259e-08, 2.06612653e-05, 0.00349899624, 0.133839804, 1.0)
TANH_DENOMINATOR = (7.80473098e-07, 0.000329103864, 0.025890207, 0.467173019, 1.0)


def with_fastest_layers(traced: Trace) -> fx.GraphModule:
    traced = traced.copy()
    graph = traced.graph
    values: dict[Any, Any] = traced.values
    for node in list(graph.nodes) if suits_processor() else ():
        if (
            node.target in PRODUCTS + WITH_BIAS
            and not node.kwargs
            and _repays(*(values[each] for each in node.args[-2:]))
        ):
            _fuse(node, values)
    for node in graph.find_nodes(op="call_function", target=aten.tanh.default):
        if (value := values[node]).dtype == torch.float32 and value.shape[:-1].numel() >= MANY_ROWS:
            with graph.inserting_before(node):
                node.replace_all_uses_with(rational_tanh(fx.Proxy(node.args[0])).node)
            graph.erase_node(node)
    return fx.GraphModule({}, graph)


def _repays(left: Tensor, right: Tensor) -> bool:
    is_read_in_place = right.stride(-1) == 1
    has_work = left.numel() and right.numel() and (left.shape[-2] >= FEWEST_ROWS or is_read_in_place)
    return left.dtype == torch.float32 and bool(has_work)


def _fuse(product: Any, values: dict[fx.Node, Any]) -> None:
    """One `layer` takes the place of the product, and of the bias and activation or the slope that follow it."""
    *operands, left, right = product.args
    chain, finish, call = [product], Finish.BIAS if operands else Finish.NOTHING, product.graph.call_function
    shape = flat = values[product].shape

    def fits(node: Any) -> bool:
        value: Any = values.get(node)
        is_alike = isinstance(value, Tensor) and value.dtype == torch.float32 and value.shape[-1:] == shape[-1:]
        return is_alike and node not in chain and torch.broadcast_shapes(value.shape, shape) == shape

    if not all(map(fits, operands)):
        return
    while (user := _next_step(chain[-1])) is not None:
        if finish is Finish.NOTHING and user.target in VIEWS and values[user].shape[-2:] == shape[-2:]:
            shape = values[user].shape  # `vmap` merges the dimensions in front, and parts them again
        elif finish is Finish.NOTHING and user.target in SECOND_STEPS and fits(user.args[1]) and not any(user.args[2:]):
            finish, operands = SECOND_STEPS[user.target], [user.args[1]]
        elif finish is Finish.BIAS and user.target in ACTIVATIONS:
            finish = ACTIVATIONS[user.target]
        else:
            break
        chain.append(user)
    prepare_compiler()
    *replaced, last = chain
    with product.graph.inserting_before(last):
        operand = operands[0] if operands else None
        if operand is not None:
            sizes = (1, *values[operand].shape)[-2:]
            operand = call(aten.expand.default, (operand, [*shape[:-2], *sizes]))
            operand = call(aten.expand.default, (call(aten.reshape.default, (operand, [*flat[:-2], *sizes])), [*flat]))
        last.target, last.args = aten.view.default, (call(layer, (left, right, operand, finish.value)), list(shape))
    for node in reversed(replaced):
        node.graph.erase_node(node)


def _next_step(node: fx.Node) -> Any:
    """Its only user, if that takes it as its first argument, and nothing is changed in place in between."""
    if len(node.users) != 1 or (user := next(iter(node.users))).kwargs or user.args[:1] != (node,):
        return None
    while (node := node.next) is not user:
        if changes_an_argument(node.target):
            return None
    return user


def rational_tanh(values: Any) -> Any:
    """Within 6e-7 of tanh, relatively, and several times as fast as the compiler's own."""
    values = values.clamp(-TANH_LIMIT, TANH_LIMIT)
    square = values * values
    return values * _polynomial(TANH_NUMERATOR, square) / _polynomial(TANH_DENOMINATOR, square)


def _polynomial(coefficients: tuple[float, ...], values: Tensor) -> Tensor:
    first, second, *others = coefficients
    return reduce(lambda total, term: total * values + term, others, first * values + second)
