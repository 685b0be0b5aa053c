"""How an acting step gets the noise that its policy has drawn for it. Outside such a step, all noise is white."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

_unused: ContextVar[list[Tensor] | None] = ContextVar("unused_noise", default=None)


@contextmanager
def supplying(*noise: Tensor) -> Iterator[list[Tensor]]:
    """Afterwards, the list holds what nothing has asked for."""
    token = _unused.set(unused := list(noise))
    try:
        yield unused
    finally:
        _unused.reset(token)


def action_noise(like: Tensor) -> Tensor:
    """Standard normal noise. The first draw of an exploring step that has the action's shape follows `noise_color`."""
    unused = _unused.get()
    return unused.pop() if unused and unused[-1].shape == like.shape else torch.randn_like(like)


def recolored(uniform: Tensor) -> Tensor:
    """A uniform action whose continuous values follow `noise_color`. They are still uniform on [-1, 1]."""
    if not (unused := _unused.get()):
        return uniform
    values = (unused.pop() * 0.5**0.5).erf()
    return torch.cat([uniform[:, : -values.shape[1]], values], dim=-1)
