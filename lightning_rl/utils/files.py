"""Writing a file so that the old one is not lost: not to a crash, a full disk, another run or a name used twice."""

import glob
import os
import re
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO, cast

from filelock import BaseFileLock, FileLock, Timeout

from lightning_rl.utils.errors import InputError, RunError
from lightning_rl.utils.messages import log
from lightning_rl.utils.paths import as_path, is_remote


class FileInUse(RunError):
    """Windows lets nobody replace a file that another program has open."""


def require_new(path: Path, option: str) -> None:
    """For a command to call before its work, where the user can still choose another name."""
    if path.exists():
        raise InputError(f"{path} exists already, and is left alone. Choose another {option}.")


@contextmanager
def replacing(path: Path, patience: float = 5.0, *, keep: bool = True) -> Iterator[BinaryIO]:
    """Write beside `path`, sync, then rename.

    Args:
        patience: The seconds to wait for a file that is in use.
        keep: Whether a file that is there stays as `NAME.1.old`, unless the new one begins with all that it holds.
            False is only for a running program's newer version of its own file.
    """
    path = as_path(path)
    partial = path.with_name(f".{path.name}.partial")
    try:
        make_folder(path.parent)
        with partial.open("wb") as file:
            yield file
            if not is_remote(path):
                file.flush()
                os.fsync(file.fileno())
        with _keeping(path, partial) if keep and path.is_file() else nullcontext():
            _rename(partial, path, patience)
    except FileInUse:
        raise
    except Exception as error:
        # torch.save reports a failed write as a RuntimeError, raised while handling the real cause.
        cause = error.__context__ if isinstance(error, RuntimeError) and error.__context__ else error
        if not (isinstance(cause, OSError) or is_remote(path)):  # each store's client has errors of its own
            raise
        kept = " The earlier file is unchanged." if path.is_file() else ""
        raise RunError(f"Cannot write {path}: {reason_of(cause)}.{kept}") from error
    finally:
        with suppress(Exception):
            _remove(partial)


def make_folder(folder: Path) -> None:
    """A store's client would create a mistyped bucket too. Where the top folder is missing, a write is left to fail."""
    if is_remote(folder):
        remote = cast(Any, folder)
        if not remote.fs.exists(re.sub(r"(?<=[^/])/.*", "", remote.path)):
            return
    folder.mkdir(parents=True, exist_ok=True)


@contextmanager
def _keeping(path: Path, successor: Path) -> Iterator[None]:
    """A copy, since after a rename a crash would leave nothing under the name."""
    try:
        earlier = path.read_bytes()
    except PermissionError as error:
        raise _in_use(path, error) from error
    if successor.read_bytes().startswith(earlier):
        yield
        return
    with replacing(copy := _spare_name(path)) as file:
        file.write(earlier)
    try:
        yield
    except FileInUse:
        copy.unlink()  # or each further try would leave one
        raise
    log.info(f"The earlier {path} is kept as {copy.name}.")


def _rename(partial: Path, path: Path, patience: float) -> None:
    if is_remote(path):
        source, target = cast(Any, partial), cast(Any, path)
        # fsspec's `mv` would read a name such as run[1] as a pattern.
        if glob.has_magic(source.path):
            source.fs.cp_file(source.path, target.path)
            _remove(source)
        else:
            source.fs.mv(source.path, target.path)
        return
    deadline = time.monotonic() + patience
    while True:
        try:
            partial.replace(path)
            return
        except PermissionError as error:
            if time.monotonic() >= deadline:
                raise _in_use(path, error) from error
            time.sleep(0.02)


def _in_use(path: Path, error: PermissionError) -> FileInUse:
    return FileInUse(f"Cannot write {path}: {reason_of(error)}. Is it open in another program?")


def _remove(path: Any) -> None:
    if is_remote(path):
        path.fs.rm_file(path.path)
    else:
        path.unlink()


def reason_of(error: BaseException) -> str:
    return str(getattr(error, "strerror", None) or error).rstrip(".")


def write_text(path: Path, text: str, *, keep: bool = True) -> None:
    """While the file is in use, as in Excel, the text goes to a stand-in beside it, which `latest` finds."""
    try:
        with replacing(path, patience=0.05, keep=keep) as file:
            file.write(text.encode())
    except FileInUse:
        with replacing(_stand_in(path), keep=keep) as file:
            file.write(text.encode())
        warnings.warn(
            f"{path} is open in another program. Until it can be written, {_stand_in(path).name} takes its place.",
            stacklevel=1,
        )
    else:
        if (outdated := latest(path)) != path:
            with _keeping(outdated, path) if keep else nullcontext():
                outdated.unlink()


def latest(path: Path) -> Path:
    """The file that holds what was last written to `path`."""
    return _stand_in(path) if not is_remote(path) and _stand_in(path).is_file() else path


def _stand_in(path: Path) -> Path:
    return path.with_name(f"{path.name}.pending")


def set_aside(path: Path) -> Path:
    """Rename a file that would otherwise be written over."""
    _rename(path, spare := _spare_name(path), patience=5.0)
    return spare


def _spare_name(path: Path) -> Path:
    """Its ending keeps the file out of reports."""
    names = (path.with_name(f"{path.name}.{number}.old") for number in count(1))
    return next(name for name in names if not name.exists())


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
