"""Losses and diagnostics, kept as tensors during a cycle and averaged until they are logged."""

import math
from collections import defaultdict

import torch
from torch import Tensor

from lightning_rl.utils.errors import RunError


class Metrics:
    def __init__(self) -> None:
        self._pending: defaultdict[tuple[str, ...], list[Tensor]] = defaultdict(list)
        self._totals: defaultdict[str, float] = defaultdict(float)
        self._counts: defaultdict[str, int] = defaultdict(int)

    def add(self, names: tuple[str, ...], values: Tensor) -> None:
        self._pending[names].append(values)

    def settle(self, step: int) -> None:
        """Read the cycle's values back from the device, and stop at a loss that is not finite."""
        pending, self._pending = self._pending, defaultdict(list)
        for names, rows in pending.items():
            totals = (rows[0] if len(rows) == 1 else torch.stack(rows).sum(dim=0)).tolist()
            for name, total in zip(names, totals, strict=True):
                if "loss/" in name and not math.isfinite(total):
                    raise RunError(f"{name} became {'NaN' if math.isnan(total) else 'infinite'} at step {step}.")
                self._totals[name] += total
                self._counts[name] += len(rows)

    def take(self) -> dict[str, float]:
        """The means since the last call."""
        means = {name: total / self._counts[name] for name, total in self._totals.items()}
        self._totals.clear()
        self._counts.clear()
        return means
