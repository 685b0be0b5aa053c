"""The policy that needs no networks."""

from torch import Tensor

from lightning_rl.model.model import Model
from lightning_rl.networks.distributions import MultiCategorical
from lightning_rl.networks.masking import masked_logits


class Chance(Model):
    """Acts uniformly at random."""

    action_spaces = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Dict", "Tuple")
    takes_masks = True

    def build(self) -> None:
        pass

    def act(self, obs: Tensor, *, explore: bool) -> Tensor:
        return self.warm_up(obs)

    @property
    def samples_moves(self) -> bool:
        return True

    def appraise(self, obs: Tensor, memory: Tensor) -> dict[str, Tensor]:
        found = {}
        if choices := self.actions.choices:
            logits = masked_logits(memory.new_zeros(len(obs), sum(choices)), self.observations.allowed(obs))
            found = MultiCategorical(logits, choices).summary()
        middle = memory.new_zeros(len(obs), self.actions.continuous)
        return found | ({"action_mean": middle, "action_std": middle + 3**-0.5} if self.actions.continuous else {})
