"""What runs on a Ray worker: one trial at a time, in a scratch folder whose changes go back to the command.

A copy of a run folder can resume wherever the copying is cut short. A resumed run reads its tables back, so they must
never be older than last.ckpt. Training writes them first, so they are read after the checkpoint and written before it.
"""

import json
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from filelock import BaseFileLock, FileLock

from lightning_rl.experiments.runners.processes import LocalJob
from lightning_rl.experiments.trials.trial import CommandLine, PlannedTrial
from lightning_rl.runs.folder import RunPaths
from lightning_rl.utils.files import replacing

WAIT_SECONDS = 0.5
SCRATCH = "lightning_rl_trial_*.run"

Files = dict[str, bytes]
_PATHS = RunPaths()
CONFIG, SUMMARY = _PATHS.config.as_posix(), _PATHS.summary.as_posix()
EPISODES, EVALUATIONS = _PATHS.episodes.as_posix(), _PATHS.evaluations.as_posix()
TABLES = (EPISODES, EVALUATIONS, _PATHS.episodes_info.as_posix(), _PATHS.evaluations_info.as_posix())
LAST, BEST = _PATHS.last.as_posix(), _PATHS.best.as_posix()
# Each of these vouches for all that follows it, so a copy cut short neither looks finished nor fails to resume.
READ_FIRST = (SUMMARY, BEST, LAST)
WATCHED = (SUMMARY, EVALUATIONS, CONFIG)  # these go back at once; the rest go with a checkpoint


class Worker:
    def __init__(self, command_line: CommandLine, working_folder: str, gpus: int) -> None:
        self.command_line = command_line
        if not gpus:  # Ray hides the other GPUs only from a worker that has reserved one
            os.environ.update(CUDA_VISIBLE_DEVICES="-1", DISABLE_MPS="1")
        with suppress(OSError):  # where this machine has it too, relative paths and local env modules work
            os.chdir(working_folder)

    def start(self, trial: PlannedTrial, files: Files) -> tuple[None, Files]:
        _remove_unheld_folders()
        self._folder = Path(tempfile.gettempdir(), SCRATCH.replace("*", uuid.uuid4().hex))
        self._lock = _lock_of(self._folder)
        self._lock.acquire()
        self._folder.mkdir(mode=0o700)
        write_files(self._folder, files)
        self._sent = self._stamps()
        self._job = LocalJob(partial(_run_and_tidy, self.command_line), replace(trial, folder=self._folder))
        return None, {}

    def exchange(self, stop: bool) -> tuple[int | None, Files]:
        """The exit status if the trial has ended, and the files that changed."""
        if stop:
            self._job.stop()
        time.sleep(WAIT_SECONDS)
        status, stamps = self._job.poll(), self._stamps()
        changed = [name for name in stamps if stamps[name] != self._sent.get(name)]
        if status is None and LAST not in changed:
            changed = [name for name in changed if name in WATCHED]
        self._sent |= {name: stamps[name] for name in changed}
        files = read_files(self._folder, changed)
        if status is None and json.loads(files.get(SUMMARY, "{}")).get("status", "running") != "running":
            del files[SUMMARY], self._sent[SUMMARY]  # "finished" goes only with the whole folder
        if status is not None:
            self._lock.release()
            _remove_unheld_folders()
        return status, files

    def _stamps(self) -> dict[str, tuple[int, ...]]:
        stamps: dict[str, tuple[int, ...]] = {}
        for name in file_names(self._folder):
            with suppress(FileNotFoundError):
                found = (self._folder / name).stat()
                stamps[name] = found.st_mtime_ns, found.st_size, found.st_ino
        return stamps


def _run_and_tidy(command_line: CommandLine, arguments: list[str]) -> None:
    """A trial outlives a worker that is killed."""
    try:
        command_line(arguments)
    finally:
        _remove_unheld_folders()


def _remove_unheld_folders() -> None:
    """The system frees a worker's lock however it ends."""
    for folder in Path(tempfile.gettempdir()).glob(SCRATCH):
        with suppress(OSError):  # it is held, or another user's
            with (lock := _lock_of(folder)):
                shutil.rmtree(folder)
            Path(lock.lock_file).unlink()


def _lock_of(folder: Path) -> BaseFileLock:
    return FileLock(folder.with_suffix(".lock"), blocking=False, thread_local=False)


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
