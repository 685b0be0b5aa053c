"""Settings that change during a run."""

from torch import Tensor, nn, tensor

from lightning_rl.runs.progress import Progress
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.settings import Linear


def value_at(schedule: float | Linear, steps: int, budget: int) -> float:
    if not isinstance(schedule, dict):
        return schedule
    duration = schedule.get("steps") or schedule.get("share", 1.0) * budget
    return schedule["start"] + (schedule["end"] - schedule["start"]) * min(1.0, steps / duration)


class Schedules(nn.Module):
    """Each value lives in a tensor that is overwritten in place, so that a compiled update sees it change."""

    def __init__(self, schedules: dict[str, float | Linear], pretraining: dict[str, int]) -> None:
        """`pretraining` names the schedules that run over that stage instead, with its count of updates."""
        super().__init__()
        self.pretraining = pretraining
        self.moving: dict[str, Linear] = {}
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
        self[name].fill_(value_at(schedule, 0, 1))

    def __getitem__(self, name: str) -> Tensor:
        return self._buffers[name]  # type: ignore[return-value]

    def move_to(self, progress: Progress) -> None:
        for name, schedule in self.moving.items():
            if name in self.pretraining:
                self[name].fill_(value_at(schedule, progress.pretraining_updates, self.pretraining[name]))
            else:
                self[name].fill_(value_at(schedule, progress.steps, progress.budget))

    def following_budget(self) -> list[str]:
        return [
            name for name, schedule in self.moving.items() if "steps" not in schedule and name not in self.pretraining
        ]
