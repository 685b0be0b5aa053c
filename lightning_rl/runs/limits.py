"""What episodes say about a limit on their costs: the mean, how sure that is, and the verdict."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

CONFIDENCE = 0.9  # a limit has one side, so each verdict holds at 95%
ROUNDING = 1e-6  # of a limit; a sum of float32 values may miss it by so much
WORDED = re.compile(r"(?:(at least|>=)|at most|<=)?\s*([-+]?\d*\.?\d+(?:e[-+]?\d+)?)\s*(%?)", re.IGNORECASE)


@dataclass(frozen=True)
class Cost:
    """A policy's mean cost for an episode, or its ratio of two sums, with an interval and beside its limit."""

    key: str
    limit: float
    mean: float
    low: float
    high: float
    episodes: int

    def excess(self, value: float) -> float:
        """As a share of the limit."""
        over = value - self.limit
        return over / (abs(self.limit) or 1) if over > ROUNDING * abs(self.limit) else 0.0

    @property
    def verdict(self) -> str:
        return "over" if self.excess(self.low) else "cannot tell" if self.excess(self.high) else "within"

    @property
    def figures(self) -> str:
        ends = f"{self.low:.4g} to {self.high:.4g}" if self.low > -math.inf else "no interval"
        return f"{self.mean:.4g} ({ends})"

    def __str__(self) -> str:
        words = "too near to tell from" if self.verdict == "cannot tell" else self.verdict
        return f"{self.key} is {self.figures} in {self.episodes:,} episodes: {words} its limit of {self.limit:g}"


class Shortfall(NamedTuple):
    """How far a policy is from being shown within all its limits. Less is better, and this ranks before any return."""

    of_means: float = 0.0
    of_intervals: float = 0.0

    @classmethod
    def of(cls, costs: Sequence[Cost]) -> "Shortfall":
        return cls(sum(each.excess(each.mean) for each in costs), sum(each.excess(each.high) for each in costs))

    @property
    def verdict(self) -> str:
        return "over" if self.of_means else "cannot tell" if self.of_intervals else "within"


@dataclass(frozen=True)
class Limit:
    """An entry of `cost_limits`. Its key names a value in `info`, or two as `numerator/denominator`.

    A floor is a ceiling on the opposite, so that all else knows only costs. Its key starts with `-` or `1 - `.
    """

    key: str
    most: float

    @classmethod
    def read(cls, key: str, words: str) -> "Limit":
        """From such words as `5%` or `at least 0.95`."""
        if not (found := WORDED.fullmatch(words.strip())):
            raise ValueError("write each limit as 0.05, 5% or `at least 95%`")
        is_floor, number, percent = found.groups()
        bound = float(number) / (100 if percent else 1)
        # Margins are shares of a limit, so a floor of 95% must count as the 5% that may be missing.
        if is_floor and "/" in key and 0.5 < bound <= 1:
            key, bound = f"1 - {key}", 1 - bound
        elif is_floor:
            key, bound = f"-{key}", 0 - bound
        return cls(key, float(f"{bound:.12g}"))

    @property
    def sources(self) -> list[str]:
        return [each.strip() for each in self.key.removeprefix("1 - ").removeprefix("-").split("/")]

    def cost(self, value: Any, base: Any = 0) -> Any:
        """Of a step or an episode, from its values of the sources."""
        return base - value if self.key.startswith("1 - ") else -value if self.key.startswith("-") else value

    @property
    def totals(self) -> list[str]:
        """Its keys in an episode's `info`."""
        return [f"sum({source})" for source in self.sources]

    def sums_in(self, columns: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Each episode's cost, and what that is counted against: the other sum, or one episode."""
        value, *other = (columns[total] for total in self.totals)
        return self.cost(value, *other), other[0] if other else np.ones_like(value)

    def measure(self, spent: np.ndarray, base: np.ndarray, confidence: float = CONFIDENCE) -> Cost:
        """A t interval is too narrow where rare episodes decide the mean. Each end allows for one more of them."""
        from scipy.special import stdtrit  # only now, as it is slow to import

        count, mean = len(spent), ratio(spent.sum(), base.sum())
        if count < 2 or not base.sum() > 0:
            return Cost(self.key, self.most, mean, *((-math.inf, math.inf) if count < 2 else (mean, mean)), count)
        errors = (spent - mean * base) / base.mean()  # the delta method's, for a ratio
        width = stdtrit(count - 1, (1 + confidence) / 2) / math.sqrt(count)
        low, high = np.append(errors, errors.min()), np.append(errors, errors.max())
        down, up = low.mean() - width * low.std(ddof=1), high.mean() + width * high.std(ddof=1)
        least = 0 if spent.min() >= 0 else -math.inf
        return Cost(self.key, self.most, mean, float(max(least, mean + down)), float(mean + up), count)


def ratio(spent: float, base: float) -> float:
    """Nothing out of nothing keeps a limit."""
    return float(spent / base) if base > 0 else math.inf if spent > 0 else 0.0


def measure_all(limits: Sequence[Limit], columns: Mapping[str, np.ndarray]) -> list[Cost]:
    return [limit.measure(*limit.sums_in(columns)) for limit in limits]


def costs_in(best: Mapping[str, Any] | None) -> list[Cost]:
    """From the record of a run's best policy, as its summary or a checkpoint has it."""
    return [Cost(**each) for each in (best or {}).get("costs", ())]
