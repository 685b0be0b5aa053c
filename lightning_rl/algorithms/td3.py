"""Twin Delayed DDPG (Fujimoto et al., 2018)."""

import torch
from torch import Tensor

from lightning_rl.algorithms.ddpg import DDPG, ActorCritic
from lightning_rl.utils.settings import Count, NonNegative


class TwinDelayed(ActorCritic):
    """What TD3 changes in DDPG's losses, wherever the rows come from."""

    critic_count = 2

    target_noise: NonNegative = 0.2
    """Deviation of the noise on the target action, with the action range as [-1, 1]."""
    noise_clip: NonNegative = 0.5
    """Limit on that noise."""
    policy_delay: Count = 2
    """Critic updates for each update of the actor and the targets."""

    def next_action(self, next_obs: Tensor) -> Tensor:
        return self.smoothed(self.target_actor(next_obs))

    def smoothed(self, action: Tensor) -> Tensor:
        """Noise keeps the actor from exploiting narrow peaks of the critics."""
        noise = (self.target_noise * torch.randn_like(action)).clamp(-self.noise_clip, self.noise_clip)
        return self.actions.clip(action + noise)

    def due(self, update: int) -> dict[str, bool]:
        return {"actor_due": update % self.policy_delay == 0}  # so that the critics settle first


class TD3(TwinDelayed, DDPG):
    """DDPG with two critics, a smoothed target action and fewer actor updates."""
