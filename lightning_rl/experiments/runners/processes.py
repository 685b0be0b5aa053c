"""Running each trial in a new process on this machine."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, TextIO

import psutil

from lightning_rl.experiments.trials.trial import LOG, CommandLine, PlannedTrial
from lightning_rl.utils.messages import write_to

# On Linux, trials are forked from a server that has only done the imports. That spares each trial seconds of imports,
# and unlike a fork of this process it hands down no threads, CUDA state or OpenGL context.
PRELOADED = ["lightning_rl.experiments.runners.preload"]


def can_fork() -> bool:
    """Windows cannot, and the system libraries of macOS may crash in a forked process."""
    return sys.platform == "linux" and "forkserver" in multiprocessing.get_all_start_methods()


def start_server() -> None:
    """Returns at once. Called early, the server imports while the caller does."""
    if can_fork():
        from multiprocessing import forkserver

        forkserver.set_forkserver_preload(PRELOADED)
        forkserver.ensure_running()


def usable_cores() -> int:
    """A scheduler may have granted fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Child:
    """A process that runs `work(line, *arguments)`, with the other end of `line`."""

    def __init__(self, work: Callable[..., None], *arguments: Any) -> None:
        start_server()
        self.line, theirs = multiprocessing.Pipe()
        context: Any = multiprocessing.get_context("forkserver" if can_fork() else "spawn")
        self.process = context.Process(target=_run, args=(dict(os.environ), theirs, work, *arguments))
        with theirs:
            self.process.start()

    def poll(self) -> int | None:
        """Its exit status, once there is one."""
        raise NotImplementedError

    def kill(self) -> None:
        if self.poll() is None:
            with suppress(psutil.NoSuchProcess):
                psutil.Process(self.process.pid).kill()
            self.process.join()


class LocalJob(Child):
    def __init__(self, command_line: CommandLine, trial: PlannedTrial) -> None:
        super().__init__(_fit, command_line, trial.prepare(), trial.folder)
        # The line closes when the trial has ended. The server would say so too, but a signal may have ended it first.
        self._ended = self.line if can_fork() else self.process.sentinel

    def poll(self) -> int | None:
        if not wait([self._ended], timeout=0):
            return None
        self.process.join()
        return self.process.exitcode

    def stop(self) -> None:
        with suppress(ConnectionError):
            self.line.send("stop")


class LocalRunner:
    stack = 1

    def __init__(self, command_line: CommandLine, jobs: int | None) -> None:
        self.command_line, self.jobs = command_line, jobs or usable_cores()

    def start(self, trial: PlannedTrial) -> LocalJob:
        return LocalJob(self.command_line, trial)


def open_log(folder: Path) -> TextIO:
    return (folder / LOG).open("a", buffering=1, encoding="utf-8", errors="backslashreplace")


def _run(environment: dict[str, str], line: Connection, work: Callable[..., None], *arguments: Any) -> None:
    os.environ.clear()
    os.environ.update(environment)  # the server's is as old as the server
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=line.close)  # or a process that an env forks would hold it open
    work(line, *arguments)


def _fit(line: Connection, command_line: CommandLine, arguments: list[str], folder: Path) -> None:
    write_to(open_log(folder))
    threading.Thread(target=_stop_when_told, args=(line,), daemon=True).start()
    command_line(arguments)


def _stop_when_told(line: Connection) -> None:
    """The line also wakes when its other end is killed, so a trial saves and stops rather than being orphaned."""
    wait([line])
    signal.raise_signal(signal.SIGTERM)  # on Windows, `os.kill` would end the process without asking its handler
    threading.Event().wait()  # keeps the line open until the process ends
