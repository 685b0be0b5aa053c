"""The policies that any agent should beat: chance, and a rule of the user's."""

from typing import Any

from torch import Tensor

from lightning_rl.acting.policy import Policy
from lightning_rl.acting.rules import Rule, RulePolicy
from lightning_rl.agent.agent import Agent
from lightning_rl.networks.distributions import MultiCategorical
from lightning_rl.networks.masking import masked_logits


class RandomBaseline(Agent):
    """Acts uniformly at random, and learns nothing."""

    action_spaces = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Dict", "Tuple")
    takes_masks = True

    def build(self) -> None:
        pass

    def act(self, obs: Tensor, *, explore: bool) -> Tensor:
        return self.warm_up(obs)

    def playing_policy(self, *, explore: bool, seed: int | None = None) -> Policy:
        return super().playing_policy(explore=True, seed=seed)

    def appraise(self, obs: Tensor, memory: Tensor) -> dict[str, Tensor]:
        found = {}
        if choices := self.actions.choices:
            logits = masked_logits(memory.new_zeros(len(obs), sum(choices)), self.observations.allowed(obs))
            found = MultiCategorical(logits, choices).summary()
        middle = memory.new_zeros(len(obs), self.actions.continuous)
        return found | ({"action_mean": middle, "action_std": middle + 3**-0.5} if self.actions.continuous else {})


class HandWritten(RandomBaseline):
    """Like the random baseline, it fits any action space and learns nothing."""

    def following(self, rule: Rule) -> "HandWritten":
        self._rule = rule
        return self

    def policy(self, *, explore: bool = False, seed: int | None = None) -> Any:
        return RulePolicy(self._rule, self.observations, self.actions)
