"""Counting the steps at which a policy meets what its training never showed it."""

from collections import Counter, defaultdict
from functools import partial
from typing import Any

import numpy as np

from lightning_rl.acting.policy import Policy
from lightning_rl.utils.arrays import Array, to_host

MOST_WAITING = 1024  # steps; they are judged together, as that costs far less


class Tally:
    """Over all the policies that it watches. Those that do not know what their training saw are left out.

    Attributes:
        heeded: The rows of a batch that count. Envs whose episodes are over go on stepping.
    """

    def __init__(self) -> None:
        self.heeded: Any = slice(None)
        self._steps = self._unfamiliar = self._held = 0
        self._columns: Counter[str] = Counter()
        self._waiting: defaultdict[Policy, list[np.ndarray]] = defaultdict(list)

    def watch(self, policy: Any) -> None:
        self.heeded = slice(None)
        for each in getattr(policy, "teams", {"": policy}).values():
            if isinstance(each, Policy) and each.seen is not None:
                each.witness = partial(self._add, each)

    def share(self) -> float | None:
        self._judge()
        return self._unfamiliar / self._steps if self._steps else None

    def columns(self) -> list[str]:
        """From the one that was unfamiliar most often."""
        self._judge()
        return [name for name, _ in self._columns.most_common()]

    def _add(self, policy: Policy, vectors: Array) -> None:
        self._waiting[policy].append(rows := to_host(vectors)[self.heeded].copy())
        self._held += len(rows)
        if self._held >= MOST_WAITING:
            self._judge()

    def _judge(self) -> None:
        for policy, rows in self._waiting.items():
            found = policy.familiarity(np.concatenate(rows))
            self._steps += len(found["unfamiliar"])
            self._unfamiliar += int(found["unfamiliar"].sum())
            self._columns.update(filter(None, found["unfamiliar_columns"].ravel().tolist()))
        self._waiting.clear()
        self._held = 0
