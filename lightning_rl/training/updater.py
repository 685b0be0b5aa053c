"""Runs an algorithm's `update`, eagerly or compiled, and keeps what it tracks."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from lightning.pytorch.core.optimizer import LightningOptimizer
from torch import Tensor

from lightning_rl.compiler.backends import captures_rounds
from lightning_rl.compiler.graphs import Graphs
from lightning_rl.compiler.reachable import HiddenFromTracer
from lightning_rl.compiler.stack import StackedGraphs, Stacks
from lightning_rl.compiler.torch_internals import clip_norm
from lightning_rl.compiler.tracing import Graph, refuse_recording
from lightning_rl.data.batches import like, rows_at
from lightning_rl.model.model import Model
from lightning_rl.model.optimizers import Optimizer, stock_step
from lightning_rl.runs.metrics import Metrics
from lightning_rl.runs.progress import Progress
from lightning_rl.runs.ranks import Ranks
from lightning_rl.utils.errors import InputError

PIECE_ROWS, FEWEST_PIECES = 2048, 8
Measurements = tuple[tuple[str, ...], Tensor]  # the names of what an update tracked, and their values
Loss = Tensor | Callable[[], Tensor]


class Updater(HiddenFromTracer):
    def __init__(self, model: Model) -> None:
        self.model = model
        self.start(Ranks())
        self._measured: dict[str, Tensor] | None = None  # while an update runs
        self._learns = True

    def start(self, ranks: Ranks) -> None:
        self.ranks, self.metrics, self.graphs = ranks, Metrics(ranks), Graphs(self.model)
        self.small_graphs = Graphs(self.model, "The work between updates")  # whose failure leaves the update alone
        self.compile(False)

    def compile(self, wanted: bool) -> None:
        self.compiles = wanted
        self.graphs.forget()
        self.small_graphs.forget()
        self.stacked: StackedGraphs | None = None
        self._pieced: set[Graph] = set()
        self._names: dict[Any, tuple[str, ...]] = {}

    def stack(self, stacks: Stacks, batch_size: int, *, compiles: bool) -> None:
        """After `compile`, whose choice holds for whatever cannot be stacked."""
        rates = [rate.tensor for each in self.model.optimizer_set.members for rate in getattr(each, "rates", ())]
        work = batch_size * sum(each.numel() for each in self.model.parameters())
        lane = stacks.join(self.model.team_name, [*self.learned_tensors(), *rates], work, compiles=compiles)
        self.stacked = StackedGraphs(self.model, lane, self.graphs if self.compiles else None)

    def drop_outdated(self, progress: Progress, *, modes: bool) -> None:
        for graphs in filter(None, (self.graphs, self.stacked)):
            graphs.drop_outdated(progress.updates, modes=modes)
        self.small_graphs.drop_outdated(progress.steps, modes=False)

    def run(self, batch: Any, flags: dict[str, bool]) -> None:
        if not (self.compiles or self.stacked):
            self.metrics.add(*self.measure(batch, flags))
            return
        key = type(batch), *flags.items()
        names = None

        def update(*columns: Tensor) -> list[Tensor]:
            nonlocal names
            names, values = self.measure(like(batch, columns), flags)
            return [values]

        [values] = (self.stacked or self.graphs).run(key, update, batch)
        if names is not None:  # else a graph ran, and measured what its recording did
            self._names[key, batch[0].shape] = names
        self.metrics.add(self._names[key, batch[0].shape], values)

    def measure(self, batch: Any, flags: dict[str, bool], *, learn: bool = True) -> Measurements:
        """Run `update` eagerly, and return what it tracked. Without `learn`, `minimize` takes no step."""
        measured: dict[str, Tensor] = {}
        self._measured, self._learns = measured, learn
        try:
            self.model.update(self.model.with_history(batch), **flags)
        finally:
            self._measured, self._learns = None, True
        values = [value.float() for value in measured.values()]
        return tuple(measured), torch.stack(values) if values else torch.zeros(0, device=self.model.device)

    def in_pieces(self, function: Graph, columns: Sequence[Tensor]) -> list[Tensor]:
        """A function of rows, without gradients. On a CPU many rows go in pieces that fit its cache, compiled.

        Once a function has been compiled for that, fewer rows are filled up to a piece.
        """
        key, rows = (function, len(columns)), len(columns[0])
        if self.model.device.type != "cpu" or (rows < FEWEST_PIECES * PIECE_ROWS and function not in self._pieced):
            return list(function(*columns))
        if self.compiles:
            self._pieced.add(function)
        if self.compiles and rows % PIECE_ROWS:
            columns = [rows_at(each, torch.arange(rows + -rows % PIECE_ROWS).clamp(max=rows - 1)) for each in columns]
        pieces = zip(*(column.contiguous().split(PIECE_ROWS) for column in columns), strict=True)
        results = [self.graphs.run(key, function, each) if self.compiles else function(*each) for each in pieces]
        return [torch.cat(parts)[:rows] for parts in zip(*results, strict=True)]

    def captured(self, function: Callable[..., Tensor | None], *columns: Tensor) -> Any:
        """A method of many small operations. On a GPU, launching those one by one takes longer than they do."""
        is_wanted = self.compiles and columns[0].is_cuda and captures_rounds(self.model)
        if not is_wanted or any(each.requires_grad for each in columns):
            return function(*columns)

        def listed(*inputs: Tensor) -> list[Tensor]:
            result = function(*inputs)
            return [] if result is None else [result]

        results = self.small_graphs.run(function, listed, columns)
        return results[0] if results else None

    def descend(self, loss: Loss, optimizer: torch.optim.Optimizer, tag: str) -> None:
        optimizer = optimizer.optimizer if isinstance(optimizer, LightningOptimizer) else optimizer
        first = [loss if isinstance(loss, Tensor) else loss()]
        self.track(tag, first[0])
        if not self._learns:
            return
        if optimizer not in self.model.optimizer_set.stepped:
            self._meet(optimizer, tag)
        if isinstance(optimizer, Optimizer) and optimizer.has_own_step:
            with torch.autocast(first[0].device.type, enabled=False):
                optimizer.descend(self._gradients(first[0], optimizer, tag))
            return
        refuse_recording(f"it uses torch's own step of {type(optimizer).__name__}")

        def evaluate() -> tuple[Tensor, dict[Tensor, Tensor]]:
            if not first and isinstance(loss, Tensor):
                raise InputError(f"{type(optimizer).__name__} works out the loss again, so give `minimize` a function.")
            value = first.pop() if first else loss()  # type: ignore[operator]
            with torch.autocast(value.device.type, enabled=False):
                return self.ranks.mean([value])[0], self._gradients(value, optimizer, tag)

        stock_step(optimizer, evaluate)

    def track(self, tag: str, value: Tensor | float) -> None:
        if not isinstance(value, Tensor):
            value = torch.full((), float(value), device=self.model.device)
        if self._measured is None:
            refuse_recording("it calls `track`")
            self.metrics.add((tag,), value.detach().float().reshape(1).to(self.model.device))
        else:
            self._measured[tag] = value.detach()

    def tracked(self, tag: str) -> Tensor | None:
        """So far in the update that is running."""
        return (self._measured or {}).get(tag)

    def learned_tensors(self) -> Iterator[Tensor]:
        """Every tensor that an update may change."""
        yield from (*self.model.parameters(), *self.model.buffers(), *self.model.optimizer_set.tensors())

    def _meet(self, optimizer: torch.optim.Optimizer, tag: str) -> None:
        self.model.optimizer_set.stepped.add(optimizer)
        if optimizer not in self.model.optimizer_set.members:
            warnings.warn(
                f"The {type(optimizer).__name__} of {tag} is not saved with the run, so resuming will not be exact. "
                "Make it in `build`, and keep it in an attribute.",
                stacklevel=4,
            )

    def _gradients(self, loss: Tensor, optimizer: torch.optim.Optimizer, tag: str) -> dict[Tensor, Tensor]:
        """Averaged over the devices, and clipped."""
        parameters = [each for group in optimizer.param_groups for each in group["params"] if each.requires_grad]
        if not parameters:  # all are frozen
            return {}
        found = torch.autograd.grad(loss, parameters, allow_unused=True)
        reached = [parameter for parameter, each in zip(parameters, found, strict=True) if each is not None]
        if not reached:
            warnings.warn(f"{tag} depends on none of its optimiser's parameters, so it trains nothing.", stacklevel=4)
            return {}
        gradients = self.ranks.mean([each for each in found if each is not None])
        if (limit := getattr(optimizer, "max_grad_norm", None)) is not None:
            gradients = clip_norm(gradients, limit)
        return dict(zip(reached, gradients, strict=True))
