"""Parallelised Q-learning (Gallici et al., 2024): Q(λ) on fresh rollouts, with no replay and no target network."""

from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from lightning_rl.agent.on_policy import OnPolicyAgent
from lightning_rl.agent.parts.memory import RolloutMemory
from lightning_rl.data.batches import Rollout
from lightning_rl.data.columns import ColumnSpec, FromPolicy
from lightning_rl.data.env_data import EnvData
from lightning_rl.functional.objectives import squared_error
from lightning_rl.networks.distributions import epsilon_greedy, pick
from lightning_rl.networks.masking import obeying_masks
from lightning_rl.networks.mlp import Activation
from lightning_rl.networks.modes import evaluating
from lightning_rl.utils.settings import Count, Positive, Schedule, Share, ShareSchedule, Widths, auto


class Samples(NamedTuple):
    obs: Tensor
    action: Tensor
    target: Tensor


class PQN(OnPolicyAgent):
    """Learns the value of each discrete action from many envs at once. LayerNorm keeps it stable."""

    parts = (RolloutMemory,)
    action_spaces = ("Discrete",)
    takes_masks = True
    learns_to_mix = False
    # It has only a Q-network.
    dropped_settings: ClassVar[tuple[str, ...]] = ("critic_hidden", "advantage_memory", "noise_color")
    auto_encoders: ClassVar[dict[str, Any]] = {"images": {"name": "cnn", "layer_norm": True}, "planes": "grid"}
    former_defaults: ClassVar[dict[str, Any]] = {"max_grad_norm": 10.0}
    unchosen_activation = "relu"

    hidden: Widths = (128, 128)
    activation: Activation = "relu"
    layer_norm: bool = True
    lr: Schedule = {"start": 5e-4, "end": 0.0}  # noqa: RUF012
    rollout_steps: Count = 32
    batch_size: Count = auto(128)
    passes: Count = 2
    gae_lambda: Share = 0.65
    """λ of the returns: 0 is one-step Q-learning, and 1 follows the rewards to the rollout's end."""
    epsilon: ShareSchedule = {"start": 1.0, "end": 0.05, "share": 0.1}  # noqa: RUF012
    """Chance of a uniform action while training."""
    max_grad_norm: Positive | None = None
    """Limit on the gradient's norm. Rare large rewards then count for less."""

    def build(self) -> None:
        network = self.make_q_network()
        self.q = obeying_masks(network, self.observations.layout)
        self.optimizer = self.radam(self.q, max_grad_norm=self.max_grad_norm)

    def make_q_network(self) -> nn.Module:
        """From observations to Q, [batch, actions]."""
        return self.make_network(self.actions.choices[0], output_gain=1.0)

    def value(self, obs: Tensor) -> Tensor:
        return self.q(obs).amax(dim=-1).float()

    def act(self, obs: Tensor, *, explore: bool) -> Tensor:
        return self.act_with_columns(obs)[0] if explore else self.q(obs).argmax(dim=-1)

    def act_with_columns(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        values = self.q(obs)
        return epsilon_greedy(values, self.current("epsilon"), self.observations.allowed(obs)), values.amax(dim=-1)

    def make_columns(self, data: EnvData) -> list[ColumnSpec]:
        """Keeping acting's values saves a pass. Not in a subclass, which may act otherwise."""
        return super().make_columns(data) + [ColumnSpec("value", FromPolicy())] * (type(self) is PQN)

    def appraise(self, obs: Tensor, memory: Tensor) -> dict[str, Tensor]:
        values = self.q(obs)
        return {"value": values.amax(dim=-1), "q_values": values}

    @torch.no_grad()
    def lambda_returns(self, rollout: Rollout) -> Tensor:
        """Peng's Q(λ), [time, env]. With V = max Q, that is V plus its generalised advantage."""
        if (value := self.noted(rollout, "value")) is None:
            with evaluating(self):
                value = self.value(rollout.obs.flatten(0, 1)).view_as(rollout.reward)
        return value + self.advantages(rollout, value, lambda obs, _: self.value(obs))

    def learn(self, rollout: Rollout) -> None:
        for batch in self.minibatches(Samples(rollout.obs, rollout.action, self.lambda_returns(rollout))):
            self.optimize(batch)

    def q_loss(self, batch: Samples) -> Tensor:
        value = pick(self.q(batch.obs), batch.action).float()
        self.track("pqn/q", value.mean())
        return squared_error(value, batch.target) / 2

    def update(self, batch: Samples) -> None:
        self.minimize(self.q_loss(batch), self.optimizer, name="q")
