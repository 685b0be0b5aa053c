"""What the policies scored, how much one leads another on the same episodes, and how sure that is."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from lightning_rl.runs.limits import Cost, Shortfall

CONFIDENCE = 0.95
FEWEST_EPISODES = 5
ROUNDING = 1e-9  # of the values' size; a smaller difference is no difference

RETURN, LENGTH = "return", "length"


class Difference(NamedTuple):
    """The first policy's mean less the second's, and the episodes in which it was above, level and below.

    `interval` is None with too few episodes, or if none showed a difference that could give it a size.
    """

    mean: float
    interval: tuple[float, float] | None
    above: int
    level: int
    below: int

    @property
    def episodes(self) -> int:
        return self.above + self.level + self.below

    @property
    def sign(self) -> int:
        """1 or -1 where the whole interval lies on that side of zero, and 0 for "cannot tell"."""
        return 0 if self.interval is None else (self.interval[0] > 0) - (self.interval[1] < 0)


def paired_difference(first: np.ndarray, second: np.ndarray, comparisons: int = 1) -> Difference:
    """From [seed, episode] values. Episodes with a NaN are left out.

    The intervals of so many `comparisons` all hold together with the stated confidence (Bonferroni).
    """
    shared = ~np.isnan(np.concatenate([first, second])).any(axis=0)
    first, second = first[:, shared], second[:, shared]
    values = np.unique(np.concatenate([first, second]))
    gaps = first.mean(axis=0) - second.mean(axis=0)
    gaps[abs(gaps) <= ROUNDING * abs(values).max(initial=0)] = 0
    mean = float(gaps.mean()) if len(gaps) else math.nan
    counts = int((gaps > 0).sum()), int((gaps == 0).sum()), int((gaps < 0).sum())
    if len(gaps) < FEWEST_EPISODES:
        return Difference(mean, None, *counts)

    # A t interval is too narrow where a rare outcome decides the mean, as with skewed or pass-or-fail returns. So each
    # end allows for one more episode: as extreme as any that was seen, or for two-valued returns as any can be.
    lowest, highest = gaps.min(), gaps.max()
    if set(values) <= {0, 1}:
        lowest, highest = -1, 1
    elif len(values) == 2:
        lowest, highest = values[0] - values[1], values[1] - values[0]
    level = 1 - (1 - CONFIDENCE) / (2 * comparisons)
    pessimistic, optimistic = np.append(gaps, lowest), np.append(gaps, highest)
    down = mean - pessimistic.mean() + half_width(pessimistic, level, len(gaps))
    up = optimistic.mean() - mean + half_width(optimistic, level, len(gaps))
    # Each source of chance has its own t value, so that many episodes cannot make up for few seeds.
    seeds = [half_width(each.mean(axis=1), level, len(each)) for each in (first, second) if len(each) > 1]
    low, high = mean - math.hypot(down, *seeds), mean + math.hypot(up, *seeds)
    return Difference(mean, None if low == high == 0 else (low, high), *counts)


def half_width(sample: np.ndarray, level: float, count: int) -> float:
    return float(stdtrit(count - 1, level) * sample.std(ddof=1) / math.sqrt(count))


@dataclass
class Comparison:
    """What `compare` found.

    Attributes:
        values: By measure (`return`, `length`, and each logged `info` key) and policy, [seed, episode] arrays.
        env: The env and the arguments that were played in.
        episodes: What each episode was: its scenario, or its seed.
        notes: What to keep in mind when reading the result.
        costs: With `cost_limits`, each policy's costs, with `mean`, `low`, `high`, `limit` and `verdict`.
        unfamiliar: For each policy that knows what its training saw, the share of its steps that lay outside that.
        unfamiliar_columns: The columns that did, from the most frequent.
    """

    values: dict[str, dict[str, np.ndarray]]
    env: str
    episodes: list[str]
    notes: list[str]
    costs: dict[str, list[Cost]] = field(default_factory=dict)
    unfamiliar: dict[str, float] = field(default_factory=dict)
    unfamiliar_columns: dict[str, list[str]] = field(default_factory=dict)

    @cached_property
    def returns(self) -> dict[str, np.ndarray]:
        """By policy, each episode's return; for a folder of trials, its mean over the seeds."""
        return {name: values.mean(axis=0) for name, values in self.values[RETURN].items()}

    @cached_property
    def ranking(self) -> list[str]:
        """The policies, from the highest mean return down. Those that clearly break a cost limit come last."""
        return sorted(self.returns, key=lambda name: (self.breaks_limit(name), -self.returns[name].mean()))

    def breaks_limit(self, name: str) -> bool:
        return any(cost.verdict == "over" for cost in self.costs.get(name, ()))

    @property
    def none_kept_limits(self) -> bool:
        """On average, as the others may have broken them by luck."""
        return bool(self.costs) and all(Shortfall.of(each).verdict == "over" for each in self.costs.values())

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return list(combinations(self.ranking, 2))

    def difference(self, first: str, second: str, measure: str = RETURN) -> Difference:
        """`first` less `second`, with `mean` and `interval`. The intervals of all pairs hold together at 95%."""
        return paired_difference(self.values[measure][first], self.values[measure][second], len(self.pairs))

    def verdict(self, first: str, second: str, measure: str = RETURN) -> str:
        """`better`, `worse` or `cannot tell`. For a measure other than the return, `higher` or `lower`.

        Where only one of the two clearly breaks a cost limit, it is worse whatever its return.
        """
        if measure == RETURN and self.breaks_limit(first) != self.breaks_limit(second):
            return "worse" if self.breaks_limit(first) else "better"
        words = ("better", "worse") if measure == RETURN else ("higher", "lower")
        return ("cannot tell", *words)[self.difference(first, second, measure).sign]

    @property
    def typical_episode(self) -> int:
        """The one where the gap between the two leaders is the median."""
        first, second = self.ranking[:2]
        return middle_of(self.returns[first] - self.returns[second])


def middle_of(values: np.ndarray) -> int:
    return int(values.argsort(kind="stable")[len(values) // 2])
