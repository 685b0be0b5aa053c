"""FlashSAC (arXiv 2604.04539; github.com/Holiday-Robot/FlashSAC)."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, cast

import torch
from pydantic import Field
from torch import Tensor

from lightning_rl.acting.colored_noise import Color
from lightning_rl.acting.step import Mode
from lightning_rl.algorithms.sac import SAC
from lightning_rl.data.batches import Round, Rows, Transitions
from lightning_rl.data.collection.recorders import RunningReturn
from lightning_rl.functional.distributional import onto_atoms
from lightning_rl.networks.distributions import HeldNoise, squashed_sample
from lightning_rl.networks.mlp import ACTIVATIONS
from lightning_rl.networks.reward_scalers import BoundedRewardScaler, RewardScaler
from lightning_rl.networks.unit_layers import (
    BatchNorm,
    CategoricalCritics,
    Layers,
    Linear,
    Residual,
    RMSNorm,
    Stack,
    UnitNetwork,
    project,
    running_statistics,
)
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.settings import Count, CountOrZero, Positive, Rate, Real, Schedule, Width, Widths, auto


class RunningSize(RunningReturn):
    """Values bootstrap past time limits, and a cost that was paid earlier takes nothing off a later state's value."""

    def record(self, steps: Rows) -> dict[str, Tensor]:
        return super().record(Rows(steps, reward=steps.reward.abs(), end=steps.discount == 0))


