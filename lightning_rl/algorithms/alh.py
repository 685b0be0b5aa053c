"""Augmenting decisions with a learned hypothesis (Nguyen and Lauw, 2024), on TD3 and on DDPG."""

from dataclasses import replace
from typing import Annotated, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from lightning_rl.acting.step import Mode
from lightning_rl.agent.parts.priorities import Priorities
from lightning_rl.agent.parts.warm_start import WarmStart
from lightning_rl.algorithms.ddpg import DDPG, ActorCritic
from lightning_rl.algorithms.td3 import TD3
from lightning_rl.data.batches import Round, Transitions
from lightning_rl.model.encoder_choice import make_extractor
from lightning_rl.networks.encoders import Encoder
from lightning_rl.spaces.layout import Layout
from lightning_rl.utils.settings import Count, NonNegative, Schedule, Width, Widths, auto


def unit(vector: Tensor) -> Tensor:
    """N(v): unit length, unless v is nearly zero."""
    return vector / vector.square().sum(dim=-1, keepdim=True).clamp(min=0.03**2).sqrt()


def mean_of(values: Tensor, chosen: Tensor) -> Tensor:
    """The mean of the rows that a mask, [rows, 1], marks."""
    return (values * chosen).sum(dim=0) / chosen.sum()


def local_weights(rows: int, size: int, device: torch.device) -> Tensor:
    """[rows, rows]. Row i averages `size` random rows, shifted so that row i is among them."""
    drawn = torch.randint(rows, (rows, size), device=device)
    members = (drawn - drawn.amin(dim=1, keepdim=True) + torch.arange(rows, device=device)[:, None]) % rows
    return torch.zeros(rows, rows, device=device).scatter_add(1, members, torch.ones(rows, size, device=device)) / size


