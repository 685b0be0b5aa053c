"""Means of losses, diagnostics and episodes' numbers, kept and merged over ranks by torchmetrics."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

import torch
from torch import Tensor
from torchmetrics import Metric

from lightning_rl.runs.ranks import Ranks
from lightning_rl.utils.errors import RunError


class NamedMeans(Metric):
    """Many means in one metric, because each update of a metric costs as much as a small gradient step."""

    full_state_update = False
    sums: Tensor  # [name, (total, count)]

    def __init__(self, ranks: Ranks) -> None:
        super().__init__(dist_sync_fn=self._gather, distributed_available_fn=self._has_peers, compute_with_cache=False)
        self.ranks = ranks
        self.names: list[str] = []
        self.add_state("sums", torch.zeros(0, 2, dtype=torch.float64), dist_reduce_fx="sum")

    def update(self, sums: Mapping[str, tuple[float, float]]) -> None:
        self._arrange([*self.names, *sums])
        self.sums.numpy()[:] += [sums.get(name, (0, 0)) for name in self.names]

    def compute(self) -> dict[str, float]:
        named = zip(self.names, self.sums.tolist(), strict=True)
        return {name: total / count for name, (total, count) in named if count}

    def take(self) -> dict[str, float]:
        """The means over all ranks, which call this together. It then starts afresh."""
        self._arrange(name for names in self.ranks.gather(self.names) for name in names)
        if not self.names:
            return {}
        if not self.update_called:
            self.update({})  # a rank that measured nothing takes part too
        means: dict[str, float] = self.compute()
        self.sums.zero_()  # `reset` would also forget the names, and laying them out again is slow
        return means

    def _arrange(self, names: Iterable[str]) -> None:
        wanted = list(dict.fromkeys(names))
        if wanted != self.names:
            known = dict(zip(self.names, self.sums.tolist(), strict=True))
            self.names = wanted
            self.sums = torch.tensor([known.get(name, (0, 0)) for name in wanted], dtype=torch.float64)

    def _gather(self, tensor: Tensor, group: object = None) -> list[Tensor]:
        return self.ranks.gather(tensor)  # as objects, because NCCL takes no tensor on the CPU

    def _has_peers(self) -> bool:
        return self.ranks.count > 1


class Metrics:
    """What updates track. It stays on the device during a cycle, and reaches the metric once at its end."""

    def __init__(self, ranks: Ranks | None = None) -> None:
        self._pending: defaultdict[tuple[str, ...], list[Tensor]] = defaultdict(list)
        self._means = NamedMeans(ranks or Ranks())
        self.simulator_tags: set[str] = set()

    def add(self, names: tuple[str, ...], values: Tensor) -> None:
        self._pending[names].append(values)

    def finish_cycle(self, step: int, terms: Mapping[str, tuple[float, float]] | None = None) -> None:
        """Read the cycle's values back from the device, and stop at a loss that is not finite."""
        pending, self._pending = self._pending, defaultdict(list)
        sums = dict(terms or {})  # a simulator's totals and counts
        self.simulator_tags.update(sums)
        for names, rows in pending.items():
            totals = (rows[0] if len(rows) == 1 else torch.stack(rows).sum(dim=0)).tolist()
            for name, total in zip(names, totals, strict=True):
                if "loss/" in name and not math.isfinite(total):
                    raise RunError(f"{name} became {'NaN' if math.isnan(total) else 'infinite'} at step {step}.")
                earlier, count = sums.get(name, (0.0, 0))
                sums[name] = earlier + total, count + len(rows)
        if sums:
            self._means.update(sums)

    def take(self) -> dict[str, float]:
        """The means since the last call. All ranks call this together."""
        return self._means.take()
