"""Which rows make a batch: a chooser picks positions in replay or a log, and stages turn those into rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import numpy as np
import torch
from torch import Tensor

from lightning_rl.data.batches import Rows
from lightning_rl.utils.arrays import Array, to_host


class Source(Protocol):
    """Replay, a log, or a view of either."""

    device: torch.device

    def __len__(self) -> int: ...
    def take(self, name: str, positions: Tensor) -> Tensor: ...
    def successors(self, positions: Tensor) -> tuple[Tensor, Tensor]: ...
    def gather(self, positions: Array, last: Tensor | None = None) -> Rows: ...


class Draws(Protocol):
    """The part of NumPy's `Generator` that a device offers too."""

    def integers(self, high: int, /, *, size: int) -> Array: ...


@dataclass
class DeviceDraws:
    """From the device's own generator, which checkpoints hold."""

    device: torch.device

    def integers(self, high: int, /, *, size: int) -> Tensor:
        return torch.randint(high, (size,), device=self.device)


@dataclass
class Draw:
    """The plan for `batches` minibatches of `size` rows. A group is the rows that stem from one chosen position."""

    source: Source  # as the rows see it
    view: Callable[[Tensor | None], Source]  # the source as other positions see it, given the group of each
    batches: int
    size: int
    chosen: np.ndarray  # for each group
    positions: Array  # of each row
    groups: Tensor | None = None  # of each row, unless each is its own
    last: Tensor | None = None  # where each row's `next_` columns come from, unless that is its own position
    planned: Rows = field(default_factory=Rows)  # what a stage's `plan` leaves for its `read`


def spread(values: np.ndarray, groups: Tensor | None) -> np.ndarray:
    """From a value for each group to one for each of its members."""
    return values if groups is None else values[to_host(groups)]


class Member:
    """What choosers and stages share."""

    follows_episodes = False  # whether replay must link each row to its successor
    follows_episodes_back = False  # and to its predecessor
    needs_host = True  # if no member does, `random` may be any `Draws`

    def read(self, draw: Draw, rows: Rows) -> Rows:
        """Change the gathered rows, or add columns to them."""
        return rows

    def state(self) -> Any:
        """Saved with the replay buffer. If it is not None, `restore` gets it back."""
        return None

    def restore(self, state: Any) -> None:
        pass


class Chooser(Member):
    most_batches: int | None = None  # that may be drawn at once

    def choose(self, source: Source, batches: int, size: int, random: np.random.Generator) -> np.ndarray:
        """`size` positions for each minibatch, end to end."""
        raise NotImplementedError


class Uniform(Chooser):
    needs_host = False

    def choose(self, source: Source, batches: int, size: int, random: Draws) -> Array:
        return random.integers(len(source), size=batches * size)


class Stage(Member):
    order: ClassVar[int] = 3  # after `Windows`, `Relabel` and `NStep`

    def groups_in(self, size: int) -> int:
        """How many positions must be chosen for a minibatch of so many rows."""
        return size

    def plan(self, draw: Draw, random: np.random.Generator) -> None:
        """Change the draw, before anything is gathered."""


class NStep(Stage):
    """A row sums up to `steps` rewards of its episode. Its discount is their product, and its successor the last's."""

    order, follows_episodes, needs_host = 2, True, False

    def __init__(self, steps: int) -> None:
        self.steps, self.summed = steps, ["reward"]

    def plan(self, draw: Draw, random: np.random.Generator) -> None:
        source = draw.source
        last = torch.as_tensor(draw.positions).to(source.device)
        sums, discount = {name: source.take(name, last) for name in self.summed}, source.take("discount", last)
        for _ in range(self.steps - 1):
            last, going = source.successors(last)
            for name, total in sums.items():
                sums[name] = total + (going * discount).view(-1, *[1] * (total.ndim - 1)) * source.take(name, last)
            discount = torch.where(going, discount * source.take("discount", last), discount)
        draw.last = last
        draw.planned.update(sums, discount=discount)

    def read(self, draw: Draw, rows: Rows) -> Rows:
        return Rows(rows | draw.planned.only((*self.summed, "discount")))


class Pipeline:
    """The chooser picks, every stage plans, the rows are gathered once, and every member reads."""

    def __init__(self, chooser: Chooser | None = None, stages: Iterable[Stage] = ()) -> None:
        self.chooser = chooser or Uniform()
        self.stages: list[Stage] = []
        self.add(*stages)

    @property
    def members(self) -> list[Member]:
        return [self.chooser, *self.stages]

    @property
    def needs_host(self) -> bool:
        return any(member.needs_host for member in self.members)

    def sum_over_steps(self, names: list[str]) -> None:
        for stage in self.stages:
            if isinstance(stage, NStep):
                stage.summed += names

    def add(self, *stages: Stage) -> None:
        self.stages = sorted([*self.stages, *stages], key=lambda stage: stage.order)

    def sample(self, source: Source, batches: int, size: int, random: Any) -> Rows:
        """So many minibatches of `size` rows, end to end."""
        groups = min([size, *(stage.groups_in(size) for stage in self.stages)])
        chosen = self.chooser.choose(source, batches, groups, random)
        draw = Draw(source, lambda _: source, batches, size, chosen, positions=chosen)
        for stage in self.stages:
            stage.plan(draw, random)
        rows = draw.source.gather(draw.positions, draw.last)
        for member in self.members:
            rows = member.read(draw, rows)
        return rows

    def state(self) -> dict[str, Any]:
        return {type(member).__name__: member.state() for member in self.members}

    def restore(self, state: dict[str, Any]) -> None:
        for member in self.members:
            if (own := state.get(type(member).__name__)) is not None:
                member.restore(own)
