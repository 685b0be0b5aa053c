"""Action distributions. They replace `torch.distributions`, whose checks cost more than a small network does."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Protocol, Self

import torch
from torch import Tensor, nn

from lightning_rl.networks.action_noise import action_noise
from lightning_rl.networks.masking import masked_logits

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


class Distribution(Protocol):
    """A batch of distributions. Log-probabilities, entropies and divergences are summed over action dimensions."""

    def sample(self) -> Tensor: ...
    def mode(self) -> Tensor: ...
    def log_prob(self, action: Tensor) -> Tensor: ...
    def entropy(self) -> Tensor: ...
    def kl(self, other: Self) -> Tensor: ...
    def summary(self) -> dict[str, Tensor]: ...


class Categorical:
    def __init__(self, logits: Tensor) -> None:
        self.logits = logits

    @cached_property
    def log_probs(self) -> Tensor:
        return self.logits.log_softmax(dim=-1)

    def sample(self) -> Tensor:
        # The Gumbel-max trick needs no normalised probabilities.
        return (self.logits - (-(torch.rand_like(self.logits) + 1e-20).log()).log()).argmax(dim=-1)

    def mode(self) -> Tensor:
        return self.logits.argmax(dim=-1)

    def log_prob(self, action: Tensor) -> Tensor:
        return pick(self.log_probs, action)

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum(dim=-1)

    def kl(self, other: Self) -> Tensor:
        return (self.log_probs.exp() * (self.log_probs - other.log_probs)).sum(dim=-1)

    def summary(self) -> dict[str, Tensor]:
        return {"action_probabilities": self.log_probs.exp()}


class MultiCategorical:
    """Several independent choices."""

    def __init__(self, logits: Tensor, choices: Sequence[int]) -> None:
        self.parts = [Categorical(part) for part in logits.split(list(choices), dim=-1)]

    def sample(self) -> Tensor:
        return torch.stack([part.sample() for part in self.parts], dim=-1)

    def mode(self) -> Tensor:
        return torch.stack([part.mode() for part in self.parts], dim=-1)

    def log_prob(self, action: Tensor) -> Tensor:
        return torch.stack([part.log_prob(action[..., index]) for index, part in enumerate(self.parts)]).sum(dim=0)

    def entropy(self) -> Tensor:
        return torch.stack([part.entropy() for part in self.parts]).sum(dim=0)

    def kl(self, other: Self) -> Tensor:
        return torch.stack([part.kl(theirs) for part, theirs in zip(self.parts, other.parts, strict=True)]).sum(dim=0)

    def summary(self) -> dict[str, Tensor]:
        return {"action_probabilities": torch.cat([part.log_probs.exp() for part in self.parts], dim=-1)}


class Gaussian:
    """Independent dimensions. `log_std` may lack the batch dimension."""

    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self.mean, self.log_std = mean, log_std

    def sample(self) -> Tensor:
        return self.mean + self.log_std.exp() * action_noise(self.mean)

    def mode(self) -> Tensor:
        return self.mean

    def log_prob(self, action: Tensor) -> Tensor:
        deviations = (action - self.mean) * (-self.log_std).exp()
        return (-0.5 * deviations.square() - (self.log_std + HALF_LOG_TWO_PI)).sum(dim=-1)

    def entropy(self) -> Tensor:
        return (self.log_std + (0.5 + HALF_LOG_TWO_PI)).sum(dim=-1).expand(self.mean.shape[:-1])

    def kl(self, other: Self) -> Tensor:
        spread = (2 * self.log_std).exp() + (self.mean - other.mean).square()
        return (other.log_std - self.log_std + 0.5 * spread * (-2 * other.log_std).exp() - 0.5).sum(dim=-1)

    def summary(self) -> dict[str, Tensor]:
        return {"action_mean": self.mean, "action_std": self.log_std.exp().expand_as(self.mean)}


class Mixed:
    """Choices and continuous values, drawn independently. An action holds the choices first, as floats."""

    def __init__(self, choices: MultiCategorical, values: Gaussian) -> None:
        self.choices, self.values = choices, values

    def sample(self) -> Tensor:
        return torch.cat([self.choices.sample().float(), self.values.sample()], dim=-1)

    def mode(self) -> Tensor:
        return torch.cat([self.choices.mode().float(), self.values.mode()], dim=-1)

    def log_prob(self, action: Tensor) -> Tensor:
        count = len(self.choices.parts)
        return self.choices.log_prob(action[..., :count].long()) + self.values.log_prob(action[..., count:])

    def entropy(self) -> Tensor:
        return self.choices.entropy() + self.values.entropy()

    def kl(self, other: Self) -> Tensor:
        return self.choices.kl(other.choices) + self.values.kl(other.values)

    def summary(self) -> dict[str, Tensor]:
        return self.choices.summary() | self.values.summary()


def squashed_sample(gaussian: Gaussian) -> tuple[Tensor, Tensor]:
    """A reparameterised sample passed through tanh, and its log-probability."""
    noise = action_noise(gaussian.mean)
    raw = gaussian.mean + gaussian.log_std.exp() * noise
    log_slope = 2 * (math.log(2) - raw - nn.functional.softplus(-2 * raw))  # log(1 − tanh²), finite for large inputs
    return raw.tanh(), (-0.5 * noise.square() - gaussian.log_std - HALF_LOG_TWO_PI - log_slope).sum(dim=-1)


def pick(values: Tensor, index: Tensor) -> Tensor:
    """values[..., index], with one index for each row."""
    return values.gather(-1, index.unsqueeze(-1)).squeeze(-1)


def epsilon_greedy(values: Tensor, epsilon: Tensor, allowed: Tensor | None = None) -> Tensor:
    """Each row's best index, or with probability ε a uniform one among those that are allowed."""
    best = values.argmax(dim=-1)
    uniform = masked_logits(torch.rand_like(values), allowed).argmax(dim=-1)
    return torch.where(torch.rand_like(values[..., 0]) < epsilon, uniform, best)


