"""TD3+BC (Fujimoto and Gu, 2021)."""

from typing import Any, ClassVar

from torch import Tensor

from lightning_rl.agent.offline import OfflineAgent
from lightning_rl.algorithms.td3 import TwinDelayed
from lightning_rl.data.batches import Transitions
from lightning_rl.functional.objectives import Leeway, squared_error, tethered
from lightning_rl.utils.settings import Count, NonNegative


class TD3BC(OfflineAgent, TwinDelayed):
    """TD3 whose actor is also pulled towards the logged actions."""

    former_defaults: ClassVar[dict[str, Any]] = {"max_leeway": None, "policy_delay": 2}

    policy_delay: Count = 1
    alpha: NonNegative = 2.5
    """Weight of the value against cloning; 0 is behaviour cloning."""
    max_leeway: Leeway = 0.95
    """Limit on the values' pull, as a share of cloning's. A log that varies little gets less. The paper has none."""

    def value_loss(self, q: Tensor) -> Tensor:
        """−λ·mean Q with λ = α / mean|Q|, so that the scale of rewards does not matter."""
        return -self.alpha * q.mean() / q.detach().abs().mean().clamp(min=1e-8)

    def actor_loss(self, batch: Transitions) -> Tensor:
        action = tethered(self.actor(batch.obs), batch.action, 1, self.max_leeway)
        cloning = squared_error(action, batch.action)
        self.track("loss/cloning", cloning)
        return self.value_loss(self.critics.first(batch.obs, action)) + cloning
