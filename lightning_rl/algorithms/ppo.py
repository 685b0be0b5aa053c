"""Proximal Policy Optimisation (Schulman et al., 2017)."""

from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from lightning_rl.acting.colored_noise import Color
from lightning_rl.agent.on_policy import OnPolicyAgent
from lightning_rl.agent.parts.adaptive_rate import AdaptiveRate
from lightning_rl.agent.parts.cost_limits import RolloutLimits
from lightning_rl.agent.parts.memory import RolloutMemory
from lightning_rl.agent.parts.symmetry import Symmetry
from lightning_rl.agent.parts.warm_start import RolloutWarmStart
from lightning_rl.compiler.rewrites import MANY_ROWS
from lightning_rl.data.batches import Rollout, merge_time
from lightning_rl.data.columns import ColumnSpec, FromPolicy
from lightning_rl.data.env_data import EnvData
from lightning_rl.data.run_data import RunData
from lightning_rl.envs.games.group import GameGroup
from lightning_rl.functional.objectives import (
    approximate_kl,
    clipped_surrogate,
    explained_variance,
    squared_error,
    standardize,
)
from lightning_rl.networks.distributions import ActionHead, Distribution
from lightning_rl.networks.encoders import Apart, reading
from lightning_rl.networks.modes import evaluating
from lightning_rl.spaces.actions import actions_of
from lightning_rl.utils.settings import NonNegative, Positive, Real, Schedule, auto


class Samples(NamedTuple):
    obs: Tensor
    action: Tensor
    log_prob: Tensor  # under the policy that acted
    advantage: Tensor
    value_target: Tensor


