"""Soft Actor-Critic with a learned temperature (Haarnoja et al., 2018)."""

import math
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from lightning_rl.acting.colored_noise import Color
from lightning_rl.agent.off_policy import OffPolicyAgent
from lightning_rl.agent.parts.cost_limits import ReplayLimits
from lightning_rl.agent.parts.memory import ReplayMemory
from lightning_rl.agent.parts.warm_start import SoftWarmStart
from lightning_rl.data.batches import Transitions
from lightning_rl.networks.distributions import Gaussian, squashed_sample
from lightning_rl.networks.target import Target
from lightning_rl.utils.settings import Positive, Rate, Real, Schedule


class SAC(OffPolicyAgent):
    """Maximises return plus the policy's entropy."""

    parts = (*OffPolicyAgent.parts, ReplayMemory, ReplayLimits, SoftWarmStart)
    action_spaces = ("Box",)
    needs_action_bounds = takes_privileged = True
    former_defaults: ClassVar[dict[str, Any]] = {"noise_color": 0.0}

    lr: Schedule = 1e-3
    noise_color: Color = 1.0
    tau: Rate = 0.005
    """Share of the way that the target critics move at each update."""
    temperature: Positive = 1.0
    """The weight of entropy at the start."""
    learn_temperature: bool = True
    """Adjust it so that the entropy approaches `target_entropy`."""
    target_entropy: Real | None = None
    """By default, minus the number of action dimensions."""

    def build(self) -> None:
        self.actor: Any = self.make_actor()
        self.critics: Any = self.make_critics()
        self.target_critics: Any = Target(self.critics)
        self.log_temperature = nn.Parameter(torch.tensor([math.log(self.temperature)]))
        self.actor_optimizer, self.critic_optimizer = self.adam(self.actor), self.adam(self.critics)
        self.temperature_optimizer = self.adam(self.log_temperature)
        if limits := self.part(ReplayLimits):
            limits.build()

    def make_actor(self) -> nn.Module:
        """From observations to the Gaussian's mean and then its log σ, [batch, 2 × actions]."""
        return self.make_network(2 * self.actions.size)

    def make_critics(self) -> nn.Module:
        """From observations and actions to values, [critic, batch]."""
        return self.make_q_networks(2)

    def gaussian(self, obs: Tensor) -> Gaussian:
        """The policy before tanh squashes it into the action range."""
        return self.as_gaussian(self.actor(obs))

    def as_gaussian(self, outputs: Tensor) -> Gaussian:
        mean, spread = outputs.float().split([self.actions.size] * 2, dim=-1)
        return Gaussian(mean, self.as_log_std(spread))

    def as_log_std(self, spread: Tensor) -> Tensor:
        return spread.clamp(-20, 2)

    def act(self, obs: Tensor, *, explore: bool) -> Tensor:
        gaussian = self.gaussian(obs)
        return (gaussian.sample() if explore else gaussian.mode()).tanh()

    def appraise(self, obs: Tensor, memory: Tensor) -> dict[str, Tensor]:
        action = self.act(obs, explore=False)
        return {"value": self.critics(obs, action).amin(dim=0), **self.gaussian(obs).summary(), "action_mean": action}

    @torch.no_grad()
    def td_target(self, batch: Transitions) -> Tensor:
        """y = r + discount · (min_i Q'_i(s', a') − α log π(a'|s'))."""
        next_action, log_prob = squashed_sample(self.gaussian(batch.next_obs))
        next_q = self.target_critics(batch.next_obs, next_action).amin(dim=0)
        return batch.reward + batch.discount * (next_q - self.log_temperature.exp() * log_prob)

    def critic_loss(self, batch: Transitions) -> Tensor:
        error = self.critics(batch.obs, batch.action) - self.td_target(batch)
        return 0.5 * self.prioritized_mean(batch, error.square(), error).sum()

    def actor_loss(self, batch: Transitions, action: Tensor, log_prob: Tensor) -> Tensor:
        """α log π(a|s) − min_i Q_i(s, a), for an action that was drawn from the policy just now."""
        q = self.critics(batch.obs, action).amin(dim=0)
        if limits := self.part(ReplayLimits):
            q = limits.charge(q, batch.obs, action)
        return (self.log_temperature.detach().exp() * log_prob - q).mean()

    def temperature_loss(self, entropy: Tensor) -> Tensor:
        wanted = -self.actions.size if self.target_entropy is None else self.target_entropy
        return self.log_temperature.sum() * (entropy - wanted)

    def train_actor_and_temperature(self, batch: Transitions, gaussian: Gaussian) -> None:
        temperature = self.log_temperature.detach().exp()
        action, log_prob = squashed_sample(gaussian)
        self.minimize(self.actor_loss(batch, action, log_prob), self.actor_optimizer, name="actor")

        entropy = -log_prob.detach().mean()
        if self.learn_temperature:
            self.minimize(self.temperature_loss(entropy), self.temperature_optimizer, name="temperature")
        self.track("sac/temperature", temperature.sum())
        self.track("sac/entropy", entropy)

    def update(self, batch: Transitions, *, actor_due: bool = True) -> None:
        self.minimize(self.critic_loss(batch), self.critic_optimizer, name="critic")
        if limits := self.part(ReplayLimits):
            limits.train_critics(batch)
        if actor_due:
            gaussian, start = self.gaussian(batch.obs), self.part(SoftWarmStart)
            self.train_actor_and_temperature(batch, start.anchored(gaussian, batch.obs) if start else gaussian)
        self.target_critics.follow(self.tau)
