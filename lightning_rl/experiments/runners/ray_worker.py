"""What runs on a Ray worker: one trial at a time, in a scratch folder whose changes go back to the command."""

import json
import os
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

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


class Worker:
    def __init__(self, command_line: CommandLine, working_folder: str, gpus: int) -> None:
        self.command_line = command_line
        if not gpus:  # Ray hides the other GPUs only from a worker that has reserved one
            os.environ.update(CUDA_VISIBLE_DEVICES="-1", DISABLE_MPS="1")
        with suppress(OSError):  # where this machine has it too, relative paths and local env modules work
            os.chdir(working_folder)

    def start(self, trial: PlannedTrial, files: Files) -> tuple[None, Files]:
        self._scratch = tempfile.TemporaryDirectory(prefix="lightning_rl_trial_")
        self._folder = Path(self._scratch.name)
        write_files(self._folder, files)
        self._sent = self._stamps()
        self._job = LocalJob(self.command_line, replace(trial, folder=self._folder))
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
            self._scratch.cleanup()
        return status, files

    def _stamps(self) -> dict[str, tuple[int, ...]]:
        stamps: dict[str, tuple[int, ...]] = {}
        for name in file_names(self._folder):
            with suppress(FileNotFoundError):
                found = (self._folder / name).stat()
                stamps[name] = found.st_mtime_ns, found.st_size, found.st_ino
        return stamps
