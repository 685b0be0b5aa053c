"""The process-wide random generators, which updates and some envs draw from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from lightning_rl.utils.devices import generator_states, set_generator_states


def choose_seed() -> int:
    """The seed that was just set, as by `seed_everything`; or else one drawn from torch's generator.

    Either way a run is repeated by its recorded seed, and two runs in one process differ unless seeded alike.
    """
    seed = torch.initial_seed()
    untouched = torch.equal(torch.get_rng_state(), torch.Generator().manual_seed(seed).get_state())
    return seed if untouched and seed < 2**32 else int(torch.randint(2**31, ()))


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def global_state(device: torch.device) -> dict[str, Any]:
    name, keys, *rest = np.random.get_state()
    return {"python": random.getstate(), "numpy": (name, np.asarray(keys).tolist(), *rest), **generator_states(device)}


def set_global_state(state: dict[str, Any], device: torch.device) -> None:
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
    set_generator_states(state, device)


@contextmanager
def isolated(seed: int, device: torch.device) -> Iterator[None]:
    """What happens inside is seeded, and leaves the generators as they were."""
    state = global_state(device)
    try:
        seed_globals(seed)
        yield
    finally:
        set_global_state(state, device)
