"""What differs between machines and their devices: number types, random generators and the memory that there is."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path, PurePosixPath
from typing import Any

import psutil
import torch
from torch import Tensor

from lightning_rl.utils.errors import InputError

WITH_FLOAT64 = {"cpu", "cuda"}  # Apple's GPUs have none, and no other kind is known to

OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # by controller, in versions 2 and 1 of cgroups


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


def require_memory(needed: int, what: str, remedy: str) -> None:
    limit, source = min(_limits())
    if needed > limit:
        raise InputError(f"{what} needs about {needed / 1e9:,.1f} GB, but {source} {limit / 1e9:,.1f} GB. {remedy}")


def _limits() -> Iterator[tuple[int, str]]:
    yield psutil.virtual_memory().total, "this machine has"
    if not psutil.LINUX:
        return
    process = psutil.Process()
    used = process.memory_info()  # torch alone reserves gigabytes of addresses
    for option, kind, taken in (("-v", psutil.RLIMIT_AS, used.vms), ("-d", psutil.RLIMIT_DATA, used.data)):
        if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
            yield max(0, limit - taken), f"`ulimit {option}` leaves this process"
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else ():
        _, controller, name = line.split(":", 2)
        group = PurePosixPath(name.lstrip("/"))
        for each in (group, *group.parents) if controller in LIMIT_FILES else ():  # SLURM limits the job, not its step
            with suppress(OSError, ValueError):  # it is hidden, or says "max"
                yield (
                    int((GROUPS / controller / each / LIMIT_FILES[controller]).read_text()),
                    "this container or job has",
                )
