"""Settings that change during a run, by a schedule or by assignment."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from torch import Tensor, nn, tensor

from lightning_rl.compiler.reachable import HiddenFromTracer
from lightning_rl.runs.progress import Progress
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.settings import Configurable, Linear

# Every algorithm inherits these, but only its `build` can give them effect.
NETWORK_SETTINGS = ("critic_hidden", "activation", "layer_norm", "extractor", "recurrent")


def value_at(schedule: float | Linear, steps: int, budget: int) -> float:
    if not isinstance(schedule, dict):
        return schedule
    duration = schedule.get("steps") or schedule.get("share", 1.0) * budget
    done = min(1.0, steps / duration)
    done = (1 - math.cos(math.pi * done)) / 2 if schedule.get("shape") == "cosine" else done
    return schedule["start"] + (schedule["end"] - schedule["start"]) * done


class Schedules(nn.Module):
    """Each value lives in a tensor that is overwritten in place, so that a compiled update sees it change."""

    _untraceable: ClassVar[dict[str, str]] = {"_progress": "it sets a schedule"}

    def __init__(self, schedules: dict[str, float | Linear], pretraining: dict[str, int]) -> None:
        """`pretraining` names the schedules that run over that stage instead, with its count of updates."""
        super().__init__()
        self.pretraining = pretraining
        self.moving: dict[str, Linear] = {}
        self.values: dict[str, float] = {}  # the same on the host
        self._progress = Progress()
        for name, schedule in schedules.items():
            self.set(name, schedule)

    def set(self, name: str, schedule: float | Linear) -> None:
        self.moving.pop(name, None)
        if isinstance(schedule, dict):
            if "share" in schedule and "steps" in schedule:
                raise InputError(f"The schedule for {name} takes share or steps, not both.")
            self.moving[name] = schedule
        if name not in self._buffers:
            self.register_buffer(name, tensor(0.0), persistent=False)
        self._move(name, schedule)

    def __getitem__(self, name: str) -> Tensor:
        return self._buffers[name]  # type: ignore[return-value]

    def move_to(self, progress: Progress) -> None:
        self._progress = progress
        for name, schedule in self.moving.items():
            self._move(name, schedule)

    def following_budget(self) -> list[str]:
        return [
            name for name, schedule in self.moving.items() if "steps" not in schedule and name not in self.pretraining
        ]

    def _move(self, name: str, schedule: float | Linear) -> None:
        progress = self._progress
        done = (progress.pretraining_updates, self.pretraining[name]) if name in self.pretraining else None
        self.values[name] = value_at(schedule, *done or (progress.steps, progress.budget))
        self[name].fill_(self.values[name])


class SettingChanges(HiddenFromTracer):
    """A setting that went into the networks, the optimisers or the buffer is fixed. All others are read as needed."""

    def __init__(self) -> None:
        self.built_in = set(NETWORK_SETTINGS)
        self.originals: dict[str, Any] = {}  # of those that changed during the run, as plain values

    @contextmanager
    def building(self, model: Configurable) -> Iterator[None]:
        with model.noting_reads() as read:
            yield
        self.built_in |= read

    def require_free(self, name: str, *, had_tensor: bool, has_tensor: bool) -> None:
        """A setting that can follow a schedule has a tensor, unless it is None."""
        if had_tensor != has_tensor or (name in self.built_in and not has_tensor and name != "compile"):
            raise InputError(
                f"{name} cannot change once the networks exist. Use load(path, {name}=...), or a new agent."
            )
        if name in self.built_in and has_tensor:
            warnings.warn(f"What `build` made from {name} keeps the old value.", stacklevel=3)
