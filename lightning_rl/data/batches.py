"""The shapes that experience takes on its way to an update."""

from collections import namedtuple
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

Batch = TypeVar("Batch", bound=tuple[Tensor, ...])

# What every update is made from, with raw observations and rewards. Each `next_` column describes the successor.
TRANSITION_COLUMNS = ("vector", "pixels", "action", "reward", "discount", "next_vector", "next_pixels")
NUMPY_TYPES = (torch.float32, torch.float64, torch.int64, torch.uint8, torch.bool)


class Rows(dict[str, Tensor]):
    """Experience as named columns of equal length. A column can also be read as an attribute."""

    def __getattr__(self, name: str) -> Tensor:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    @property
    def count(self) -> int:
        return next(iter(self.values())).shape[0]

    def map(self, change: Callable[[Tensor], Tensor]) -> "Rows":
        return Rows({name: change(column) for name, column in self.items()})

    def only(self, names: Iterable[str]) -> "Rows":
        return Rows({name: self[name] for name in names})

    def select(self, index: Tensor) -> "Rows":
        return self.map(lambda column: rows_at(column, index))

    @staticmethod
    def joined(parts: Sequence["Rows"]) -> "Rows":
        return (
            parts[0]
            if len(parts) == 1
            else Rows({name: torch.cat([part[name] for part in parts]) for name in parts[0]})
        )


class Transitions(NamedTuple):
    """A minibatch. `discount` is γ, or 0 after a true termination, so that time limits still bootstrap."""

    obs: Tensor
    action: Tensor
    reward: Tensor
    discount: Tensor
    next_obs: Tensor


class Rollout(NamedTuple):
    """Consecutive steps, [time, env, ...]. `next_obs` is the true successor, never a reset observation."""

    obs: Tensor
    action: Tensor
    reward: Tensor
    discount: Tensor
    next_obs: Tensor
    end: Tensor  # the next step does not follow on from this one, as after an episode's last
    memory: Tensor  # the policy's, before it chose the action
    next_memory: Tensor  # and after


@dataclass
class Round:
    """What was just collected, in time order, and the blocks to learn from: a rollout, or many whole minibatches."""

    fresh: Rows | None = None
    blocks: Iterable[Rows] = ()
    updates: int = 0
    batch_size: int = 1


@dataclass
class Cycle:
    """The input of one `training_step`. Each later round is collected only once the one before has been learned."""

    first: Round
    later: Iterable[Round] = ()

    def rounds(self) -> Iterator[Round]:
        yield self.first
        yield from self.later


def extended(batch: Batch, columns: Mapping[str, Tensor]) -> Batch:
    """A named tuple with more fields after its own."""
    return _with_fields(type(batch), tuple(columns))(*batch, *columns.values()) if columns else batch


@cache
def _with_fields(kind: Any, names: tuple[str, ...]) -> Any:
    return namedtuple(kind.__name__, kind._fields + names)


def like(batch: Batch, columns: Iterable[Any]) -> Batch:
    """A named tuple of the same class, with other columns."""
    return type(batch)(*columns)


def split(batch: Batch, size: int) -> Iterable[Batch]:
    if batch[0].shape[0] <= size:
        return (batch,)
    return (like(batch, columns) for columns in zip(*(column.split(size) for column in batch), strict=True))


def merge_time(batch: Batch) -> Batch:
    """[time, env, ...] to [time · env, ...]."""
    return like(batch, (column.flatten(0, 1) for column in batch))


def select(batch: Batch, index: Tensor) -> Batch:
    return like(batch, (rows_at(column, index) for column in batch))


def rows_at(column: Tensor, index: Tensor) -> Tensor:
    """torch copies each row by a call of its own, which for rows of a few numbers takes five times as long."""
    if not column.numel():
        return column.new_empty(len(index), *column.shape[1:])
    if column.is_cpu and column.dtype in NUMPY_TYPES and not column.requires_grad:
        return torch.from_numpy(column.numpy().take(index.numpy(), axis=0))
    return column.index_select(0, index)


def places_of(mask: Tensor) -> Tensor:
    return torch.from_numpy(mask.numpy().nonzero()[0]) if mask.is_cpu else mask.nonzero()[:, 0]


def sort_by_env(env: Tensor) -> tuple[Tensor, Tensor]:
    """The column `env`, sorted, and the order that does it. Each env's rows stay in time order."""
    if not env.is_cpu:
        return env.sort(stable=True)
    narrow = env.numpy().astype(np.min_scalar_type(env.numpy().max(initial=0)))
    order = torch.from_numpy(narrow.argsort(kind="stable"))  # which counts, for up to 16 bits
    return rows_at(env, order), order
