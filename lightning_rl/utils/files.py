"""Writing a file so that a crash or a full disk leaves the old one whole."""

import glob
import os
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO, cast

from lightning_rl.utils.errors import RunError
from lightning_rl.utils.paths import as_path, is_remote


class FileInUse(RunError):
    """Windows lets nobody replace a file that another program has open."""


@contextmanager
def replacing(path: Path, patience: float = 5.0) -> Iterator[BinaryIO]:
    """Write beside `path`, sync, then rename. `patience` is the seconds to wait for a file that is in use."""
    path = as_path(path)
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            if not is_remote(path):
                file.flush()
                os.fsync(file.fileno())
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


def _rename(partial: Path, path: Path, patience: float) -> None:
    if is_remote(path):
        source, target = cast(Any, partial), cast(Any, path)
        # fsspec's `mv` would read a name such as run[1] as a pattern.
        (source.fs.cp_file if glob.has_magic(source.path) else source.fs.mv)(source.path, target.path)
        return
    deadline = time.monotonic() + patience
    while True:
        try:
            partial.replace(path)
            return
        except PermissionError as error:
            if time.monotonic() >= deadline:
                raise FileInUse(f"Cannot write {path}: {reason_of(error)}. Is it open in another program?") from error
            time.sleep(0.02)


def _remove(path: Any) -> None:
    if is_remote(path):
        path.fs.rm_file(path.path)
    else:
        path.unlink()


def reason_of(error: BaseException) -> str:
    return str(getattr(error, "strerror", None) or error).rstrip(".")


def write_text(path: Path, text: str) -> None:
    """While the file is in use, as in Excel, the text goes to a stand-in beside it, which `latest` finds."""
    try:
        with replacing(path, patience=0.05) as file:
            file.write(text.encode())
    except FileInUse:
        with replacing(_stand_in(path)) as file:
            file.write(text.encode())
        warnings.warn(
            f"{path} is open in another program. Until it can be written, {_stand_in(path).name} takes its place.",
            stacklevel=1,
        )
    else:
        if (outdated := latest(path)) != path:
            outdated.unlink()


def latest(path: Path) -> Path:
    """The file that holds what was last written to `path`."""
    return _stand_in(path) if not is_remote(path) and _stand_in(path).is_file() else path


def _stand_in(path: Path) -> Path:
    return path.with_name(f"{path.name}.pending")


def set_aside(path: Path) -> Path:
    """Rename a file that would otherwise be written over. The new name keeps it out of reports."""
    names = (path.with_name(f"{path.name}.{number}.old") for number in count(1))
    return path.rename(next(name for name in names if not name.exists()))
