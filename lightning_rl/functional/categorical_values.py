"""Values as distributions over fixed, evenly spaced atoms (Bellemare et al., 2017)."""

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
