"""A rule of the user's, wherever a trained agent can play."""

from typing import Any

from lightning_rl.acting.rules import Rule, RulePolicy
from lightning_rl.algorithms.random_baseline import RandomBaseline


class HandWritten(RandomBaseline):
    """Like the random baseline, it fits any action space and learns nothing."""

    def following(self, rule: Rule) -> "HandWritten":
        self._rule = rule
        return self

    def policy(self, *, explore: bool = False, seed: int | None = None) -> Any:
        return RulePolicy(self._rule, self.observations, self.actions)
