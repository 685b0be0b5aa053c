"""Rows of zeros and ones, eight to a byte. NumPy's functions for this would have to read from a GPU."""

import torch
from torch import Tensor
from torch.nn.functional import pad


def pack_bits(values: Tensor) -> Tensor:
    bits = pad(values.byte(), (0, -values.shape[1] % 8)).unflatten(1, (-1, 8))
    return (bits << _places(values)).sum(dim=-1, dtype=torch.uint8)


def unpack_bits(packed: Tensor) -> Tensor:
    """With the zeros that filled the last byte."""
    return (packed[..., None] >> _places(packed) & 1).flatten(1)


def _places(like: Tensor) -> Tensor:
    return torch.arange(8, dtype=torch.uint8, device=like.device)
