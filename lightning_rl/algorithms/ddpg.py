"""Deep Deterministic Policy Gradient (Lillicrap et al., 2016)."""

from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from lightning_rl.acting.colored_noise import Color
from lightning_rl.acting.step import Mode
from lightning_rl.agent.agent import Agent
from lightning_rl.agent.off_policy import OffPolicyAgent
from lightning_rl.agent.parts.memory import ReplayMemory
from lightning_rl.agent.parts.warm_start import WarmStart
from lightning_rl.data.batches import Transitions
from lightning_rl.networks.action_noise import action_noise
from lightning_rl.networks.mlp import Critics, PlainLayerNorm
from lightning_rl.networks.target import Target
from lightning_rl.networks.widening import Widening
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.settings import NonNegative, Rate, Schedule, Share


class ActorCritic(Agent):
    """DDPG's networks and losses, wherever the rows come from."""

    action_spaces = ("Box",)
    needs_action_bounds = takes_privileged = True
    critic_count: ClassVar[int] = 1
    critic_norm = widen_actions = False

    critic_lr: Schedule | None = None
    """The critic's learning rate, where it differs from `lr`."""
    critic_weight_decay: NonNegative = 0.0
    """L2 penalty on the critic."""
    tau: Rate = 0.005
    """Share of the way that target networks move at each of their updates."""

    def build(self) -> None:
        self.actor, self.critics = self.make_actor(), self.make_critics()
        if self.widen_actions:
            if not isinstance(self.actor, nn.Sequential):
                raise InputError("widen_actions needs make_actor to return an nn.Sequential.")
            self.actor.add_module("widening", Widening(self.actions.widen()))
        self.target_actor, self.target_critics = Target(self.actor), Target(self.critics)
        self.actor_optimizer = self.adam(self.actor)
        self.critic_optimizer = self.adam(self.critics, lr="critic_lr", weight_decay=self.critic_weight_decay)

    def make_actor(self) -> nn.Module:
        """From observations to actions in [-1, 1]."""
        return self.make_network(self.actions.size).append(nn.Tanh())

    def make_critics(self) -> Critics:
        """From observations and actions to values, [critic, batch]. The actor climbs its `first`, [batch]."""
        critics = self.make_q_networks(self.critic_count)
        if self.critic_norm:
            critics.activation = nn.Sequential(critics.activation, PlainLayerNorm())
        return critics

    def act(self, obs: Tensor, *, explore: bool) -> Tensor:
        return self.actor(obs)

    def appraise(self, obs: Tensor, memory: Tensor) -> dict[str, Tensor]:
        action = self.act(obs, explore=False)
        return {"value": self.critics(obs, action).amin(dim=0), "action_mean": action}

    def next_action(self, next_obs: Tensor) -> Tensor:
        """The action that the target critics rate."""
        return self.target_actor(next_obs)

    @torch.no_grad()
    def td_target(self, batch: Transitions) -> Tensor:
        """y = r + discount · min_i Q'_i(s', a'). With two critics, the lower one curbs overestimation."""
        next_q = self.target_critics(batch.next_obs, self.next_action(batch.next_obs))  # [critic, batch]
        return batch.reward + batch.discount * next_q.amin(dim=0)

    def critic_loss(self, batch: Transitions) -> Tensor:
        error = self.critics(batch.obs, batch.action) - self.td_target(batch)
        return self.prioritized_mean(batch, error.square(), error).sum()

    def actor_loss(self, batch: Transitions) -> Tensor:
        """Move the policy towards the actions that the first critic rates highest."""
        return -self.critics.first(batch.obs, self.actor(batch.obs)).mean()

    def update(self, batch: Transitions, *, actor_due: bool = True) -> None:
        self.minimize(self.critic_loss(batch), self.critic_optimizer, name="critic")
        if actor_due:
            self.minimize(self.actor_loss(batch), self.actor_optimizer, name="actor")
            self.target_actor.follow(self.tau)
            self.target_critics.follow(self.tau)


class DDPG(ActorCritic, OffPolicyAgent):
    """A deterministic actor climbs a learned Q-function."""

    parts: ClassVar[tuple[type, ...]] = (*OffPolicyAgent.parts, ReplayMemory, WarmStart)
    former_defaults: ClassVar[dict[str, Any]] = {"noise_color": 0.0}

    lr: Schedule = 1e-3
    noise_color: Color = 1.0
    exploration_noise: Schedule = 0.1
    """Deviation of the Gaussian noise on training actions, with the action range as [-1, 1]."""
    noise_correlation: Annotated[Share, Field(lt=1)] = 0.0
    """Between one step's noise and the next's. Near 1 it holds a direction: the paper's Ornstein-Uhlenbeck noise."""
    critic_norm: bool = False
    """End each hidden layer of the critics with a LayerNorm, as ReBRAC does."""
    cloning_penalty: Schedule | None = None
    """Weight of the actor's squared distance from the batch's actions, against the normalised value, as in ReBRAC."""
    widen_actions: bool = False
    """After `init_from` a narrower action range, let the actor learn to use all of the env's."""

    def build(self) -> None:
        super().build()
        self.memory_size = self.actions.size if self.noise_correlation else 0

    def act(self, obs: Tensor, *, explore: bool) -> Tensor:
        action: Tensor = self.actor(obs)
        return self.with_noise(action, action_noise(action)) if explore else action

    def act_with_memory(self, obs: Tensor, memory: Tensor, reward: Tensor, mode: Mode) -> tuple[Tensor, Tensor]:
        """Correlated noise is the memory: n ← ρ·n + √(1 − ρ²)·ε, from 0 at an episode's start."""
        if not (self.noise_correlation and self.explores_in(mode)):
            return super().act_with_memory(obs, memory, reward, mode)
        noise = self.noise_correlation * memory + (1 - self.noise_correlation**2) ** 0.5 * torch.randn_like(memory)
        return self.with_noise(self.act(obs, explore=False), noise), noise

    def actor_loss(self, batch: Transitions) -> Tensor:
        if self.cloning_penalty is None:
            return super().actor_loss(batch)
        action = self.actor(batch.obs)
        q, cloning = self.critics(batch.obs, action).amin(dim=0), (action - batch.action).square().sum(dim=-1).mean()
        self.track("loss/cloning", cloning)
        whole = q if self.reward_scaler is None else self.reward_scaler.with_baseline(q)
        return self.current("cloning_penalty") * cloning - q.mean() / whole.detach().abs().mean().clamp(min=1e-8)

    def with_noise(self, action: Tensor, noise: Tensor) -> Tensor:
        """The action to explore with, given noise of deviation 1."""
        return self.actions.clip(action + self.current("exploration_noise") * noise)
