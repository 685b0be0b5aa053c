"""What the policies scored, and what follows from it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from lightning_rl.experiments.compare.intervals import Difference, paired_difference

RETURN, LENGTH = "return", "length"


@dataclass
class Comparison:
    """What `compare` found.

    Attributes:
        values: By measure (`return`, `length`, and each logged `info` key) and policy, [seed, episode] arrays.
        env: The env and the arguments that were played in.
        episodes: What each episode was: its scenario, or its seed.
        notes: What to keep in mind when reading the result.
    """

    values: dict[str, dict[str, np.ndarray]]
    env: str
    episodes: list[str]
    notes: list[str]

    @cached_property
    def returns(self) -> dict[str, np.ndarray]:
        """By policy, each episode's return; for a folder of trials, its mean over the seeds."""
        return {name: values.mean(axis=0) for name, values in self.values[RETURN].items()}

    @cached_property
    def ranking(self) -> list[str]:
        """The policies, from the highest mean return down."""
        return sorted(self.returns, key=lambda name: -self.returns[name].mean())

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return list(combinations(self.ranking, 2))

    def difference(self, first: str, second: str, measure: str = RETURN) -> Difference:
        """`first` less `second`, with `mean` and `interval`. The intervals of all pairs hold together at 95%."""
        return paired_difference(self.values[measure][first], self.values[measure][second], len(self.pairs))

    def verdict(self, first: str, second: str, measure: str = RETURN) -> str:
        """`better`, `worse` or `cannot tell`. For a measure other than the return, `higher` or `lower`."""
        words = ("better", "worse") if measure == RETURN else ("higher", "lower")
        return ("cannot tell", *words)[self.difference(first, second, measure).sign]

    @property
    def typical_episode(self) -> int:
        """The one where the gap between the two leaders is the median."""
        first, second = self.ranking[:2]
        return middle_of(self.returns[first] - self.returns[second])


def middle_of(values: np.ndarray) -> int:
    return int(values.argsort(kind="stable")[len(values) // 2])
