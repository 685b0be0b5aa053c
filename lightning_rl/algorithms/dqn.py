"""Deep Q-learning (Mnih et al., 2015), with double targets (van Hasselt et al., 2016)."""

import math
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from lightning_rl.agent.agent import Agent
from lightning_rl.agent.off_policy import OffPolicyAgent
from lightning_rl.agent.parts.memory import ReplayMemory
from lightning_rl.agent.parts.warm_start import QWarmStart
from lightning_rl.data.batches import Round, Transitions
from lightning_rl.functional.objectives import td_losses
from lightning_rl.networks.distributions import epsilon_greedy, pick
from lightning_rl.networks.masking import obeying_masks
from lightning_rl.networks.target import Target
from lightning_rl.utils.settings import Count, Positive, Rate, Schedule, ShareSchedule, Widths, auto


class Duelling(nn.Module):
    """Reads its first input as V and the others as advantages: Q = V + A − mean A (Wang et al., 2016)."""

    def forward(self, outputs: Tensor) -> Tensor:
        value, advantages = outputs[:, :1], outputs[:, 1:]
        return value + advantages - advantages.mean(dim=-1, keepdim=True)


class QLearning(Agent):
    """DQN's network and loss, wherever the rows come from."""

    action_spaces = ("Discrete",)
    takes_masks = True
    dropped_settings: ClassVar[tuple[str, ...]] = ("critic_hidden",)  # `hidden` shapes its only network
    former_defaults: ClassVar[dict[str, Any]] = {"use_huber": True, "max_grad_norm": 10.0}

    hidden: Widths = (128, 128)
    double_q: bool = True
    """Let the online network choose the next action that the target network rates."""
    duelling: bool = False
    """Split Q into a state value and advantages."""
    use_huber: bool = False
    """The paper's loss, in place of the squared error. Where returns vary by more than 1, it finds about the median."""
    max_grad_norm: Positive | None = None
    """Limit on the gradient's norm. Rare large rewards then count for less."""

    def build(self) -> None:
        self.q = self.obeying_masks(self.make_q_network())
        self.target_q = Target(self.q)
        self.optimizer = self.adam(self.q, max_grad_norm=self.max_grad_norm)

    def make_q_network(self) -> nn.Module:
        """From observations to Q, [batch, actions]."""
        network = self.make_network(self.actions.choices[0] + self.duelling)
        return network.append(Duelling()) if self.duelling else network

    def obeying_masks(self, network: nn.Module) -> nn.Module:
        return obeying_masks(network, self.observations.layout)

    def act(self, obs: Tensor, *, explore: bool) -> Tensor:
        return self.q(obs).argmax(dim=-1)

    def appraise(self, obs: Tensor, memory: Tensor) -> dict[str, Tensor]:
        values = self.q(obs)
        return {"value": values.amax(dim=-1), "q_values": values}

    @torch.no_grad()
    def td_target(self, batch: Transitions) -> Tensor:
        next_values = self.target_q(batch.next_obs)
        next_action = (self.q(batch.next_obs) if self.double_q else next_values).argmax(dim=-1)
        return batch.reward + batch.discount * pick(next_values, next_action)

    def td_loss(self, batch: Transitions, values: Tensor) -> Tensor:
        """`values` is Q(s, ·), [batch, actions]."""
        value = pick(values, batch.action)
        self.track("dqn/q", value.mean())
        error = value - self.td_target(batch)
        return self.prioritized_mean(batch, td_losses(error, use_huber=self.use_huber), error)

    def q_loss(self, batch: Transitions) -> Tensor:
        return self.td_loss(batch, self.q(batch.obs))

    def update(self, batch: Transitions) -> None:
        self.minimize(self.q_loss(batch), self.optimizer, name="q")


class DQN(QLearning, OffPolicyAgent):
    """Learns the value of each discrete action, and takes the best."""

    parts = (*OffPolicyAgent.parts, ReplayMemory, QWarmStart)
    dropped_settings: ClassVar[tuple[str, ...]] = ("noise_color",)

    lr: Schedule = 5e-4
    batch_size: Count = auto(64)
    epsilon: ShareSchedule = {"start": 1.0, "end": 0.05, "share": 0.2}  # noqa: RUF012
    """Chance of a uniform action while training."""
    target_every: Count = auto(250)
    """Env steps between updates of the target network. `auto`: 250, or 8 an env."""
    tau: Rate = 1.0
    """How far the target then moves to the online network; 1 is a copy."""

    def follow_envs(self, envs: int) -> None:
        """Or the target would move before every update."""
        super().follow_envs(envs)
        self.choose_settings(target_every=max(self.target_every, 8 * envs))

    def act(self, obs: Tensor, *, explore: bool) -> Tensor:
        values = self.q(obs)
        return (
            epsilon_greedy(values, self.current("epsilon"), self.observations.allowed(obs))
            if explore
            else values.argmax(dim=-1)
        )

    def learn_round(self, round: Round) -> None:
        """The target moves once for every `target_every` steps, spread evenly over the round's updates."""
        owed, updates = self.run.multiples_passed(self.target_every), round.updates
        for index, batch in enumerate(self.batches(round)):
            if moves := math.ceil((index + 1) * owed / updates) - math.ceil(index * owed / updates):
                self.target_q.follow(1 - (1 - self.tau) ** moves)
            self.optimize(batch)
