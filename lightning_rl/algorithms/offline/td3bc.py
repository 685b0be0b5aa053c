"""TD3+BC (Fujimoto and Gu, 2021)."""

from torch import Tensor

from lightning_rl.algorithms.off_policy.td3 import TwinDelayed
from lightning_rl.algorithms.offline.base import OfflineAgent
from lightning_rl.data.batches import Transitions
from lightning_rl.functional.objectives import squared_error
from lightning_rl.utils.settings import NonNegative


class TD3BC(OfflineAgent, TwinDelayed):
    """TD3 whose actor is also pulled towards the logged actions."""

    alpha: NonNegative = 2.5
    """Weight of the value against cloning; 0 is behaviour cloning."""

    def value_loss(self, q: Tensor) -> Tensor:
        """−λ·mean Q with λ = α / mean|Q|, so that the scale of rewards does not matter."""
        return -self.alpha * q.mean() / q.detach().abs().mean().clamp(min=1e-8)

    def actor_loss(self, batch: Transitions) -> Tensor:
        action = self.actor(batch.obs)
        cloning = squared_error(action, batch.action)
        self.track("loss/cloning", cloning)
        return self.value_loss(self.critics.first(batch.obs, action)) + cloning
