"""Conservative Q-Learning for discrete actions (Kumar et al., 2020)."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from lightning_rl.agent.offline import OfflineAgent
from lightning_rl.algorithms.dqn import QLearning
from lightning_rl.data.batches import Round, Transitions
from lightning_rl.data.offline_data import OfflineData
from lightning_rl.data.run_data import RunData
from lightning_rl.data.streams.base import Stream
from lightning_rl.networks.distributions import pick
from lightning_rl.utils.settings import Count, NonNegative, Schedule, Widths


class CQL(OfflineAgent, QLearning):
    """DQN on a log, with lower values for the actions that the log seldom takes."""

    former_defaults: ClassVar[dict[str, Any]] = {"adapt_alpha": False}

    hidden: Widths = (128, 128)
    lr: Schedule = 1e-3
    normalize_reward: bool = True
    alpha: NonNegative = 0.2
    """Weight of the penalty, in units of the scaled reward. 0 is DQN on the log, and a large one is cloning."""
    adapt_alpha: bool = True
    """Raise that weight where values are large, and where the log seldom varies its choice in like states."""
    target_every: Count = 100
    """Updates between copies to the target network."""

    def prepare(self, data: RunData) -> Stream:
        if isinstance(data, OfflineData):
            data.expect_choices()
        return super().prepare(data)

    def penalty(self, batch: Transitions, values: Tensor) -> Tensor:
        """The cross-entropy of cloning, with Q as the logits."""
        return (values.logsumexp(dim=-1) - pick(values, batch.action)).mean()

    @torch.no_grad()
    def caution(self, batch: Transitions, values: Tensor) -> Tensor:
        """The factor on α. Errors in the values grow with their size, and only varied choices can be compared."""
        logged = (batch.action[:, None] == torch.arange(values.shape[1], device=values.device)).float()
        variance = logged.var(dim=0, correction=0).mean().clamp(min=1e-12)
        unpredicted = (values.softmax(dim=-1) - logged).square().mean() / variance
        return pick(values, batch.action).abs().mean().clamp(min=1) / unpredicted.clamp(0.01, 1)

    def q_loss(self, batch: Transitions) -> Tensor:
        values = self.q(batch.obs)
        td_loss, penalty = self.td_loss(batch, values), self.penalty(batch, values)
        self.track("loss/td", td_loss)
        self.track("loss/penalty", penalty)
        return td_loss + self.alpha * (self.caution(batch, values) if self.adapt_alpha else 1) * penalty

    def learn_round(self, round: Round) -> None:
        for batch in self.batches(round):
            self.optimize(batch)
            if self.progress.updates % self.target_every == 0:
                self.target_q.follow(1)
