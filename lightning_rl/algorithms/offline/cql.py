"""Conservative Q-Learning for discrete actions (Kumar et al., 2020)."""

from torch import Tensor

from lightning_rl.algorithms.off_policy.dqn import QLearning
from lightning_rl.algorithms.offline.base import OfflineAgent
from lightning_rl.data.batches import Round, Transitions
from lightning_rl.data.offline_data import OfflineData
from lightning_rl.data.run_data import RunData
from lightning_rl.data.streams.base import Stream
from lightning_rl.networks.distributions import pick
from lightning_rl.utils.settings import Count, NonNegative, Schedule, Widths


class CQL(OfflineAgent, QLearning):
    """DQN on a log, with lower values for the actions that the log seldom takes."""

    hidden: Widths = (128, 128)
    lr: Schedule = 1e-3
    normalize_reward: bool = True
    alpha: NonNegative = 0.2
    """Weight of the penalty, in units of the scaled reward. 0 is DQN on the log, and a large one is cloning."""
    target_every: Count = 100
    """Updates between copies to the target network."""

    def prepare(self, data: RunData) -> Stream:
        if isinstance(data, OfflineData):
            data.expect_choices()
        return super().prepare(data)

    def penalty(self, batch: Transitions, values: Tensor) -> Tensor:
        """The cross-entropy of cloning, with Q as the logits."""
        return (values.logsumexp(dim=-1) - pick(values, batch.action)).mean()

    def q_loss(self, batch: Transitions) -> Tensor:
        values = self.q(batch.obs)
        td_loss, penalty = self.td_loss(batch, values), self.penalty(batch, values)
        self.track("loss/td", td_loss)
        self.track("loss/penalty", penalty)
        return td_loss + self.alpha * penalty

    def learn_round(self, round: Round) -> None:
        for batch in self.batches(round):
            self.optimize(batch)
            if self.progress.updates % self.target_every == 0:
                self.target_q.follow(1)
