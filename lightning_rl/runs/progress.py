"""How far a run has come. Streams advance it, callbacks read it, checkpoints hold it."""

from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch

from lightning_rl.runs.episodes import Episodes
from lightning_rl.runs.limits import Cost, costs_in

Purpose = Literal["envs", "acting", "sampling", "updates", "evaluation", "test"]
PURPOSES: tuple[Purpose, ...] = ("envs", "acting", "sampling", "updates", "evaluation", "test")

Status = Literal["running", "finished", "solved", "interrupted", "failed"]


class Evaluation(NamedTuple):
    step: int
    mean: float
    std: float


@dataclass
class Best:
    """The best policy so far. A `score` of None means that no whole episodes were measured."""

    score: float | None
    step: int
    by: str
    costs: list[Cost] = field(default_factory=list)

    def record(self) -> dict[str, Any]:
        """As plain values."""
        return {name: value for name, value in asdict(self).items() if value != []}

    @classmethod
    def of(cls, record: dict[str, Any]) -> Self:
        return cls(record["score"], record["step"], record["by"], costs_in(record))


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
    episodes: Episodes = field(default_factory=Episodes)
    evaluations: list[Evaluation] = field(default_factory=list)
    evaluation_returns: list[float] = field(default_factory=list, init=False)  # of the latest; not saved
    evaluation_costs: list[Cost] | None = field(default_factory=list, init=False)  # None if it was too short to tell

    @property
    def position(self) -> int:
        """Where curves are drawn. Pretraining has tags of its own, and plots them against its own updates."""
        return int(self.steps or self.pretraining_updates)

    def seed_for(self, purpose: Purpose, rank: int = 0) -> int:
        """Independent seeds, so that for example evaluating more never changes what is learned."""
        return int(np.random.SeedSequence([self.seed, PURPOSES.index(purpose), rank]).generate_state(1)[0] >> 1)

    def mean_return(self, window: int) -> float | None:
        """The mean return of the latest `window` episodes, as many from each env. None until they have been played."""
        return self.episodes.recent(window).get("return") if len(self.episodes.since(0)) >= window else None

    def state(self, *, tables: bool) -> dict[str, Any]:
        """Its size does not depend on the number of episodes: the run's folder has the table of those."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.init} | {
            "episodes": (self.episodes if tables else Episodes()).state(),
            "evaluations": torch.tensor(self.evaluations if tables else [], dtype=torch.float64),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        evaluations = [Evaluation(int(step), mean, std) for step, mean, std in state["evaluations"].tolist()]
        return replace(cls(**state), episodes=Episodes.from_state(state["episodes"]), evaluations=evaluations)
