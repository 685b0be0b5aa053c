"""Implicit Q-Learning (Kostrikov, Nair and Levine, 2022)."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from lightning_rl.algorithms.offline.base import OfflineAgent
from lightning_rl.data.batches import Transitions
from lightning_rl.functional.objectives import expectile_loss
from lightning_rl.networks.distributions import Gaussian
from lightning_rl.networks.mlp import Critics
from lightning_rl.networks.target import Target
from lightning_rl.utils.settings import NonNegative, Positive, Rate, Schedule


class IQL(OfflineAgent):
    """Values only logged actions, then clones them in proportion to their advantage."""

    action_spaces = ("Box",)
    needs_action_bounds = True

    normalize_reward: bool = True
    actor_lr: Schedule | None = None
    """The actor's learning rate, where it differs from `lr`."""
    tau: Rate = 0.005
    """Share of the way that the target critics move at each update."""
    expectile: Annotated[Rate, Field(lt=1)] = 0.7
    """V aims at this expectile of Q: 0.5 is the mean over logged actions, and near 1 their maximum."""
    beta: NonNegative = 3.0
    """Inverse temperature of the advantage weights; 0 is behaviour cloning."""
    max_weight: Positive = 100.0
    """Limit on those weights."""

    def build(self) -> None:
        self.actor, self.log_std = self.make_network(self.actions.size), nn.Parameter(torch.zeros(self.actions.size))
        self.value = self.make_network(1).append(nn.Flatten(0))
        self.critics = Critics(self.make_encoder(), self.actions.size, self.hidden, count=2)
        self.target_critics = Target(self.critics)
        self.actor_optimizer = self.adam(self.actor, self.log_std, lr="actor_lr")
        self.value_optimizer, self.critic_optimizer = self.adam(self.value), self.adam(self.critics)

    def gaussian(self, obs: Tensor) -> Gaussian:
        return Gaussian(self.actor(obs).tanh(), self.log_std.clamp(-5, 2))

    def act(self, obs: Tensor, *, explore: bool) -> Tensor:
        return self.gaussian(obs).sample() if explore else self.gaussian(obs).mode()

    def appraise(self, obs: Tensor, memory: Tensor) -> dict[str, Tensor]:
        return {"value": self.value(obs), **self.gaussian(obs).summary()}

    def update(self, batch: Transitions) -> None:
        with torch.no_grad():
            q = self.target_critics(batch.obs, batch.action).amin(dim=0)
            td_target = batch.reward + batch.discount * self.value(batch.next_obs)
        advantage = q - self.value(batch.obs)
        self.minimize(expectile_loss(advantage, self.expectile), self.value_optimizer, name="value")

        error = self.critics(batch.obs, batch.action) - td_target
        self.minimize(error.square().mean(dim=1).sum(), self.critic_optimizer, name="critic")
        self.target_critics.follow(self.tau)

        weight = (self.beta * advantage.detach()).exp().clamp(max=self.max_weight)
        self.minimize(
            -(weight * self.gaussian(batch.obs).log_prob(batch.action)).mean(), self.actor_optimizer, name="actor"
        )
        self.track("iql/weight", weight.mean())
