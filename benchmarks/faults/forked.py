"""`lightning-rl` in a fork of this process, so that a start costs no imports."""

import multiprocessing
import os
import signal
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import psutil

from lightning_rl.cli.main import main
from lightning_rl.utils.errors import RunError

PATIENCE = 180  # seconds, after which a command counts as hung
NOBODY = 65534


class Failure(RunError):
    """The library did not behave as promised."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Failure(complaint)


def is_running(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Ended(NamedTuple):
    status: int
    output: str


class Forked:
    def __init__(self, *arguments: Any, unprivileged: bool = False) -> None:
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = multiprocessing.get_context("fork").Process(
            target=self._run, args=(list(map(str, arguments)), unprivileged)
        )
        self._process.start()
        self._children: list[psutil.Process] = []

    def _run(self, arguments: list[str], unprivileged: bool) -> None:
        for stream in (1, 2):
            os.dup2(self._output.fileno(), stream)
        if unprivileged and os.getuid() == 0:  # root ignores a folder's mode
            os.setuid(NOBODY)
        main(arguments)

    def wait_until(self, condition: Callable[[], object]) -> bool:
        """False if the command ends first."""
        deadline = time.monotonic() + PATIENCE
        while self._process.is_alive() and time.monotonic() < deadline:
            if condition():
                return True
            time.sleep(0.0002)
        return False

    def send(self, number: signal.Signals, *, to_children: bool = False) -> None:
        """With `to_children`, all that it started get the signal too, as from a scheduler."""
        if self._process.is_alive():
            command = psutil.Process(self._process.pid)
            self._children = command.children(recursive=True)
            for process in [command, *self._children * to_children]:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)

    def _left_running(self) -> list[psutil.Process]:
        """Those that outlive the command are to save and end by themselves."""
        deadline = time.monotonic() + PATIENCE
        while (left := list(filter(is_running, self._children))) and time.monotonic() < deadline:
            time.sleep(0.02)
        return left

    def end(self) -> Ended:
        self._process.join(PATIENCE)
        status = self._process.exitcode
        self._process.kill()
        self._process.join()
        for process in (left := self._left_running()):
            process.kill()
        with self._output as file:
            file.seek(0)
            output = file.read().decode()
        if status is None:
            raise Failure(f"it hung after printing:\n{output}")
        require(not left, f"it left {len(left)} processes running, after printing:\n{output}")
        return Ended(status, output)

    def succeed(self) -> str:
        status, output = self.end()
        require(status == 0, f"it exited with {status}:\n{output}")
        return output
