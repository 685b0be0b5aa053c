"""Running each trial in a new process on this machine."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from pathlib import Path

import psutil

from lightning_rl.experiments.trials.trial import LOG, CommandLine, PlannedTrial
from lightning_rl.utils.errors import InputError

# Trials are forked from a server that has only imported these. That spares each trial seconds of imports, and unlike
# a fork of this process it hands down no threads, CUDA state or OpenGL context.
PRELOADED = ["lightning_rl.cli.fit", "torch._dynamo"]


def start_server() -> None:
    """Returns at once. Called early, the server imports while the caller does."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        raise InputError("Trials need Linux or macOS. Here, run fit once for each seed.")
    forkserver.set_forkserver_preload(PRELOADED)
    forkserver.ensure_running()


def usable_cores() -> int:
    """A scheduler may have granted fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LocalJob:
    def __init__(self, command_line: CommandLine, trial: PlannedTrial) -> None:
        start_server()
        self._line, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("forkserver").Process(
            target=_run, args=(command_line, trial.prepare(), trial.folder / LOG, dict(os.environ), theirs)
        )
        with theirs:
            self._process.start()

    def poll(self) -> int | None:
        # The line closes when the trial has ended. The server reports the status, but a signal may have ended it first.
        if not self._line.poll():
            return None
        self._process.join()
        return self._process.exitcode

    def stop(self) -> None:
        with suppress(ConnectionError):
            self._line.send("stop")

    def kill(self) -> None:
        if self.poll() is None:
            with suppress(psutil.NoSuchProcess):
                psutil.Process(self._process.pid).kill()
            self._process.join()


class LocalRunner:
    def __init__(self, command_line: CommandLine, jobs: int | None) -> None:
        self.command_line, self.jobs = command_line, jobs or usable_cores()

    def start(self, trial: PlannedTrial) -> LocalJob:
        return LocalJob(self.command_line, trial)


def _run(
    command_line: CommandLine, arguments: list[str], log: Path, environment: dict[str, str], line: Connection
) -> None:
    gc.freeze()  # or each collection would walk, and so copy, all that the server imported
    os.environ.clear()
    os.environ.update(environment)  # the server's is as old as the server
    with log.open("ab") as file:
        os.dup2(file.fileno(), sys.stdout.fileno())
        os.dup2(file.fileno(), sys.stderr.fileno())
    os.register_at_fork(after_in_child=line.close)  # or a process that an env forks would hold it open
    threading.Thread(target=_stop_when_told, args=(line,), daemon=True).start()
    command_line(arguments)


def _stop_when_told(line: Connection) -> None:
    """The line also wakes when its other end is killed, so a trial saves and stops rather than being orphaned."""
    line.poll(None)
    os.kill(os.getpid(), signal.SIGTERM)
    threading.Event().wait()  # keeps the line open until the process ends
