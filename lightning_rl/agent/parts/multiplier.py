"""The price of a cost, set by a PID controller (Stooke et al., 2020) in a form that has no units."""

import math
from dataclasses import astuple, dataclass

import numpy as np
import torch
from torch import Tensor

from lightning_rl.runs.limits import Cost, ratio

PROPORTIONAL, INTEGRAL = 4.0, 0.2
SMALL, FIRST, LARGEST = 0.05, 0.3, 100.0  # multipliers. Above the small one the controller acts on the logarithm.
LARGEST_ERROR = 2.0
LOWERING, RAISING = 0.5, 0.25  # shares of the way that the aim goes after an evaluation, which is partly luck
FADING = 0.98  # of the worst episode's cost, with each move that saw a cost
MOST_SLACK = 0.25  # the share of its limit by which the exploring policy may be let past it


@dataclass
class Multiplier:
    """λ rises while training's episodes cost more than the aim, and falls while they cost less.

    The aim is the limit, shifted so that the greedy policy keeps it, and not only the exploring one.
    """

    value: float = FIRST
    integral: float = math.log1p(FIRST / SMALL)
    shift: float = 0.0  # of the aim
    worst: float = 0.0  # the largest cost of a recent episode
    # Sums over training's episodes since λ last moved, and since the aim did.
    spent: float = 0.0
    base: float = 0.0
    spent_at_aim: float = 0.0
    base_at_aim: float = 0.0
    worst_since: float = 0.0
    moves_at_aim: float = 0.0

    def add(self, spent: np.ndarray, base: np.ndarray) -> None:
        self.spent, self.base = self.spent + float(spent.sum()), self.base + float(base.sum())
        self.worst_since = max(self.worst_since, float(abs(spent).max(initial=0)))

    def move(self, limit: float, proportional: float = PROPORTIONAL, integral: float = INTEGRAL) -> None:
        """The error is a share of the limit. One costly episode is at most one unit, so rare costs count in full.

        Where a policy answers slowly, only a strong proportional term keeps λ from swinging. It levels off.
        """
        if self.worst_since:
            self.worst = max(self.worst_since, FADING * self.worst)
        if unit := max(abs(limit) * self.base, self.worst):
            error = (self.spent - (limit + self.shift) * self.base) / unit
            error, top = min(max(error, -LARGEST_ERROR), LARGEST_ERROR), math.log1p(LARGEST / SMALL)
            self.integral = min(max(self.integral + integral * error, 0), top)
            self.value = SMALL * math.expm1(min(max(self.integral + math.asinh(proportional * error), 0), top))
        kept = self.moves_at_aim / (self.moves_at_aim + 3)  # later episodes weigh more, as the last policy is judged
        self.spent_at_aim, self.base_at_aim = kept * self.spent_at_aim + self.spent, kept * self.base_at_aim + self.base
        self.moves_at_aim += 1
        self.spent = self.base = self.worst_since = 0.0

    def aim_by(self, greedy: Cost, margin: float) -> None:
        """Go towards the aim at which the greedy policy would be within its limit by this margin."""
        if not self.base_at_aim:
            return
        size, explored = abs(greedy.limit), ratio(self.spent_at_aim, self.base_at_aim)
        most = MOST_SLACK * size if greedy.mean else 0  # no cost at all does not tell how far the limit is
        change = min(max(explored - greedy.mean - min(margin, size / 2), -size), most) - self.shift
        self.shift += change * (RAISING if change > 0 else LOWERING)
        self.spent_at_aim = self.base_at_aim = self.moves_at_aim = 0.0

    def state(self) -> Tensor:
        return torch.tensor(astuple(self), dtype=torch.float64)
