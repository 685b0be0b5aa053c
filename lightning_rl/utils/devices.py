"""What differs between kinds of device: their number types and their random generators."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor

WITH_FLOAT64 = {"cpu", "cuda"}  # Apple's GPUs have none, and no other kind is known to


def widest_float(device: torch.device) -> torch.dtype:
    return torch.float64 if device.type in WITH_FLOAT64 else torch.float32


def generator_states(device: torch.device) -> dict[str, Tensor]:
    """The CPU's under `torch`, and the device's own, if it has one, under the name of its kind."""
    backend = _backend_with_generator(device)
    return {"torch": torch.get_rng_state()} | ({device.type: backend.get_rng_state(device)} if backend else {})


def set_generator_states(states: dict[str, Tensor], device: torch.device) -> None:
    """A state from another kind of device is passed over."""
    torch.set_rng_state(states["torch"])
    if device.type in states and (backend := _backend_with_generator(device)):
        backend.set_rng_state(states[device.type], device)


@contextmanager
def forked_generators(device: torch.device, seed: int | None = None) -> Iterator[None]:
    """Draws inside leave torch's generators for the CPU and this device as they were. With a seed, they follow it."""
    states = generator_states(device)
    try:
        if seed is not None:
            torch.default_generator.manual_seed(seed)  # `torch.manual_seed` would reach every other GPU too
            if backend := _backend_with_generator(device):
                with getattr(backend, "device", nullcontext)(device):  # a Mac has only one to choose from
                    backend.manual_seed(seed)
        yield
    finally:
        set_generator_states(states, device)


def _backend_with_generator(device: torch.device) -> Any:
    """Such as `torch.cuda` or `torch.mps`."""
    backend = getattr(torch, device.type, None)
    return backend if hasattr(backend, "get_rng_state") else None
