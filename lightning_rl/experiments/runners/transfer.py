"""Copying a run folder between machines, so that the copy can resume wherever the copying is cut short.

A resumed run reads its tables back, so they must never be older than last.ckpt. Training writes the tables first.
They are therefore read after the checkpoint, and written before it.
"""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from lightning_rl.runs.folder import RunPaths
from lightning_rl.utils.files import replacing

Files = dict[str, bytes]
_PATHS = RunPaths()
CONFIG, SUMMARY = _PATHS.config.as_posix(), _PATHS.summary.as_posix()
EPISODES, EVALUATIONS = _PATHS.episodes.as_posix(), _PATHS.evaluations.as_posix()
TABLES = (EPISODES, EVALUATIONS, _PATHS.episodes_info.as_posix(), _PATHS.evaluations_info.as_posix())
LAST, BEST = _PATHS.last.as_posix(), _PATHS.best.as_posix()
# Each of these vouches for all that follows it, so a copy cut short neither looks finished nor fails to resume.
READ_FIRST = (SUMMARY, BEST, LAST)


def file_names(folder: Path) -> list[str]:
    """Without the lock and half-written files, whose names start with a dot."""
    return [path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*") if path.is_file()]


def read_files(folder: Path, names: Collection[str]) -> Files:
    """The tables always come with last.ckpt, which may have been saved again since `names` were chosen."""
    files = {}
    for name in _reading_order({*names, *TABLES} if LAST in names else names):
        with suppress(FileNotFoundError):  # not every run has each table, and a callback may delete its files
            files[name] = (folder / name).read_bytes()
    return files


def write_files(folder: Path, files: Files) -> None:
    for name in reversed(_reading_order(files)):
        with replacing(folder / name, keep=False) as file:
            file.write(files[name])


def _reading_order(names: Collection[str]) -> list[str]:
    return [name for name in READ_FIRST if name in names] + sorted(set(names).difference(READ_FIRST))
