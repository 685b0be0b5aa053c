"""Means of what a simulator logs, such as reward terms and curricula. They stay on its device until they are taken."""

from collections.abc import Mapping
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

LOGS = ("episode", "log")  # in its extras
Sums = dict[str, tuple[float, float]]  # by TensorBoard's tag, the total and the count


class Terms:
    def __init__(self) -> None:
        # By device, and the names and sizes of what came together: [(total, count), number].
        self._sums: dict[torch.device, dict[tuple[tuple[str, int], ...], Tensor]] = {}
        self._latest: tuple[Any, dict[str, Any]] = None, {}  # the `log`, and what it then held

    def add(self, log: Mapping[str, Any], counts: Tensor | None = None) -> None:
        """Numbers or arrays of any length. `counts` is one truth value, for a log that may mean nothing."""
        groups: dict[torch.device, dict[str, Tensor]] = {}
        for name, value in log.items():
            if isinstance(value, Tensor | Real) or (isinstance(value, np.ndarray) and value.dtype.kind in "biuf"):
                values = torch.as_tensor(value).detach().reshape(-1).float()
                groups.setdefault(values.device, {})[str(name)] = values
        for device, group in groups.items():
            values = torch.cat(list(group.values()))
            if counts is not None and counts.device != device:
                values = values.to(counts.device, non_blocking=counts.is_cuda)
            valid = values.isfinite() if counts is None else values.isfinite() & counts
            layout = tuple((name, len(each)) for name, each in group.items())
            sums = self._sums.setdefault(values.device, {})
            sums[layout] = torch.stack([values.where(valid, 0.0), valid.float()]) + sums.get(layout, 0)

    def add_extras(self, extras: Mapping[str, Any], ended: Tensor) -> None:
        """What tells of ended episodes is stale or zero on other steps. Only a `log` that was written anew is not."""
        episode, log = (each if isinstance(each := extras.get(key), Mapping) else {} for key in LOGS)
        earlier, held = self._latest
        old = {name: value for name, value in log.items() if log is earlier and held.get(name) is value}
        self.note(extras)
        self.add({name: value for name, value in log.items() if name not in old and name not in episode})
        if old or episode:
            self.add({**old, **episode}, ended.any())

    def note(self, extras: Mapping[str, Any]) -> None:
        """So that this `log` is known when it comes again."""
        log = extras.get("log")
        self._latest = log, dict(log) if isinstance(log, Mapping) else {}

    def clear(self) -> None:
        self._sums = {}

    def take(self) -> Sums:
        """Since the last call. A name without a slash gets the prefix that rsl_rl gives it."""
        found: Sums = {}
        for sums in self._sums.values():
            names, sizes = zip(*chain(*sums), strict=True)
            table = torch.cat(list(sums.values()), dim=1).cpu().double()
            for name, part in zip(names, table.split(list(sizes), dim=1), strict=True):
                tag = name if "/" in name else f"Episode/{name}"
                (total, count), (more, others) = found.get(tag, (0, 0)), part.sum(dim=1).tolist()
                found[tag] = total + more, count + others
        self.clear()
        return found
