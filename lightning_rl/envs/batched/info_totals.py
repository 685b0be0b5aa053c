"""Sums and means of `info` values over an episode, which `log_info` asks for as sum(key) and mean(key)."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import gymnasium as gym
import torch

from lightning_rl.envs.failures import logged_number, require_five_values
from lightning_rl.envs.making import Env
from lightning_rl.utils.arrays import Array, Column, Place, library_of, to_place


def totals_among(keys: Iterable[str]) -> dict[str, tuple[str, str]]:
    """For each such key, `sum` or `mean`, and the key in `info`."""
    found = (re.fullmatch(r"(sum|mean)\((.+)\)", key) for key in keys)
    return {match[0]: (match[1], match[2]) for match in found if match}


def stepwise_among(keys: Iterable[str]) -> dict[str, str]:
    """For each step(key), which asks for the value of every step, the key in `info`."""
    return {key: key[5:-1] for key in keys if re.fullmatch(r"step\(.+\)", key)}


class InfoTotals(gym.Wrapper[Any, Any, Any, Any]):
    """Keeps them for the open episode. Steps that lack the key do not count."""

    def __init__(self, env: Env, totals: Mapping[str, tuple[str, str]]) -> None:
        super().__init__(env)
        self.wanted = totals
        self.sums = {source: (0.0, 0) for _, source in totals.values()}  # and the count of steps

    def reset(self, **arguments: Any) -> Any:
        self.sums = dict.fromkeys(self.sums, (0.0, 0))
        return self.env.reset(**arguments)

    def step(self, action: Any) -> Any:
        require_five_values(result := self.env.step(action))
        for source, (total, steps) in self.sums.items():
            if source in (result[4] or ()) and not math.isnan(value := logged_number(source, result[4][source])):
                self.sums[source] = total + value, steps + 1
        return result

    def totals(self) -> dict[str, float]:
        named = ((key, kind, *self.sums[source]) for key, (kind, source) in self.wanted.items())
        return {key: total if kind == "sum" else total / steps for key, kind, total, steps in named if steps}


class BatchTotals:
    """The same for a batched env, on its own arrays."""

    def __init__(self, totals: Mapping[str, tuple[str, str]], place: Place, count: int) -> None:
        self.wanted, self.place = totals, place
        zeros = Column((2,), "float64").allocate(place, count)  # the sum, and the count of steps
        self.sums = {source: zeros for _, source in totals.values()}

    def add(self, values: Mapping[str, Array], envs: Array) -> None:
        """For the envs in this mask. A value is NaN where its env gave none."""
        for source, given in values.items():
            library = library_of(given)
            counts = envs & ~library.isnan(given)
            added = [library.where(counts, given, 0.0), to_place(counts, self.place, "float64")]
            self.sums[source] = self.sums[source] + library.stack(added, 1)

    def totals(self) -> dict[str, Array]:
        found = {}
        for key, (kind, source) in self.wanted.items():
            total, steps = self.sums[source].T
            found[key] = library_of(total).where(steps > 0, total if kind == "sum" else total / steps.clip(1), math.nan)
        return found

    def reset(self, envs: Array) -> None:
        self.sums |= {source: library_of(sums).where(envs[:, None], 0.0, sums) for source, sums in self.sums.items()}

    def state(self) -> dict[str, torch.Tensor]:
        return {source: torch.as_tensor(sums).to("cpu", copy=True) for source, sums in self.sums.items()}

    def restore(self, state: Mapping[str, torch.Tensor]) -> None:
        self.sums |= {source: to_place(state[source], self.place) for source in self.sums if source in state}
