"""How a fast path proves itself against plain torch while a run goes. No check leaves a mark on the run."""

from collections.abc import Sequence
from itertools import zip_longest

import torch
from torch import Tensor, nn

from lightning_rl.compiler.assumptions import name_of
from lightning_rl.compiler.tracing import Graph, Mismatch, Trace, preserved

FIRST_INSPECTION, MOST_CALLS_BETWEEN = 16, 32_768
SHARE_OF_A_CHANGE = 0.02  # by which a compiled step may differ from the eager one
SHARE_OF_A_RESULT = 1e-3
NUDGES = 6
SQUARED_ROUNDING = 1e-18  # what Adam keeps of a gradient that cancels, such as that of a bias before BatchNorm


class Inspections:
    """Often at first, and then so seldom that they cost under 1% of the calls in between."""

    def __init__(self) -> None:
        self._interval = self._left = FIRST_INSPECTION

    def is_due(self) -> bool:
        self._left -= 1
        if self._left:
            return False
        self._interval = self._left = min(4 * self._interval, MOST_CALLS_BETWEEN)
        return True


def require_same_trace(used: Trace, fresh: Trace, model: nn.Module) -> None:
    """For what no assumption covers, such as a global variable."""
    if used.equals(fresh):
        return
    steps = zip_longest(*((node.format_node() for node in each.graph.nodes) for each in (used, fresh)))
    step = next((node for node, (ours, theirs) in zip(fresh.graph.nodes, steps, strict=False) if ours != theirs), None)
    tensors = (theirs for ours, theirs in zip(used.state, fresh.state, strict=False) if ours is not theirs)
    where = f"at its step {step.name}" if step else f"in {name_of(next(tensors), model)}"
    raise Mismatch(f"it now differs from its recording, {where}")


def require_same_results(
    graph: Graph, function: Graph, columns: Sequence[Tensor], state: list[Tensor], model: nn.Module
) -> None:
    """Run both from the same weights and random numbers, and compare what they return and how they change `state`.

    Adam turns a gradient that is only rounding error into a full step. So where the two differ, the eager function runs
    again from weights and rows nudged in their last digits, to learn how much of a difference rounding explains.
    """
    expected, found = (_outcome(each, columns, state) for each in (function, graph))
    results = len(expected) - len(state)
    allowed = [SHARE_OF_A_RESULT * (_size(each) + 1e-3) for each in expected[:results]]
    # A buffer may hold nothing but rounding error, as the running mean of centred features does.
    least = {id(buffer): 4 * buffer.numel() ** 0.5 for buffer in model.buffers()}
    allowed += [
        SHARE_OF_A_CHANGE * _size(change) + 4 * _resolution(tensor.dtype) * max(_size(tensor), least.get(id(tensor), 0))
        for change, tensor in zip(expected[results:], state, strict=True)
    ]
    errors = list(map(_distance, found, expected))
    wrong = [index for index, error in enumerate(errors) if error > max(allowed[index], SQUARED_ROUNDING)]
    for seed in range(NUDGES):
        if wrong:
            nudged = _outcome(function, columns, state, torch.Generator().manual_seed(seed))
            wrong = [
                each for each in wrong if errors[each] > allowed[each] + 4 * _distance(nudged[each], expected[each])
            ]
    if wrong:
        changed = [state[index - results] for index in wrong if index >= results]
        first = next((each for each in changed if isinstance(each, nn.Parameter)), changed[0] if changed else None)
        what = "what it measures" if first is None else name_of(first, model)
        raise Mismatch(f"compiled, it differs from plain torch in {what}")


def _outcome(
    function: Graph, columns: Sequence[Tensor], state: list[Tensor], nudging: torch.Generator | None = None
) -> list[Tensor]:
    """The function's results, and then the change in each tensor of the state."""
    device = columns[0].device
    dtype = torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else torch.float32

    def nudge(tensor: Tensor) -> Tensor:
        noise = torch.randn(tensor.shape, generator=nudging).to(tensor.device)
        return tensor.mul_(1 + max(1e-6, _resolution(dtype)) * noise)

    with preserved(state, device):
        for tensor in state if nudging else ():
            if isinstance(tensor, nn.Parameter) and tensor.is_floating_point():
                nudge(tensor.detach())
        rows = [column.clone() for column in columns]
        for column in rows if nudging else ():
            if column.is_floating_point():  # whole numbers may be choices
                column.copy_(torch.where(column == column.round(), column, nudge(column.clone())))
        before = list(map(_numbers, state))
        results = function(*rows)
        return [*map(_numbers, results), *(_numbers(now) - was for now, was in zip(state, before, strict=True))]


def _numbers(tensor: Tensor) -> Tensor:
    """A copy in which infinities and NaN are large numbers, so that equal ones cancel."""
    real = torch.view_as_real(tensor.detach()) if tensor.is_complex() else tensor.detach()
    return real.double().nan_to_num(1e100, 2e100, -2e100)


def _size(tensor: Tensor) -> float:
    numbers = _numbers(tensor)
    return float(numbers.where(numbers.abs() < 1e99, 0).norm())


def _distance(ours: Tensor, theirs: Tensor) -> float:
    return float((ours - theirs).norm())


def _resolution(dtype: torch.dtype) -> float:
    return torch.finfo(dtype).eps if dtype.is_floating_point else 0.0
