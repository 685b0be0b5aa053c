"""Trust Region Policy Optimisation (Schulman et al., 2015)."""

from torch import Tensor, nn

from lightning_rl.algorithms.npg import NPG, Measure
from lightning_rl.functional.trust_region import assign, flatten
from lightning_rl.utils.settings import Count, Rate


class TRPO(NPG):
    """NPG with a line search, which accepts a step only if it gains and keeps within the KL limit."""

    metric_prefix = "trpo"

    shrink: Rate = 0.8
    """Factor by which each further try shortens the step."""
    tries: Count = 10
    """Steps to try before leaving the actor as it was."""

    def take_step(self, parameters: list[nn.Parameter], step: Tensor, measure: Measure) -> bool:
        start, before = flatten(parameters), self.average(measure()[0])
        for backtracks in range(self.tries):
            assign(parameters, start + self.shrink**backtracks * step)
            surrogate, kl = map(self.average, measure())
            if surrogate.isfinite() and surrogate > before and kl <= self.max_kl:
                self.report("backtracks", backtracks)
                return True
        assign(parameters, start)
        return False
