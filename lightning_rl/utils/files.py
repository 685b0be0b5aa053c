"""Writing a file so that a crash or a full disk leaves the old one whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from lightning_rl.utils.errors import RunError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, sync, then rename."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except (OSError, RuntimeError) as error:
        # torch.save reports a failed write as a RuntimeError, raised while handling the real cause.
        cause = error if isinstance(error, OSError) else error.__context__
        if not isinstance(cause, OSError):
            raise
        kept = " The earlier file is unchanged." if path.is_file() else ""
        raise RunError(f"Cannot write {path}: {cause.strerror}.{kept}") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def set_aside(path: Path) -> Path:
    """Rename a file that would otherwise be written over. The new name keeps it out of reports."""
    names = (path.with_name(f"{path.name}.{number}.old") for number in count(1))
    return path.rename(next(name for name in names if not name.exists()))
