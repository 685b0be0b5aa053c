"""Dataset Aggregation (Ross, Gordon and Bagnell, 2011)."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

from torch import Tensor, nn

from lightning_rl.acting.policy import Policy
from lightning_rl.agent.lessons import Labels, TaughtPolicy
from lightning_rl.agent.off_policy import OffPolicyAgent
from lightning_rl.agent.parts.memory import ReplayMemory
from lightning_rl.agent.teachers import find_teacher
from lightning_rl.data.columns import ColumnSpec
from lightning_rl.data.env_data import EnvData
from lightning_rl.networks.distributions import ActionHead, Distribution
from lightning_rl.utils.settings import Positive, Schedule, ShareSchedule


class DAgger(OffPolicyAgent):
    """The student acts, and learns what a teacher would have done in each state that it has met. It ignores rewards."""

    parts = (ReplayMemory,)
    action_spaces = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Dict", "Tuple")
    takes_masks = imitates = ignores_limits = True
    dropped_settings: ClassVar[tuple[str, ...]] = (
        *("gamma", "n_step", "normalize_reward", "scaled_reward_clip"),
        *("critic_hidden", "warmup_action", "recurrent_reward"),
    )
    normalize_reward = recurrent_reward = False
    warmup_action = "policy"

    teacher: str | Path | Callable[..., Any] | None = None
    """A run, a checkpoint or `module:name`; in Python also an agent, or a function from observation to action."""
    teacher_share: ShareSchedule = {"start": 1.0, "end": 0.0, "share": 0.2}  # noqa: RUF012
    """β, the chance that the teacher takes a step. 1 is plain cloning."""
    exploration_noise: Positive = 0.1
    """Deviation of the noise on the student's Box actions while it learns, with the action range as [-1, 1]."""
    lr: Schedule = {"start": 1e-3, "end": 0.0}  # noqa: RUF012

    def build(self) -> None:
        actions, log_std = self.actions, math.log(self.exploration_noise)
        self.head = ActionHead(actions.shape, actions.choices, log_std, squashed=actions.bounded, learns_std=False)
        self.actor = self.make_actor()
        self.optimizer = self.adam(self.actor)

    def make_actor(self) -> nn.Module:
        """From observations to logits and then means."""
        return self.make_network(self.head.size)

    def make_columns(self, data: EnvData) -> list[ColumnSpec]:
        self._labels = Labels(find_teacher(self.teacher, self))
        dtype = "float32" if self.actions.continuous else "int64"
        return [*super().make_columns(data), ColumnSpec("taught", self._labels, self.actions.shape, dtype)]

    def collecting_policy(self) -> Policy:
        return TaughtPolicy(super().collecting_policy(), self._labels)

    def distribution(self, obs: Tensor) -> Distribution:
        return self.head(self.actor(obs), self.observations.allowed(obs))

    def act(self, obs: Tensor, *, explore: bool) -> Tensor:
        return self.distribution(obs).sample() if explore else self.distribution(obs).mode()

    def appraise(self, obs: Tensor, memory: Tensor) -> dict[str, Tensor]:
        return self.distribution(obs).summary()

    def actor_loss(self, batch: Any) -> Tensor:
        """Cross-entropy for choices, and for continuous values the squared error in units of the noise."""
        student = self.distribution(batch.obs)
        error = (student.mode() - batch.taught).abs().reshape(len(batch.taught), -1).float()
        chosen, continuous = error.split([len(self.actions.choices), self.actions.continuous], dim=-1)
        if self.actions.choices:
            self.track("dagger/disagreement", (chosen > 0).float().mean())
        if self.actions.continuous:
            self.track("dagger/distance", continuous.mean())
        return -student.log_prob(batch.taught).mean()

    def update(self, batch: Any) -> None:
        self.minimize(self.actor_loss(batch), self.optimizer, name="actor")
