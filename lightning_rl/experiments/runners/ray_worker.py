"""What runs on a Ray worker: one trial at a time, in a scratch folder whose changes go back to the command."""

import json
import os
import shutil
import tempfile
import time
import uuid
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from filelock import BaseFileLock, FileLock

from lightning_rl.experiments.runners.processes import LocalJob
from lightning_rl.experiments.runners.transfer import (
    CONFIG,
    EVALUATIONS,
    LAST,
    SUMMARY,
    Files,
    file_names,
    read_files,
    write_files,
)
from lightning_rl.experiments.trials.trial import CommandLine, PlannedTrial

WATCHED = (SUMMARY, EVALUATIONS, CONFIG)  # these go back at once; the rest go with a checkpoint
WAIT_SECONDS = 0.5
SCRATCH = "lightning_rl_trial_*.run"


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
