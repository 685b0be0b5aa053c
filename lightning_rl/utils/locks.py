"""Keeping two live processes from writing to one folder."""

from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from lightning_rl.utils.errors import InputError
from lightning_rl.utils.files import make_folder, reason_of
from lightning_rl.utils.paths import as_path, is_remote


class NoLock:
    """A remote store has no lock that ends with its process."""

    def release(self) -> None:
        pass


Lock = BaseFileLock | NoLock


def lock_folder(folder: Path) -> Lock:
    """The system frees the lock when its process ends, however that happens."""
    folder = as_path(folder)
    try:
        make_folder(folder)
        if is_remote(folder):
            (folder / ".lock").write_bytes(b"")  # a mistyped bucket, or a missing right, shows before the run starts
            return NoLock()
        lock = FileLock(folder / ".lock", blocking=False, is_singleton=True)
        lock.acquire()
    except Timeout as error:
        raise InputError(f"Another run is writing to {folder} right now.") from error
    except Exception as error:  # each store's client has errors of its own
        raise InputError(f"Cannot write to {folder}: {reason_of(error)}.") from error
    return lock
