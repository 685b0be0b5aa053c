"""Keeping a run from writing over another, finished or live."""

import shlex
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from lightning_rl.errors import InputError

RUN_FILES = (
    "config.yaml",
    "summary.json",
    "episodes.csv",
    "evaluations.csv",
    "checkpoints/last.ckpt",
    "checkpoints/best.ckpt",
)


def require_no_run(folder: Path) -> None:
    for name in RUN_FILES:
        if (folder / name).exists():
            raise InputError(
                f"{folder} already holds a run ({name} is there). Choose another folder, "
                f"or go on with that run: lightning-rl fit --resume {shlex.quote(str(folder))}"
            )


def lock_folder(folder: Path) -> BaseFileLock:
    """The system frees the lock when its process ends, however that happens."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock", blocking=False, is_singleton=True)
        lock.acquire()
    except Timeout as error:
        raise InputError(f"Another run is writing to {folder} right now.") from error
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
    return lock
