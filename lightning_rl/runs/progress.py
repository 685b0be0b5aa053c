"""How far a run has come. Streams advance it, callbacks read it, checkpoints hold it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch

Purpose = Literal["envs", "acting", "sampling", "updates", "evaluation", "test"]
PURPOSES: tuple[Purpose, ...] = ("envs", "acting", "sampling", "updates", "evaluation", "test")


class Episode(NamedTuple):
    step: int  # of the run, at the episode's end
    total_reward: float
    length: int
    info: dict[str, float]


class Evaluation(NamedTuple):
    step: int
    mean: float
    std: float


@dataclass
class Progress:
    seed: int = 0
    budget: int = 1
    steps: int = 0  # env steps of all ranks; updates, offline
    updates: int = 0
    pretraining_updates: int = 0
    cycles: int = 0
    episode_count: int = 0  # a snapshot keeps this, and not the table
    seconds: float = 0.0
    episodes: list[Episode] = field(default_factory=list)
    evaluations: list[Evaluation] = field(default_factory=list)

    def seed_for(self, purpose: Purpose, rank: int = 0) -> int:
        """Independent seeds, so that for example evaluating more never changes what is learned."""
        return int(np.random.SeedSequence([self.seed, PURPOSES.index(purpose), rank]).generate_state(1)[0] >> 1)

    def mean_return(self, window: int, until: int | None = None) -> float | None:
        """The mean return of the `window` episodes before number `until`; None if there are fewer."""
        until = len(self.episodes) if until is None else until
        if until < window:
            return None
        return sum(episode.total_reward for episode in self.episodes[until - window : until]) / window

    def mean_returns_since(self, seen: int, window: int) -> Iterator[float]:
        """The running mean at each episode after the first `seen`, since one cycle can finish many."""
        means = (self.mean_return(window, until) for until in range(seen + 1, len(self.episodes) + 1))
        return (mean for mean in means if mean is not None)

    def state(self, *, tables: bool) -> dict[str, Any]:
        # A weights-only load reads a table as a tensor much faster than as a list of tuples.
        rows_of: dict[str, list[Any]] = {"episodes": self.episodes, "evaluations": self.evaluations}
        return {each.name: getattr(self, each.name) for each in fields(self)} | {
            name: torch.tensor([row[:3] for row in rows] if tables else [], dtype=torch.float64)
            for name, rows in rows_of.items()
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        episodes = [Episode(int(step), total, int(length), {}) for step, total, length in state["episodes"].tolist()]
        evaluations = [Evaluation(int(step), mean, std) for step, mean, std in state["evaluations"].tolist()]
        return replace(cls(**state), episodes=episodes, evaluations=evaluations)
