"""The Double Actor-Critic architecture (Zhang and Whiteson, 2019), with PPO on both levels."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from lightning_rl.algorithms.options import OptionAgent, option_in, option_log_probs
from lightning_rl.data.batches import Rollout, merge_time
from lightning_rl.functional.objectives import approximate_kl, clipped_surrogate, squared_error, standardize
from lightning_rl.networks.distributions import Categorical, pick
from lightning_rl.networks.modes import evaluating
from lightning_rl.utils.settings import Count, NonNegative, Schedule, auto


class LevelSamples(NamedTuple):
    obs: Tensor
    memory: Tensor
    option: Tensor
    action: Tensor
    option_log_probs: Tensor  # log π̂ of every option, when acting
    action_log_prob: Tensor
    high_advantage: Tensor
    high_target: Tensor
    low_advantage: Tensor
    low_target: Tensor


class DAC(OptionAgent):
    """Treats choosing options and choosing actions as two MDPs on one trajectory, with one critic Q(s, o)."""

    passes: Count = auto(5)
    """Passes over each rollout, for each level."""
    clip: Schedule = 0.2
    """PPO's limit on both levels' probability ratios."""
    entropy_weight: Schedule = 0.0
    """Weight of the entropy bonus on the options' policies."""
    option_entropy_weight: Schedule = 0.01
    """Weight of the entropy bonus on the choice of option."""
    termination_weight: NonNegative = 0.0
    """Penalty on the mean of β; a larger one lengthens options."""

    def build(self) -> None:
        super().build()
        self.master = self.make_master(self.heads.encoder.size)
        self.optimizer = self.adam(self.heads, self.policies, self.master, eps=1e-5, max_grad_norm=self.max_grad_norm)

    def make_master(self, inputs: int) -> nn.Module:
        """From features to the logits of μ, [batch, options]."""
        return self.make_head(inputs)

    def option_preferences(self, features: Tensor) -> Tensor:
        return self.master(features)

    def choose_option(self, features: Tensor, *, explore: bool) -> Tensor:
        return Categorical(self.option_preferences(features)).sample()

    def appraise(self, obs: Tensor, memory: Tensor) -> dict[str, Tensor]:
        preferences = self.option_preferences(self.heads.encoder(obs))
        return super().appraise(obs, memory) | {"option_probabilities": preferences.softmax(dim=-1)}

    def high_policy(self, features: Tensor, logits: Tensor, memory: Tensor) -> Tensor:
        """log π̂(· | s, w): the chance of each option, over terminating or not."""
        previous, first = option_in(memory)
        master = self.option_preferences(features).float().log_softmax(dim=-1)
        return option_log_probs(master, pick(logits, previous), previous, first)

    def high_value(self, obs: Tensor, memory: Tensor) -> Tensor:
        features, values, logits = self.heads(obs)
        return (self.high_policy(features, logits, memory).exp() * values).sum(dim=-1)

    @torch.no_grad()
    def samples(self, rollout: Rollout) -> LevelSamples:
        """Both levels' advantages, taken before either level is updated."""
        steps = merge_time(rollout)
        (option, _), (previous, first) = option_in(steps.next_memory), option_in(steps.memory)
        features, values, logits = self.heads(steps.obs)
        high_policy = self.high_policy(features, logits, steps.memory)
        columns = [
            steps.obs,
            steps.memory,
            option,
            steps.action,
            high_policy,
            self.policies(features, option).log_prob(steps.action),
        ]
        levels = (high_policy.exp() * values).sum(dim=-1), pick(values, option)
        advantages = [self.advantages(rollout, each.view_as(rollout.reward), self.high_value) for each in levels]
        share = self.share_of_peak(advantages[0].std(correction=0))
        for value, advantage in zip(levels, map(torch.flatten, advantages), strict=True):
            columns += [share * standardize(advantage), advantage + value]
        self.track_termination(pick(logits, previous).sigmoid(), first)
        return LevelSamples(*(column.unflatten(0, rollout.reward.shape) for column in columns))

    def surrogate(self, log_ratio: Tensor, advantage: Tensor, level: str) -> Tensor:
        """PPO's, for the level `high` or `low`."""
        ratio, clip = log_ratio.exp(), self.current("clip")
        self.track(f"dac/{level}_kl", approximate_kl(log_ratio.detach()))
        self.track(f"dac/{level}_clip_fraction", ((ratio.detach() - 1).abs() > clip).float().mean())
        return clipped_surrogate(ratio, advantage, clip).mean()

    def high_loss(self, batch: LevelSamples) -> Tensor:
        features, values, logits = self.heads(batch.obs)
        log_probs = self.high_policy(features, logits, batch.memory)
        surrogate = self.surrogate(pick(log_probs - batch.option_log_probs, batch.option), batch.high_advantage, "high")
        entropy = -(log_probs.exp() * log_probs).sum(dim=-1).mean()
        value_error = squared_error((batch.option_log_probs.exp() * values).sum(dim=-1), batch.high_target)
        penalty = self.termination_weight * logits.sigmoid().mean() - self.current("option_entropy_weight") * entropy
        return -surrogate + penalty + 0.5 * value_error

    def actor_loss(self, batch: LevelSamples, features: Tensor) -> Tensor:
        """PPO's, for the options' own policies."""
        policy = self.policies(features, batch.option)
        surrogate = self.surrogate(policy.log_prob(batch.action) - batch.action_log_prob, batch.low_advantage, "low")
        return -surrogate - self.current("entropy_weight") * policy.entropy().mean()

    def critic_loss(self, batch: LevelSamples, features: Tensor) -> Tensor:
        return squared_error(pick(self.heads.option_values(batch.obs, features), batch.option), batch.low_target)

    def low_loss(self, batch: LevelSamples) -> Tensor:
        features = self.heads.encoder(batch.obs)
        return self.actor_loss(batch, features) + 0.5 * self.critic_loss(batch, features)

    def update(self, batch: LevelSamples, *, high: bool) -> None:
        # The other level's networks get no gradient, so Adam's momentum leaves them alone too.
        self.minimize(
            self.high_loss(batch) if high else self.low_loss(batch), self.optimizer, name="high" if high else "low"
        )

    def learn(self, rollout: Rollout) -> None:
        with evaluating(self):  # as the policies were when they acted
            samples = self.samples(rollout)
        high_first = self.coin()
        for high in (high_first, not high_first):
            for batch in self.minibatches(samples):
                self.optimize(batch, high=high)

    def updates_per_rollout(self, rows: int) -> int:
        return 2 * super().updates_per_rollout(rows)