class WithHypothesis(ActorCritic):
    """Gives the actor and the critics a code h, which summarises rows x = [s, a, r], beside the state."""

    takes_images = False
    # h is its memory, and takes the room that correlated noise needs. A row holds one step's real reward.
    dropped_settings: ClassVar[tuple[str, ...]] = ("encoder", "noise_correlation", "n_step")

    lr: Schedule = 3e-4
    batch_size: Annotated[Count, Field(ge=3, le=2**14)] = auto(256)
    acting_rule: Literal["adaptive", "greedy"] = "adaptive"
    """While collecting, ALH-a updates h after every step, and ALH-g keeps the prior. Evaluation always updates it."""
    hypothesis_size: Width = 64
    """Length of h."""
    hypothesis_hidden: Widths | None = None
    """Widths of the hypothesis encoder and decoder, where they differ from `hidden`."""
    hypothesis_every: Count = 10
    """Updates between steps of the hypothesis model."""
    local_size: Width | None = None
    """Rows behind each training hypothesis. By default, half the batch."""
    denoising_noise: NonNegative = 0.2
    """Deviation of the noise that the decoder removes, as a share of each column's range."""

    def build(self) -> None:
        super().build()
        row, size = self.preprocessor.size + self.actions.size + 1, self.hypothesis_size
        self.row_encoder, self.row_decoder = self.make_row_encoder(row), self.make_row_decoder(row)
        self.prior = nn.Parameter(torch.zeros(size))
        self.model_optimizer = self.adam(self.row_encoder, self.row_decoder)
        self.prior_optimizer = self.adam(self.prior)
        self.memory_parts = [1, size, row - 1]  # whether the episode has begun, h, and the last state and action
        self.memory_size = sum(self.memory_parts)

    @property
    def input_layout(self) -> Layout:
        """To an encoder, h is the observation's last part."""
        return replace(self.preprocessor.layout, own=self.preprocessor.size + self.hypothesis_size)

    def make_encoder(self, *, privileged: bool = False) -> Encoder:
        if self.extractor is None:
            encoder = Encoder(self.input_layout.own)
        else:
            encoder = make_extractor(self.extractor, self.observations.shown, passed=self.hypothesis_size)
        encoder.read_by(self.input_layout)
        return self.with_privileged(encoder) if privileged else encoder

    def shown(self, obs: Tensor) -> Tensor:
        """The policy reads h, so h summarises nothing privileged."""
        return self.preprocessor.layout.take(obs, "shown")

    def make_row_encoder(self, row: int) -> nn.Module:
        """From rows of `row` numbers to codes of `hypothesis_size`."""
        return self.make_mlp(row, self.hypothesis_size, "sigmoid", hidden=self.hypothesis_hidden)

    def make_row_decoder(self, row: int) -> nn.Module:
        """From a noisy row, joined with h, to the row."""
        return self.make_mlp(row + self.hypothesis_size, row, "sigmoid", hidden=self.hypothesis_hidden)

    def codes(self, rows: Tensor) -> Tensor:
        return unit(self.row_encoder(rows))

    def hypothesis(self, memory: Tensor, reward: Tensor) -> Tensor:
        """The prior at an episode's start; after that, h ← N(e([s, a, r]) + h) for the step just taken."""
        begun, previous, last_step = memory.split(self.memory_parts, dim=-1)
        if self.reward_scaler is not None:  # as in the rows that the encoder learns from
            reward = self.reward_scaler(reward, self.gamma)
        watched = unit(self.codes(torch.cat([last_step, reward[:, None]], dim=-1)) + previous)
        return torch.where(begun > 0, watched, self.prior)

    def act_with_memory(self, obs: Tensor, memory: Tensor, reward: Tensor, mode: Mode) -> tuple[Tensor, Tensor]:
        watches = mode == "greedy" or self.acting_rule == "adaptive"
        hypothesis = self.hypothesis(memory, reward) if watches else self.prior.expand(obs.shape[0], -1)
        action, _ = super().act_with_memory(torch.cat([obs, hypothesis], dim=-1), memory, reward, mode)
        return action, torch.cat([torch.ones_like(obs[:, :1]), hypothesis, self.shown(obs), action], dim=-1)

    def appraise(self, obs: Tensor, memory: Tensor) -> dict[str, Tensor]:
        begun, latest, _ = memory.split(self.memory_parts, dim=-1)
        hypothesis = torch.where(begun > 0, latest, self.prior)
        return super().appraise(torch.cat([obs, hypothesis], dim=-1), memory) | {"hypothesis": hypothesis}

    def denoising_loss(self, rows: Tensor, hypothesis: Tensor, chosen: Tensor) -> Tensor:
        """L(X, h) over the `chosen` rows. They are a mask, [rows, 1], so that shapes never vary."""
        span = torch.where(chosen, rows, -torch.inf).amax(dim=0) - torch.where(chosen, rows, torch.inf).amin(dim=0)
        noisy = rows + self.denoising_noise * span * torch.randn_like(rows)
        restored = self.row_decoder(torch.cat([noisy, hypothesis.expand(len(rows), -1)], dim=-1))
        return mean_of((restored - rows).square(), chosen).mean()

    def diversity(self, hypothesis: Tensor) -> Tensor:
        """Negative, so that minimising it pushes codes away from the prior."""
        return -(hypothesis - self.prior.detach()).square().mean()

    def train_hypothesis(self, rows: Tensor) -> None:
        cut = torch.randint(1, len(rows) - 1, (1,), device=rows.device)
        first = (torch.arange(len(rows), device=rows.device) < cut)[:, None]
        every = torch.ones_like(first)
        codes = self.codes(rows)
        partial = mean_of(codes, first)
        whole = unit(mean_of(codes, ~first) + partial.detach())
        denoising = self.denoising_loss(rows, partial, first) + self.denoising_loss(rows, whole, every)
        diversity = self.diversity(partial) + self.diversity(whole)
        self.minimize(denoising + diversity, self.model_optimizer, name="hypothesis")
        self.minimize(self.denoising_loss(rows, self.prior, every), self.prior_optimizer, name="prior")
        self.track("alh/prior_norm", self.prior.norm())

    def local_hypotheses(self, codes: Tensor) -> Tensor:
        return local_weights(len(codes), self.local_size or max(1, len(codes) // 2), codes.device) @ codes

    def due(self, update: int) -> dict[str, bool]:
        return super().due(update) | {"hypothesis_due": update % self.hypothesis_every == 0}

    def update(self, batch: Transitions, *, actor_due: bool = True, hypothesis_due: bool = False) -> None:
        """The actor's and the critics' methods get the batch with h at the end of `obs` and `next_obs`."""
        rows = torch.cat([self.shown(batch.obs), batch.action, batch.reward[:, None]], dim=-1)
        if hypothesis_due:
            self.train_hypothesis(rows)
        with torch.no_grad():
            local = self.local_hypotheses(self.codes(rows))
        self.track("alh/local_norm", local.norm(dim=-1).mean())
        obs, next_obs = (torch.cat([states, local], dim=-1) for states in (batch.obs, batch.next_obs))
        super().update(batch._replace(obs=obs, next_obs=next_obs), actor_due=actor_due)

    def learn_round(self, round: Round) -> None:
        if round.fresh is not None:
            _, acting, _ = round.fresh.next_memory.split(self.memory_parts, dim=-1)
            self.track("alh/acting_norm", acting.norm(dim=-1).mean())
        super().learn_round(round)


class ALH(WithHypothesis, TD3):
    """TD3, conditioned on a learned summary of recent transitions."""

    parts = (Priorities, WarmStart)


class ALHDDPG(WithHypothesis, DDPG):
    """DDPG, conditioned on a learned summary of recent transitions."""

    parts = ALH.parts

    hidden: Widths = (400, 300)
    hypothesis_hidden: Widths | None = (256, 256)
