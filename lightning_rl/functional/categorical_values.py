"""Values as distributions over fixed, evenly spaced atoms (Bellemare et al., 2017)."""

import torch
from torch import Tensor


def onto_atoms(probabilities: Tensor, values: Tensor, limit: float) -> Tensor:
    """Split the probability of each value between its two nearest atoms in [−limit, limit]. All are [batch, atom].

    Every value meets every atom, because scattering would add in no fixed order on a GPU.
    """
    last = values.shape[-1] - 1
    places = (values.clamp(-limit, limit) + limit) * (last / (2 * limit))
    atoms = torch.arange(last + 1, device=values.device)
    return (probabilities[..., None] * (1 - (places[..., None] - atoms).abs()).relu()).sum(dim=-2)