class PPO(OnPolicyAgent):
    """Takes many small steps on each rollout, and stops rewarding moves far from the policy that acted."""

    parts = (RolloutMemory, RolloutLimits, Symmetry, AdaptiveRate, RolloutWarmStart)
    action_spaces = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Dict", "Tuple")
    takes_masks = takes_privileged = True
    former_defaults: ClassVar[dict[str, Any]] = {"max_grad_norm": 0.5, "noise_color": 0.0}
    _advantage_terms: ClassVar[Tensor]  # a buffer of the rollout's mean, deviation and share of the peak

    noise_color: Color = 0.5
    clip: Schedule = 0.2
    """How far the probability ratio may leave 1 and still be rewarded."""
    entropy_weight: Schedule = auto(0.0)
    """Weight of the entropy bonus. `auto` is 0.1 for the self-play of choices in a zero-sum game."""
    value_weight: NonNegative = 0.5
    """Weight of the critic's squared error."""
    max_grad_norm: Positive | None = None
    """Limit on the gradient's norm. Rare large rewards then count for less."""
    target_kl: Positive | None = None
    """The actor's updates on a rollout end once its KL from the acting policy passes 1.5 times this."""
    initial_log_std: Real = 0.0
    """log σ of a Box policy at the start, with the action range as [-1, 1]."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.register_buffer("_advantage_terms", torch.zeros(3), persistent=False)
        self._has_advantage_terms = False

    @property
    def needs_host(self) -> bool:
        return bool(self.target_kl) or super().needs_host

    def size_for(self, data: RunData) -> None:
        super().size_for(data)
        if data.plays_itself and not actions_of(data.spaces()[1]).continuous:
            self.choose_settings(entropy_weight=0.1)  # without it, self-play circles (Rudolph et al., 2025)

    def build(self) -> None:
        self.features = self.make_features()
        squashed = self.warm_start_record is not None and self.warm_start_record.squashes
        self.head = ActionHead(self.actions.shape, self.actions.choices, self.initial_log_std, squashed=squashed)
        self.actor = reading(self.features, "actor", self.make_actor)
        self.critic = reading(self.features, "critic", self.make_critic)
        of_costs = [limits.build()] if (limits := self.part(RolloutLimits)) else []
        self.optimizer = self.adam(
            self.features, self.head, self.actor, self.critic, *of_costs, eps=1e-5, max_grad_norm=self.max_grad_norm
        )

    def make_features(self) -> nn.Module:
        """The only part that actor and critic share. Vectors pass through it. Memory is not shared.

        Nor is the encoder of a policy that has to hold still while a new critic learns. To give each its own,
        return `Apart(actor, critic)`, from `lightning_rl.networks.encoders`.
        """
        encoder = self.make_encoder()
        if self.recurrent or (self.warm_start_record is not None and self.warm_start_record.has_new_critics):
            return Apart(encoder, self.with_privileged(self.make_encoder()))
        return self.with_privileged(encoder)

    def make_actor(self, inputs: int) -> nn.Module:
        """From features to `self.head.size` numbers: logits, or a Gaussian's mean."""
        return self.make_mlp(inputs, self.head.size, self.activation).orthogonal(0.01)

    def make_critic(self, inputs: int) -> nn.Module:
        """From features to values, [batch, 1]."""
        return self.make_mlp(inputs, 1, self.activation, hidden=self.critic_hidden).orthogonal(1.0)

    def distribution(self, features: Tensor) -> Distribution:
        outputs, allowed = self.actor(features), self.observations.allowed(features)
        return self.head(outputs) if allowed is None else self.head(outputs, allowed)  # a variant's may take no mask

    def value(self, features: Tensor) -> Tensor:
        return self.critic(features).squeeze(-1).float()

    def act(self, obs: Tensor, *, explore: bool) -> Tensor:
        distribution = self.distribution(self.features(obs))
        return distribution.sample() if explore else distribution.mode()

    def act_with_columns(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        distribution = self.distribution(self.features(obs))
        action = distribution.sample()
        return action, distribution.log_prob(action)

    def make_columns(self, data: EnvData) -> list[ColumnSpec]:
        """A large batch keeps its log-probabilities, to save a pass, and a game because its rows may outlast a rollout.

        Not in a subclass, which may act otherwise.
        """
        is_wanted = (data.is_batched and data.num_envs >= MANY_ROWS) or isinstance(data.training_envs, GameGroup)
        notes = "act_with_columns" in vars(type(self)) and is_wanted
        return super().make_columns(data) + [ColumnSpec("log_prob", FromPolicy())] * notes

    def appraise(self, obs: Tensor, memory: Tensor) -> dict[str, Tensor]:
        features = self.features(obs)
        return {"value": self.value(features), **self.distribution(features).summary()}

    def judged(self, obs: Tensor, *action: Tensor) -> list[Tensor]:
        """The value, and the log-probability of an action if one is given."""
        features = self.features(obs)
        return [self.value(features), *(self.distribution(features).log_prob(each) for each in action)]

    @torch.no_grad()
    def samples(self, rollout: Rollout) -> Samples:
        steps, noted = merge_time(rollout), self.noted(rollout, "log_prob")
        judged = self.updater.in_pieces(self.judged, [steps.obs, steps.action] if noted is None else [steps.obs])
        value = judged[0].view_as(rollout.reward)
        log_prob = judged[1].view_as(value) if noted is None else noted
        advantage = self.advantages(rollout, value, lambda obs, _: self.updater.in_pieces(self.judged, [obs])[0])
        self.track("ppo/explained_variance", explained_variance(value, advantage + value))
        return Samples(rollout.obs, rollout.action, log_prob, advantage, advantage + value)

    def learn(self, rollout: Rollout) -> None:
        with evaluating(self):  # as the policy was when it acted
            samples = self.samples(rollout)
            if limits := self.part(RolloutLimits):
                samples = limits.charge(samples, rollout)
        if self.advantage_memory and samples.advantage.numel() > 1:
            self._has_advantage_terms = True
            share = self.share_of_peak(samples.advantage.std(correction=0))
            self._advantage_terms.copy_(torch.stack([samples.advantage.mean(), samples.advantage.std() + 1e-8, share]))
        actor_due = True
        for batch in self.minibatches(samples):
            if actor_due and self.target_kl and self.moved_too_far(batch, self.target_kl):
                if any(parameter.requires_grad for parameter in self.features.parameters()):
                    break  # the critic's steps would go on moving the actor through their encoder
                actor_due = False
            self.optimize(batch, actor_due=actor_due)
        if self.actions.continuous:
            self.track("ppo/std", self.head.log_std.exp().mean())

    @torch.no_grad()
    def kl_from_acting(self, batch: Samples) -> Tensor:
        return approximate_kl(self.distribution(self.features(batch.obs)).log_prob(batch.action) - batch.log_prob)

    def moved_too_far(self, batch: Samples, target_kl: float) -> bool:
        with evaluating(self):
            return bool(self.average(self.kl_from_acting(self.with_history(batch))) > 1.5 * target_kl)

    def standardized(self, advantage: Tensor) -> Tensor:
        """By the whole rollout, if `learn` has measured that; otherwise within the minibatch."""
        if not (self.advantage_memory and self._has_advantage_terms):
            return standardize(advantage)
        mean, deviation, share = self._advantage_terms.unbind()
        return share * ((advantage - mean) / deviation)

    def actor_loss(self, batch: Samples, features: Tensor) -> Tensor:
        distribution, clip = self.distribution(features), self.current("clip")
        log_ratio = distribution.log_prob(batch.action) - batch.log_prob
        ratio, entropy = log_ratio.exp(), distribution.entropy().mean()
        surrogate = clipped_surrogate(ratio, self.standardized(batch.advantage), clip).mean()
        self.track("loss/actor", -surrogate)
        self.track("ppo/entropy", entropy)
        self.track("ppo/approximate_kl", approximate_kl(log_ratio.detach()))
        self.track("ppo/clip_fraction", ((ratio.detach() - 1).abs() > clip).float().mean())
        return -surrogate - self.current("entropy_weight") * entropy

    def critic_loss(self, batch: Samples, features: Tensor) -> Tensor:
        return squared_error(self.value(features), batch.value_target)

    def _objective(self, batch: Samples, *, actor_due: bool) -> Tensor:
        features = self.features(batch.obs)
        value_error = self.critic_loss(batch, features)
        self.track("loss/critic", value_error)
        if limits := self.part(RolloutLimits):
            value_error = value_error + limits.critic_loss(batch, features)
        loss = self.value_weight * value_error
        if actor_due:
            loss = loss + self.actor_loss(batch, features)
        return loss

    def update(self, batch: Samples, *, actor_due: bool = True) -> None:
        loss = self.through_parts("wrap_loss", self._objective)(batch, actor_due=actor_due)
        self.minimize(loss, self.optimizer, name="total")
