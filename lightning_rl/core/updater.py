"""Runs an algorithm's `update`, eagerly or compiled, and keeps what it tracks."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from lightning_rl.compiler.tracing import Graph, Untraceable
from lightning_rl.compiler.update import CompiledUpdate, Measurements, Update, compile_graph
from lightning_rl.core.model import Model
from lightning_rl.core.optimizers import Optimizer
from lightning_rl.runs.metrics import Metrics
from lightning_rl.runs.ranks import Ranks

PIECE_ROWS, FEWEST_PIECES = 2048, 8


class Updater:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.compiled: Update | None = None
        self.start(Ranks())
        self._measured: dict[str, Tensor] | None = None  # while an update runs
        self._learns = True
        self._graphs: dict[Any, Graph] = {}

    def start(self, ranks: Ranks) -> None:
        self.ranks, self.metrics = ranks, Metrics(ranks)

    def compile(self, wanted: bool) -> None:
        self.compiled = CompiledUpdate(self.measure, self.learned_tensors, self.model.device) if wanted else None
        self._graphs.clear()

    def run(self, batch: Any, flags: dict[str, bool]) -> None:
        self.metrics.add(*(self.compiled or self.measure)(batch, flags))

    def measure(self, batch: Any, flags: dict[str, bool], *, learn: bool = True) -> Measurements:
        """Run `update` eagerly, and return what it tracked. Without `learn`, `minimize` takes no step."""
        measured: dict[str, Tensor] = {}
        self._measured, self._learns = measured, learn
        try:
            self.model.update(batch, **flags)
        finally:
            self._measured, self._learns = None, True
        return tuple(measured), torch.stack([value.float() for value in measured.values()])

    def in_pieces(self, function: Graph, columns: Sequence[Tensor]) -> list[Tensor]:
        """A function of rows, without gradients. On a CPU many rows go in pieces that fit its cache, compiled."""
        if self.model.device.type != "cpu" or len(columns[0]) < FEWEST_PIECES * PIECE_ROWS:
            return list(function(*columns))
        pieces = list(zip(*(column.contiguous().split(PIECE_ROWS) for column in columns), strict=True))
        if self.compiled and function not in self._graphs:
            self._graphs[function] = function
            with suppress(Untraceable):  # the update then says so, if it has the same trouble
                self._graphs[function] = compile_graph(function, pieces[0], self.learned_tensors(), self.model.device)
        graph = self._graphs.get(function, function)
        results = [(graph if len(piece[0]) == PIECE_ROWS else function)(*piece) for piece in pieces]
        return list(map(torch.cat, zip(*results, strict=True)))

    def descend(self, loss: Tensor, optimizer: Optimizer) -> None:
        if not self._learns:
            return
        with torch.autocast(loss.device.type, enabled=False):
            gradients = torch.autograd.grad(loss, optimizer.parameters, allow_unused=True)
            reached = [
                parameter for parameter, each in zip(optimizer.parameters, gradients, strict=True) if each is not None
            ]
            optimizer.descend(reached, self.ranks.mean([each for each in gradients if each is not None]))

    def track(self, tag: str, value: Tensor | float) -> None:
        if not isinstance(value, Tensor):
            value = torch.full((), float(value), device=self.model.device)
        if self._measured is None:
            self.metrics.add((tag,), value.detach().float().reshape(1))
        else:
            self._measured[tag] = value.detach()

    def refuse_in_graph(self, reason: str) -> None:
        """For something that a compiled update would get wrong."""
        if self._measured is not None and self.compiled and not getattr(self.compiled, "failed", False):
            raise Untraceable(reason)

    def learned_tensors(self) -> Iterator[Tensor]:
        """Every tensor that an update may change."""
        yield from self.model.state_dict().values()
        for optimizer in self.model.configure_optimizers():
            for state in optimizer.state.values():
                yield from state.values()
