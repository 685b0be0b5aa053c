"""Beyond the Rainbow (Clark et al., 2024): DQN with implicit quantiles, Munchausen targets and noisy layers."""

from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from lightning_rl.algorithms.dqn import DQN
from lightning_rl.data.batches import Transitions
from lightning_rl.functional.distributional import quantile_huber, quantiles_around_mean, soft_quantiles
from lightning_rl.networks.distributions import epsilon_greedy, pick
from lightning_rl.networks.masking import masked_logits
from lightning_rl.networks.quantiles import QuantileNetwork
from lightning_rl.networks.target import Target
from lightning_rl.utils.settings import Count, Positive, Share, ShareSchedule, Width, Widths


class BTR(DQN):
    """Learns the distribution of each discrete action's return, from prioritised replay."""

    dropped_settings: ClassVar[tuple[str, ...]] = ("double_q", "duelling")
    auto_encoders: ClassVar[dict[str, Any]] = {"images": "impala", "planes": "grid"}
    former_defaults: ClassVar[dict[str, Any]] = {"priority_correction": 0.2}
    td_target = td_loss = None  # type: ignore[assignment]  # the target is a set of quantiles

    trunk: Widths = (128,)
    """Widths of the layers between the encoder and the quantiles' embedding."""
    hidden: Widths = (128,)
    """Widths of the noisy hidden layers, in the value stream and in the advantage stream."""
    quantiles: Width = 8
    """Fractions that are drawn for each row, on either side of the loss, and that acting averages over."""
    temperature: Positive = 0.03
    """Of the softmax policy in the target. It suits rewards near 1."""
    munchausen: Share = 0.9
    """Weight of the action's scaled log-probability, which is added to its reward."""
    n_step: Annotated[Count, Field(le=100)] = 3
    prioritized: Share = 0.2
    epsilon: ShareSchedule = {"start": 1.0, "end": 0.01, "share": 0.08}  # noqa: RUF012

    def build(self) -> None:
        self.q: Any = self.make_q_network()
        self.target_q: Any = Target(self.q)
        self.optimizer = self.adam(self.q, eps=0.005 / self.batch_size, max_grad_norm=self.max_grad_norm)

    def make_q_network(self) -> nn.Module:
        """A `QuantileNetwork`, from `lightning_rl.networks.quantiles`."""
        encoder = self.make_encoder()
        layers = list(self.make_mlp(encoder.size, 1, hidden=self.trunk))[:-1]
        return QuantileNetwork(
            nn.Sequential(encoder, *layers),
            (encoder.size, *self.trunk)[-1],
            self.hidden,
            self.actions.choices[0],
            count=self.quantiles,
            activation=self.activation_or("relu"),
            layout=self.observations.layout,
        )

    def act(self, obs: Tensor, *, explore: bool) -> Tensor:
        if not explore:
            return self.q(obs).argmax(dim=-1)
        return epsilon_greedy(self.q(obs, noisy=True), self.current("epsilon"), self.observations.allowed(obs))

    def draw_fractions(self, batch: Transitions) -> Tensor:
        """τ, [fraction, batch]."""
        return torch.rand(self.quantiles, len(batch.reward), device=batch.reward.device)

    def log_policy(self, obs: Tensor, quantiles: Tensor) -> Tensor:
        logits = quantiles.mean(dim=0) / self.temperature
        return masked_logits(logits, self.observations.allowed(obs)).log_softmax(dim=-1)

    @torch.no_grad()
    def quantile_target(self, batch: Transitions, quantiles: Tensor) -> Tensor:
        """[fraction, batch], given the online network's quantiles of every action at `obs`."""
        bonus = (self.temperature * pick(self.log_policy(batch.obs, quantiles), batch.action)).clamp(-1, 0)
        ahead = self.target_q.network.quantiles(batch.next_obs, self.draw_fractions(batch))
        next_value = soft_quantiles(ahead, self.log_policy(batch.next_obs, ahead), self.temperature)
        return batch.reward + self.munchausen * bonus + batch.discount * next_value

    def q_loss(self, batch: Transitions) -> Tensor:
        fractions = self.draw_fractions(batch)
        quantiles = self.q.quantiles(batch.obs, fractions)
        taken = pick(quantiles, batch.action.expand_as(fractions))
        errors = self.quantile_target(batch, quantiles) - taken.unsqueeze(1)  # [fraction, target, batch]
        self.track("dqn/q", taken.mean())
        losses = (quantile_huber if self.use_huber else quantiles_around_mean)(errors, fractions)
        return self.prioritized_mean(batch, losses, errors.abs().mean(dim=1).sum(dim=0))