class ActionHead(nn.Module):
    """Reads a network's `size` outputs as a distribution over actions of the given shape.

    First come the logits of the `choices`; then the mean of a Gaussian whose log σ is learned and ignores the state.
    If `squashed`, that mean passes through tanh.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        choices: Sequence[int],
        log_std: float = 0.0,
        *,
        squashed: bool = False,
        learns_std: bool = True,
    ) -> None:
        super().__init__()
        self.shape, self.choices, self.squashed = shape, choices, squashed
        self.continuous = math.prod(shape) - len(choices)
        self.size = sum(choices) + self.continuous
        if self.continuous and learns_std:
            self.log_std = nn.Parameter(torch.full((self.continuous,), log_std))
        elif self.continuous:
            self.register_buffer("log_std", torch.full((self.continuous,), log_std), persistent=False)

    def gaussian(self, mean: Tensor) -> Gaussian:
        return Gaussian(mean.tanh() if self.squashed else mean, self.log_std.clone())  # a copy, which stays as it is

    def forward(self, outputs: Tensor, allowed: Tensor | None = None) -> Distribution:
        if not self.choices:
            return self.gaussian(outputs.float())
        if self.continuous:
            logits, mean = outputs.float().split([sum(self.choices), self.continuous], dim=-1)
            choices = MultiCategorical(masked_logits(logits, allowed), self.choices)
            return Mixed(choices, self.gaussian(mean))
        logits = masked_logits(outputs.float(), allowed)
        return MultiCategorical(logits, self.choices) if self.shape else Categorical(logits)


class HeldNoise(nn.Module):
    """Normal exploration noise that stays for k steps, with P(k) ∝ 1/k² up to `longest`.

    Its memory is the noise, and then the steps for which that is still to stay.
    """

    thresholds: Tensor

    def __init__(self, longest: int) -> None:
        super().__init__()
        chances = torch.arange(1.0, longest + 1) ** -2
        self.register_buffer("thresholds", chances.cumsum(dim=0)[:-1] / chances.sum(), persistent=False)

    def forward(self, memory: Tensor) -> Tensor:
        noise, left = memory[:, :-1], memory[:, -1:]
        further = (torch.rand_like(left) >= self.thresholds).float().sum(dim=-1, keepdim=True)
        fresh = torch.cat([action_noise(noise), further], dim=-1)
        return torch.where(left > 0, torch.cat([noise, left - 1], dim=-1), fresh)
