"""Implicit Q-Learning (Kostrikov, Nair and Levine, 2022)."""

from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from lightning_rl.agent.offline import OfflineAgent
from lightning_rl.data.batches import Transitions
from lightning_rl.functional.objectives import Leeway, expectile_loss, leeway
from lightning_rl.networks.distributions import Gaussian
from lightning_rl.networks.target import Target
from lightning_rl.utils.settings import NonNegative, Positive, Rate, Schedule


class IQL(OfflineAgent):
    """Values only logged actions, then clones them in proportion to their advantage."""

    action_spaces = ("Box",)
    needs_action_bounds = takes_privileged = True
    former_defaults: ClassVar[dict[str, Any]] = {"max_leeway": None}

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
    max_leeway: Leeway = 0.95
    """Keeps them nearer to 1 the less the logged actions vary in like states. The paper has no such limit."""

    def build(self) -> None:
        self.actor, self.log_std = self.make_actor(), nn.Parameter(torch.zeros(self.actions.size))
        self.value, self.critics = self.make_value(), self.make_critics()
        self.target_critics = Target(self.critics)
        self.actor_optimizer = self.adam(self.actor, self.log_std, lr="actor_lr")
        self.value_optimizer, self.critic_optimizer = self.adam(self.value), self.adam(self.critics)

    def make_actor(self) -> nn.Module:
        """From observations to the Gaussian's mean before tanh."""
        return self.make_network(self.actions.size)

    def make_value(self) -> nn.Module:
        """From observations to V, [batch]."""
        return self.make_network(1, hidden=self.critic_hidden, privileged=True).append(nn.Flatten(0))

    def make_critics(self) -> nn.Module:
        """From observations and actions to values, [critic, batch]."""
        return self.make_q_networks(2)

    def gaussian(self, obs: Tensor) -> Gaussian:
        return Gaussian(self.actor(obs).tanh(), self.log_std.clamp(-5, 2))

    def act(self, obs: Tensor, *, explore: bool) -> Tensor:
        return self.gaussian(obs).sample() if explore else self.gaussian(obs).mode()

    def appraise(self, obs: Tensor, memory: Tensor) -> dict[str, Tensor]:
        return {"value": self.value(obs), **self.gaussian(obs).summary()}

    @torch.no_grad()
    def td_target(self, batch: Transitions) -> Tensor:
        return batch.reward + batch.discount * self.value(batch.next_obs)

    def value_loss(self, advantage: Tensor) -> Tensor:
        return expectile_loss(advantage, self.expectile)

    def critic_loss(self, batch: Transitions, td_target: Tensor) -> Tensor:
        return (self.critics(batch.obs, batch.action) - td_target).square().mean(dim=1).sum()

    def actor_loss(self, batch: Transitions, advantage: Tensor) -> Tensor:
        policy, weight = self.gaussian(batch.obs), (self.beta * advantage).exp().clamp(max=self.max_weight)
        if self.max_leeway is not None:
            share = leeway(policy.mode(), batch.action, self.max_leeway).mean()
            weight = weight.clamp((1 - share) / (1 + share), (1 + share) / (1 - share))
        self.track("iql/weight", weight.mean())
        return -(weight * policy.log_prob(batch.action)).mean()

    def update(self, batch: Transitions) -> None:
        """All three losses see V as it was before its step."""
        with torch.no_grad():
            q = self.target_critics(batch.obs, batch.action).amin(dim=0)
        td_target, advantage = self.td_target(batch), q - self.value(batch.obs)
        self.minimize(self.value_loss(advantage), self.value_optimizer, name="value")
        self.minimize(self.critic_loss(batch, td_target), self.critic_optimizer, name="critic")
        self.target_critics.follow(self.tau)
        self.minimize(self.actor_loss(batch, advantage.detach()), self.actor_optimizer, name="actor")
