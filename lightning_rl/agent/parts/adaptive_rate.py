"""A learning rate that follows the policy's KL divergence, as in rsl_rl (github.com/leggedrobotics/rsl_rl)."""

from typing import Any

import torch
from torch import Tensor

from lightning_rl.agent.parts.part import Loss, Part
from lightning_rl.model.optimizers import FACTOR, Optimizer
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.settings import Positive

LOWEST, HIGHEST, STEP = 1e-5, 1e-2, 1.5
ROUNDING = 1e-7  # the KL of a policy that has not moved, as on a rollout's first minibatch


class AdaptiveRate(Part):
    """It moves a factor on `lr`, which lies on the device. So a schedule scales the rate and its limits alike."""

    switch = "adaptive_kl"

    adaptive_kl: Positive | None = None
    """Before each step, lower the rate if the KL from the acting policy is above twice this; raise it below half."""

    def finish_build(self) -> None:
        optimizer, rate = getattr(self.agent, "optimizer", None), self.agent.holder_of("lr")["lr"]
        if not (isinstance(optimizer, Optimizer) and optimizer.has_own_step):
            raise InputError("adaptive_kl needs `self.optimizer` to be from `self.adam`, without torch's own options.")
        optimizer.param_groups[0][FACTOR] = torch.ones(())
        largest = (max(rate["start"], rate["end"]) if isinstance(rate, dict) else rate) or 1.0
        self.limits = min(1.0, LOWEST / largest), max(1.0, HIGHEST / largest)

    def wrap_loss(self, step: Loss) -> Loss:
        def loss(batch: Any, *, actor_due: bool) -> Tensor:
            agent, value = self.agent, step(batch, actor_due=actor_due)
            factor = agent.optimizer.param_groups[0][FACTOR]
            if actor_due:
                kl = agent.updater.tracked("ppo/approximate_kl")  # a variant's `actor_loss` may not track it
                self.follow(agent.average(agent.kl_from_acting(batch) if kl is None else kl), factor)
            agent.track("ppo/lr", factor * agent.current("lr"))
            return value

        return loss

    def follow(self, kl: Tensor, factor: Tensor) -> None:
        wanted = self.agent.adaptive_kl
        raised = torch.where((kl > ROUNDING) & (kl < wanted / 2), factor * STEP, factor)
        factor.copy_(torch.where(kl > 2 * wanted, factor / STEP, raised).clamp(*self.limits))
