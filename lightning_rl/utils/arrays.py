"""Code that serves NumPy arrays and torch tensors alike, and the columns that hold them."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_rl.utils.devices import widest_float

Array = Any  # NumPy's or torch's
Place = torch.device | None  # where tensors live; None stands for NumPy


class Column(NamedTuple):
    """What each row holds under one name. `fill` is its value where nothing is written."""

    shape: tuple[int, ...] = ()
    dtype: str = "float32"
    fill: float = 0

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def allocate(self, place: Place, *rows: int) -> Array:
        shape = (*rows, *self.shape)
        if place is not None:
            dtype = widest_float(place) if self.dtype == "float64" else getattr(torch, self.dtype)
            return torch.full(shape, self.fill, dtype=dtype, device=place)
        return np.full(shape, self.fill, self.dtype) if self.fill else np.zeros(shape, self.dtype)


def library_of(array: Array) -> Any:
    return torch if isinstance(array, Tensor) else np


def place_of(array: Array) -> Place:
    return array.device if isinstance(array, Tensor) else None


def to_host(array: Array) -> np.ndarray:
    return array.detach().cpu().numpy() if isinstance(array, Tensor) else np.asarray(array)


def to_place(array: Array, place: Place, dtype: str | None = None) -> Array:
    """It copies only where the place or the number type changes. A device without float64 gets float32 for it."""
    if place is None:
        return np.asarray(to_host(array), dtype)
    wanted = getattr(torch, dtype) if dtype else None
    if widest_float(place) is torch.float32:
        array = torch.as_tensor(array)
        array = array.float() if array.dtype is torch.float64 else array
        wanted = torch.float32 if wanted is torch.float64 else wanted
    return torch.as_tensor(array, device=place, dtype=wanted).detach()


@cache
def constant(numbers: tuple[int, ...], place: Place) -> Array:
    """Made once, since each copy to a GPU waits for it."""
    return to_place(np.array(numbers), place)


def quickest(tensor: Tensor) -> Array:
    """On the CPU a NumPy view, whose small operations cost a fifth of torch's."""
    return tensor.numpy() if tensor.is_cpu else tensor


def without_copy(array: Array) -> Tensor:
    """A tensor whose storage is only this slice: `torch.save` would write all of the storage behind a view."""
    return torch.from_numpy(to_host(array))
