"""The policies that any agent should beat: chance, and a rule of the user's."""

from typing import Any

from lightning_rl.acting.rules import Rule, RulePolicy
from lightning_rl.agent.agent import Agent
from lightning_rl.model.chance import Chance


class RandomBaseline(Chance, Agent):
    """Acts uniformly at random, and learns nothing."""


class HandWritten(RandomBaseline):
    """Like the random baseline, it fits any action space and learns nothing."""

    @property
    def samples_moves(self) -> bool:
        return False

    def following(self, rule: Rule) -> "HandWritten":
        self.rule = rule
        return self

    def policy(self, *, explore: bool = False, seed: int | None = None) -> Any:
        return RulePolicy(self.rule, self.observations, self.actions)
