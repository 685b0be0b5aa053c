"""Keeping two live processes from writing to one folder."""

from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from lightning_rl.utils.errors import InputError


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
