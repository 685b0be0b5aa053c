"""The policy that any agent should beat."""

from torch import Tensor

from lightning_rl.core.agent import Agent
from lightning_rl.networks.distributions import MultiCategorical


class RandomBaseline(Agent):
    """Acts uniformly at random, and learns nothing."""

    action_spaces = ("Box", "Discrete", "MultiDiscrete", "MultiBinary")

    def build(self) -> None:
        pass

    def act(self, obs: Tensor, *, explore: bool) -> Tensor:
        return self.actions.uniform(len(obs))

    def appraise(self, obs: Tensor, memory: Tensor) -> dict[str, Tensor]:
        if choices := self.actions.choices:
            return MultiCategorical(memory.new_zeros(len(obs), sum(choices)), choices).summary()
        middle = memory.new_zeros(len(obs), self.actions.size)
        return {"action_mean": middle, "action_std": middle + 3**-0.5}
