"""Runs that take turns in one process meet at their graphs, which then run once for all of them.

A stack has a fixed number of lanes, and always works out all of them. So no run's arithmetic depends on the others.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from lightning_rl.compiler.backends import cuda_graph, interpreted_code, native_code
from lightning_rl.compiler.evening import evened
from lightning_rl.compiler.graphs import Graphs
from lightning_rl.compiler.torch_internals import copy_each, has_memory_to_itself, writes_to
from lightning_rl.compiler.tracing import Graph, Rewrites, Trace, preserved, record
from lightning_rl.compiler.vectorizing import REWRITES_OF_MANY, REWRITES_OF_ONE, General, generalized, vectorized
from lightning_rl.utils.messages import log
from lightning_rl.utils.turns import Task, current_task, learning

NOT_STACKED = "Updates are not stacked, because"
ALIGNMENT = 512  # bytes, as for a tensor of its own: libraries choose their kernels by it
# On a CPU, lanes share the overhead of a call. Past so many weights times rows it is slight, and empty lanes cost.
LANES, LANES_OF_LARGE, MOST_WORK = 8, 2, 2**23


@dataclass
class Stacks:
    """Those of one process."""

    size: int  # the most runs that there are at once
    on_refusal: Callable[[], None] = lambda: None  # a run has found that it cannot be stacked
    stacks: list["Stack"] = field(default_factory=list)
    waiting: dict[Task, "Lane"] = field(default_factory=dict)

    def join(self, kind: Hashable, tensors: Iterable[Tensor], work: int, *, compiles: bool) -> "Lane":
        """Give the calling task a lane beside runs of its `kind`, and move its tensors there."""
        moved = [each for each in dict.fromkeys(tensors) if has_memory_to_itself(each)]
        kind = kind, work, compiles, _layouts(moved)
        stack = next((each for each in self.stacks if each.kind == kind and None in each.lanes), None)
        if stack is None:
            self.stacks = [each for each in self.stacks if any(each.lanes)]
            width = (
                self.size if any(not each.is_cpu for each in moved) else LANES if work <= MOST_WORK else LANES_OF_LARGE
            )
            self.stacks.append(stack := Stack(kind, moved, width, compiles=compiles))
        return Lane(self, stack, moved)

    def advance(self, task: Task) -> None:
        """Run the graph that this task waits for, and then each task that it served, until that waits again."""
        first = self.waiting[task]
        assert first.awaited is not None
        lanes = [each for each in first.stack.lanes if each is not None and each.awaited is first.awaited]
        first.awaited.run(lanes)
        for lane in lanes:
            lane.task.resume()

    def release(self, task: Task) -> None:
        self.waiting.pop(task, None)
        for stack in self.stacks:
            stack.lanes = [None if each is None or each.task is task else each for each in stack.lanes]


STACKS: ContextVar[Stacks | None] = ContextVar("stacks", default=None)


class Stack:
    def __init__(self, kind: Hashable, tensors: list[Tensor], width: int, *, compiles: bool) -> None:
        self.kind, self.width, self.compiles = kind, width, compiles
        self.tensors = [_repeated(each, width) for each in tensors]
        self.lanes: list[Lane | None] = [None] * width
        self.graphs: dict[Hashable, _Shared | Exception] = {}


class Lane:
    def __init__(self, stacks: Stacks, stack: Stack, tensors: list[Tensor]) -> None:
        task = current_task()
        assert task is not None
        self.task, self.stack, self.index, self.stacks = task, stack, stack.lanes.index(None), stacks
        stack.lanes[self.index] = self
        for tensor, stacked in zip(tensors, stack.tensors, strict=True):
            # Through DLPack it gets a storage of its own size, so that a checkpoint holds no other run's weights.
            tensor.data = torch.from_dlpack(stacked[self.index].copy_(tensor.detach()))
        self._homes = {_whereabouts(each): number for number, each in enumerate(tensors)}
        self.awaited: _Shared | None = None
        self.inputs: list[Tensor] = []
        self.results: Sequence[Tensor] = ()

    def graph(self, traced: Trace, columns: Sequence[Tensor]) -> Graph:
        """A backend, as `native_code` is. What lies outside the stack is copied in and out with each call."""
        device, graphs = columns[0].device, self.stack.graphs
        general, homes = generalized(traced, device), [self._homes.get(_whereabouts(each)) for each in traced.state]
        loose = [each.detach() for each, home in zip(traced.state, homes, strict=True) if home is None]
        loose.append(general.numbers)
        arguments = [*columns, *(draw() for draw in general.draws)]
        key = str(general.graph), *homes, _layouts([*arguments, *loose])
        if key not in graphs:
            try:
                graphs[key] = _Shared(self.stack, general, arguments, loose, [*homes, None])
            except Exception as error:  # the others need not try again
                graphs[key] = error
        if isinstance(shared := graphs[key], Exception):
            raise shared

        def meet(*batch: Tensor) -> Sequence[Tensor]:
            self.inputs, self.awaited = [*batch, *[draw() for draw in general.draws], *loose], shared
            self.stacks.waiting[self.task] = self
            self.task.wait(device)
            self.awaited = None
            return self.results

        return meet


class StackedGraphs(Graphs):
    """What cannot be stacked goes to `alone`, or without that runs eagerly."""

    def __init__(self, model: nn.Module, lane: Lane, alone: Graphs | None) -> None:
        super().__init__(model)
        self.lane, self.alone = lane, alone

    def state(self) -> dict[str, Any]:
        return super().state() | {"compiles": self.lane.stack.compiles}

    def _rewrites(self, columns: list[Tensor]) -> Rewrites:
        return REWRITES_OF_ONE

    def _build(self, traced: Trace, columns: list[Tensor]) -> Graph:
        return self.lane.graph(traced, columns)

    def _otherwise(self, key: Hashable, function: Graph, columns: Sequence[Tensor]) -> Sequence[Tensor]:
        results = self.alone.run(key, function, columns) if self.alone else function(*columns)
        if not self._has_warned:
            self._has_warned = True
            log.warning(f"{NOT_STACKED} {self.failure}.")
            self.lane.stacks.on_refusal()
        return results


class _Shared:
    """One graph of a stack. A lane that nobody uses works on what it last held."""

    def __init__(
        self, stack: Stack, general: General, arguments: list[Tensor], loose: list[Tensor], homes: list[int | None]
    ) -> None:
        self.stack, device = stack, arguments[0].device
        self.arguments = [torch.stack([each.detach()] * stack.width) for each in arguments]
        copies = [_repeated(each, stack.width) for each in loose]
        self.rows = [each.unbind() for each in (*self.arguments, *copies)]
        self.kept = [stack.tensors[home] for home in homes if home is not None]
        unplaced, function = iter(copies), vectorized(general.graph)
        state = [next(unplaced) if home is None else stack.tensors[home] for home in homes]
        writes, faster = list(map(writes_to, copies)), REWRITES_OF_MANY if stack.compiles else {}
        rewrites = evened(faster, compiles=stack.compiles) if device.type == "cpu" else {}
        with torch.autocast(device.type, enabled=False), preserved(state, device):
            traced = record(lambda *batch: function(*batch, *state), self.arguments, nn.Module(), rewrites)
            changed = enumerate(zip(map(writes_to, copies), writes, strict=True), len(arguments))
            self.written = [index for index, (now, before) in changed if now != before]
            compiler = cuda_graph if device.type == "cuda" else native_code
            self.graph = (compiler if stack.compiles else interpreted_code)(traced, self.arguments)

    @torch.no_grad()
    def run(self, lanes: list[Lane]) -> None:
        indexes, inputs = [lane.index for lane in lanes], list(zip(*(lane.inputs for lane in lanes), strict=True))
        for rows, values in zip(self.rows, inputs, strict=True):
            copy_each([rows[index] for index in indexes], values)
        absent = [lane.index for lane in self.stack.lanes if lane is not None and lane.awaited is not self]
        kept = [(each, each[absent]) for each in self.kept] if absent else []
        with learning():
            results = [each.unbind() for each in self.graph(*self.arguments)]
        for tensor, before in kept:
            tensor[absent] = before
        for number in self.written:
            copy_each(list(inputs[number]), [self.rows[number][index] for index in indexes])
        for lane in lanes:
            lane.results = [each[lane.index] for each in results]


def _repeated(tensor: Tensor, width: int) -> Tensor:
    """A copy for each lane, and each of them aligned."""
    size, step = tensor.numel(), ALIGNMENT // tensor.element_size()
    rows = tensor.new_empty((width, size + -size % step))[:, :size]
    return rows.view(width, *tensor.shape).copy_(tensor.detach()).detach()


def _layouts(tensors: list[Tensor]) -> Hashable:
    return tuple((each.shape, each.dtype, each.device) for each in tensors)


def _whereabouts(tensor: Tensor) -> Hashable:
    return tensor.data_ptr(), tensor.shape, tensor.dtype, tensor.is_contiguous()