class FlashSAC(SAC):
    """SAC with categorical critics, batch normalisation, and weights of unit norm."""

    # Its critics have other units, and its actor other layers than a clone's.
    parts = tuple(part for part in SAC.parts if cast(Any, part).switch not in ("cost_limits", "init_from"))
    dropped_settings: ClassVar[tuple[str, ...]] = ("layer_norm", "normalize_reward")
    normalize_reward = True  # or values would not fit the atoms
    td_target = None  # type: ignore[assignment]  # the target is a distribution
    entropy_per_action: ClassVar[float] = math.log(2 * math.pi * math.e * 0.15**2) / 2
    former_defaults: ClassVar[dict[str, Any]] = {"return_bound": "signed", "normalize_obs": False}

    hidden: Annotated[Widths, Field(min_length=1)] = (128, 128)
    """The actor's width, once for each residual block. By default the critics are twice as wide."""
    lr: Schedule = {"start": 3e-4, "end": 1.5e-4, "shape": "cosine"}  # noqa: RUF012
    batch_size: Annotated[Count, Field(ge=2)] = auto(512)
    warmup_steps: CountOrZero = auto(10_000)
    tau: Rate = 0.01
    temperature: Positive = 0.01
    target_entropy: Real | None = None
    """By default, that of a Gaussian whose deviation is about 0.15."""
    policy_delay: Count = 2
    """Updates of the critics for each one of the actor and the temperature."""
    atoms: Annotated[Count, Field(ge=2, le=1001)] = 101
    """Values that a critic gives probabilities to."""
    value_limit: Positive = 5.0
    """The atoms lie evenly between minus this and this, in units of the scaled reward."""
    return_bound: Literal["absolute", "signed"] | None = "absolute"
    """Rewards shrink until these sums fit the atoms: of their sizes, past time limits; or each episode's own."""
    noise_color: Color = 0.0  # it holds its noise instead
    noise_hold: Width = 16
    """The most steps for which exploration keeps its noise."""

    def build(self) -> None:
        super().build()
        project(self)
        self.held_noise = HeldNoise(self.noise_hold)
        self.memory_size = self.actions.size + 1 if self.noise_hold > 1 else 0

    def make_reward_scaler(self) -> RewardScaler:
        clip, steady = self.scaled_reward_clip, self.steady_scaling
        if self.return_bound:
            return BoundedRewardScaler(self.value_limit, clip, steady=steady)
        return RewardScaler(clip, steady=steady)

    def make_running_return(self, envs: int) -> RunningReturn:
        return (RunningSize if self.return_bound == "absolute" else RunningReturn)(envs, self.gamma)

    def make_trunk(self, stack: Stack, inputs: int, widths: Sequence[int]) -> Layers:
        """Layers of `lightning_rl.networks.unit_layers`. `stack` is `()` for the actor and `(2,)` for the critics."""
        if len(set(widths)) != 1:
            raise InputError(f"FlashSAC's residual blocks need equal widths, such as [128, 128], not {list(widths)}.")
        width, activation = widths[0], ACTIVATIONS[self.activation_or("relu")]

        def layer(before: int, after: int) -> Layers:
            return Layers([Linear(stack, before, after), BatchNorm(stack, after, 1e-5, projected=True), activation()])

        blocks = [Residual([layer(width, 4 * width), layer(4 * width, width)]) for _ in widths]
        entry = BatchNorm(stack, inputs, 1e-5, projected=True), Linear(stack, inputs, width)
        return Layers([*entry, *blocks, RMSNorm(stack, width)])

    def make_actor(self) -> UnitNetwork:
        """A `UnitNetwork`. It gives the Gaussian's mean, and then the spread that `as_log_std` reads."""
        encoder, head = self.make_encoder(), Linear((), self.hidden[-1], 2 * self.actions.size, bias=True)
        return UnitNetwork(encoder, self.make_trunk((), encoder.size, self.hidden), head)

    def make_critics(self) -> CategoricalCritics:
        """Both critics, as one `CategoricalCritics`."""
        encoder = self.with_privileged(self.make_encoder())
        widths = self.critic_hidden or [2 * each for each in self.hidden]
        trunk = self.make_trunk((2,), encoder.size + self.actions.size, widths)
        return CategoricalCritics(encoder, trunk, Linear((2,), widths[-1], self.atoms, bias=True), self.value_limit)

    def as_log_std(self, spread: Tensor) -> Tensor:
        return 6 * spread.tanh() - 4

    def learning_outputs(self, batch: Transitions) -> Tensor:
        """The actor's, with batch statistics."""
        return self.actor.by_batch((batch.obs,), beside=(batch.next_obs,))

    def act_with_memory(self, obs: Tensor, memory: Tensor, reward: Tensor, mode: Mode) -> tuple[Tensor, Tensor]:
        if self.noise_hold == 1 or not self.explores_in(mode):
            return super().act_with_memory(obs, memory, reward, mode)
        gaussian, memory = self.gaussian(obs), self.held_noise(memory)
        return (gaussian.mean + gaussian.log_std.exp() * memory[:, :-1]).tanh(), memory

    @torch.no_grad()
    def target_distribution(self, batch: Transitions, next_action: Tensor, log_prob: Tensor) -> Tensor:
        """The distribution of the target critic with the lower Q, moved by z ↦ r + discount · (z − α log π(a'|s'))."""
        logits = self.target_critics.network.by_batch((batch.next_obs, next_action), beside=(batch.obs, batch.action))
        first, second = probabilities = logits.softmax(dim=-1)
        q = self.critics.mean(probabilities)[..., None]
        soft_values = self.critics.atoms - self.log_temperature.exp() * log_prob[:, None]
        moved = batch.reward[:, None] + batch.discount[:, None] * soft_values
        return onto_atoms(torch.where(q[0] <= q[1], first, second), moved, self.value_limit)

    def critic_loss(self, batch: Transitions) -> Tensor:
        """Cross-entropy. Both passes normalise by (s, a) and (s', a') together, so both see the same statistics."""
        with torch.no_grad():
            next_action, log_prob = squashed_sample(self.gaussian(batch.next_obs))
        target = self.target_distribution(batch, next_action, log_prob)
        log_p = self.critics.by_batch((batch.obs, batch.action), beside=(batch.next_obs, next_action)).log_softmax(-1)
        self.track("sac/at_value_limit", (target[:, 0] + target[:, -1]).mean())
        error = self.critics.mean(log_p.detach().exp() - target)
        return self.prioritized_mean(batch, -(target * log_p).sum(dim=-1), error).mean()

    def temperature_loss(self, entropy: Tensor) -> Tensor:
        wanted = self.entropy_per_action * self.actions.size if self.target_entropy is None else self.target_entropy
        return self.log_temperature.exp().sum() * (entropy - wanted)

    def train_critics(self, batch: Transitions) -> None:
        self.minimize(self.critic_loss(batch), self.critic_optimizer, name="critic")
        project(self.critics)
        self.target_critics.follow(self.tau)

    def train_actor(self, batch: Transitions) -> None:
        self.train_actor_and_temperature(batch, self.as_gaussian(self.learning_outputs(batch)))
        project(self.actor)

    def due(self, update: int) -> dict[str, bool]:
        return {"actor_due": update % self.policy_delay == 0}

    def update(self, batch: Transitions, *, actor_due: bool = True) -> None:
        if actor_due:
            self.train_actor(batch)
        self.train_critics(batch)

    def learn_round(self, round: Round) -> None:
        super().learn_round(round)
        for statistic in running_statistics(self) if self.ranks.count > 1 else ():
            statistic.copy_(self.average(statistic))
