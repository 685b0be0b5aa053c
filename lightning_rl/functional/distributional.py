"""Values as distributions: over fixed, evenly spaced atoms (Bellemare et al., 2017), or as quantiles.

Quantiles lie along the first dimension.
"""

import torch
from torch import Tensor

UNIT = 2.0**30  # a GPU adds in no fixed order, which changes a sum of floats but not one of integers


def onto_atoms(probabilities: Tensor, values: Tensor, limit: float) -> Tensor:
    """Split the probability of each value between its two nearest atoms in [−limit, limit]. All are [batch, atom]."""
    last = values.shape[-1] - 1
    places = (values.clamp(-limit, limit) + limit) * (last / (2 * limit))
    below = places.long().clamp(0, last - 1)
    shares = probabilities * torch.stack([below + 1 - places, places - below])
    counts = torch.zeros_like(shares, dtype=torch.int32).scatter_add(-1, below.expand_as(shares), (shares * UNIT).int())
    return (counts[0] + counts[1].roll(1, dims=-1)) / UNIT


def quantile_huber(errors: Tensor, fractions: Tensor) -> Tensor:
    """Each row's loss (Dabney et al., 2018). `errors[i, j]` is target j minus the quantile at `fractions[i]`."""
    size = errors.abs()
    huber = torch.where(size < 1, 0.5 * errors * errors, size - 0.5)
    fractions = fractions.unsqueeze(1)
    return (torch.where(errors < 0, 1 - fractions, fractions) * huber).mean(dim=1).sum(dim=0)


def quantiles_around_mean(errors: Tensor, fractions: Tensor) -> Tensor:
    """A squared error fits the quantiles' mean, and `quantile_huber` only their differences, as it misses the tails."""
    of_mean = errors.mean(dim=(0, 1))
    return quantile_huber(errors - (of_mean - of_mean.detach()), fractions) + len(fractions) / 4 * of_mean.square()


def soft_quantiles(quantiles: Tensor, log_policy: Tensor, temperature: float) -> Tensor:
    """Σ_a π(a)·(Z(a) − T log π(a)), for each quantile (Vieillard et al., 2020)."""
    return (log_policy.exp() * (quantiles - temperature * log_policy)).sum(dim=-1)
