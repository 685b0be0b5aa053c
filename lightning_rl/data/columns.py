"""The one way to add a column to experience. Collector, replay and batches are laid out from a list of these."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor

from lightning_rl.data.batches import Rows
from lightning_rl.data.replay.pipeline import Member
from lightning_rl.utils.arrays import Column


@dataclass(frozen=True)
class FromEnv:
    """The batch of envs gives it under this name, as it does `end` and `env`."""


@dataclass(frozen=True)
class FromInfo:
    """A number from each step's `info`. Where that lacks the key, the run stops unless `missing` gives a value."""

    key: str
    missing: float = math.nan

    @property
    def request(self) -> str:
        """Among a group's `info_keys`."""
        return f"step({self.key})"


@dataclass(frozen=True)
class FromPolicy:
    """`compute(obs, action)` gives it, from normalised observations and with the weights that acted.

    Without `compute`, the agent's `act_with_columns` returns it, which saves an on-policy algorithm a pass.
    """

    compute: Callable[[Tensor, Tensor], Tensor] | None = None


class Recorder:
    """Works out columns from each stretch of steps, and may carry state from one stretch to the next."""

    def record(self, steps: Rows) -> dict[str, Tensor]:
        """The new or changed columns of steps as [time, env, ...]. Later recorders see them.

        Where `real` is among them, a row counts only if that is true. To hold an unfinished row back, clear its
        `real`, and later write the row over one of the same env that is not real.
        """
        raise NotImplementedError

    def forget(self, envs: Tensor) -> None:
        """The open episodes of the envs in this mask were given up."""

    def state(self) -> Any:
        return None

    def restore(self, state: Any) -> None:
        pass


@dataclass(frozen=True)
class ColumnSpec:
    """A column whose name starts with `next_` describes the successor, and after n steps the last one.

    `reach` says how far it travels: to the round's fresh rows, to replay for a stage to read, or into batches as a
    further field. `extra_columns` can bring any collected column into batches.
    """

    name: str
    source: FromEnv | FromInfo | FromPolicy | Recorder | Member  # a pipeline's member adds it as rows are drawn
    shape: tuple[int, ...] = ()
    dtype: str = "float32"
    summed: bool = False  # over n steps, with discounts, as rewards are
    fill: float | None = None  # for logged rows; None refuses a log
    reach: Literal["round", "replay", "batch"] = "batch"

    @property
    def layout(self) -> Column:
        return Column(self.shape, self.dtype)

    @property
    def is_collected(self) -> bool:
        return isinstance(self.source, FromEnv | FromInfo | FromPolicy | Recorder)


def stored(columns: Iterable[ColumnSpec]) -> list[str]:
    """The names of those that replay or a rollout holds."""
    return [column.name for column in columns if column.is_collected and column.reach != "round"]


def batched(columns: Iterable[ColumnSpec]) -> list[str]:
    return [column.name for column in columns if column.reach == "batch"]
