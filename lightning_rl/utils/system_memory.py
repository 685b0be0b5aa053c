"""Refusing sizes that cannot fit, before anything is allocated."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from lightning_rl.utils.errors import InputError

OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # by controller, in versions 2 and 1 of cgroups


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
