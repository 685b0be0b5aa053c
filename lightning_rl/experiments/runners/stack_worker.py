"""The process in which stacked trials run. Each is an ordinary `fit`, and they take turns."""

import gc
import signal
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from queue import Queue
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from lightning_rl.compiler.stack import STACKS, Stacks
from lightning_rl.experiments.runners.processes import open_log
from lightning_rl.experiments.trials.trial import CommandLine
from lightning_rl.utils.turns import Task, cpu_seconds, taking_turns

TURN_SECONDS = 0.25  # for one stack, whose tensors stay in the processor's cache meanwhile


class _Trial(Task):
    def __init__(self, command: Callable[[], None], folder: Path, stacks: Stacks) -> None:
        super().__init__(self._fit, open_log(folder))
        self.command, self.folder, self.stacks, self.status = command, folder, stacks, 1
        self.handler: Any = None  # which its Trainer installed for SIGTERM

    def _fit(self) -> None:
        STACKS.set(self.stacks)
        try:
            self.command()
            self.status = 0
        except SystemExit as stop:
            if isinstance(stop.code, str):
                print(stop.code, file=sys.stderr)
            else:
                self.status = stop.code or 0
        except Exception:
            traceback.print_exc()


class StackWorker:
    """Any thread may call `start`, `stop` and `close`.

    `report` is given each trial's folder and exit status, or None for a trial that should go to another process.
    """

    def __init__(self, command_line: CommandLine, size: int, report: Callable[[Path, int | None], None]) -> None:
        self.command_line, self.stacks, self.report = command_line, Stacks(size, self._hand_back), report
        self._starts: Queue[tuple[Path, list[str]] | None] = Queue()
        self._trials: dict[Path, _Trial] = {}
        self._wanted: set[Path] = set()  # started, and not stopped

    def start(self, folder: Path, arguments: list[str]) -> None:
        self._wanted.add(folder)
        self._starts.put((folder, arguments))

    def stop(self, folder: Path) -> None:
        self._wanted.discard(folder)
        if (trial := self._trials.get(folder)) and callable(trial.handler):
            trial.handler(signal.SIGTERM, None)

    def stop_all(self) -> None:
        for folder in list(self._wanted):
            self.stop(folder)

    def close(self) -> None:
        """No more trials will come."""
        self._starts.put(None)

    def run(self) -> None:
        turns, is_open, has_garbage = deque[_Trial](), True, False
        self._take_signals()
        with taking_turns():
            while is_open or turns:
                cpu_seconds()  # those that had the last turn share its time
                if is_open and (not turns or not self._starts.empty()):
                    if (request := self._starts.get()) is None:
                        is_open = False
                    elif request[0] in self._wanted:
                        if has_garbage:  # an ended trial's replay hangs in cycles, which Python seldom looks for
                            gc.collect()
                            has_garbage = False
                        turns.append(self._begin(*request))
                    else:
                        self.report(request[0], 128 + signal.SIGTERM)
                else:
                    self._give_turn(turns[0])
                    turns.rotate(-1)
                for trial in [each for each in turns if each.has_ended]:
                    turns.remove(trial)
                    self._end(trial)
                    has_garbage = True

    def _begin(self, folder: Path, arguments: list[str]) -> _Trial:
        """It pauses once its handler is in place, and then runs until its first update."""
        trial = self._trials[folder] = _Trial(lambda: self.command_line(arguments), folder, self.stacks)
        trial.resume()
        trial.handler = self._take_signals()
        if folder not in self._wanted:
            self.stop(folder)
        if not trial.has_ended:
            trial.resume()
        return trial

    def _give_turn(self, trial: _Trial) -> None:
        """Those that wait for the same graphs go along with it."""
        until = time.monotonic() + TURN_SECONDS
        while not trial.has_ended and time.monotonic() < until:
            self.stacks.advance(trial)

    def _hand_back(self) -> None:
        """A trial that cannot be stacked takes no turns, so those that have not begun would wait for its end."""
        while not self._starts.empty() and (request := self._starts.queue[0]) is not None:
            self._starts.get()
            self.report(request[0], None)

    def _end(self, trial: _Trial) -> None:
        self._take_signals()
        self.stacks.release(trial)
        del self._trials[trial.folder]
        self.report(trial.folder, trial.status)

    def _take_signals(self) -> Any:
        """Back from the latest Trainer. Returns its handler."""
        signal.signal(signal.SIGINT, self._note_signal)
        return signal.signal(signal.SIGTERM, self._note_signal)

    def _note_signal(self, number: int, frame: object) -> None:
        if frame is not None:  # else it is one trial's stop, which Lightning's handler passes on
            self.stop_all()


def serve(line: Connection, command_line: CommandLine, size: int, threads: int) -> None:
    """It is sent a folder with a command to start a trial, and with None to stop it."""

    def report(folder: Path, status: int | None) -> None:
        with suppress(ConnectionError):
            line.send((folder, status))

    def listen() -> None:
        """When the line's other end is closed or killed, the trials save and stop rather than being orphaned."""
        with suppress(EOFError, ConnectionError):
            while True:
                folder, arguments = line.recv()
                worker.stop(folder) if arguments is None else worker.start(folder, arguments)
        worker.stop_all()
        worker.close()

    # A run that ends puts back the counts that it found.
    torch.set_num_threads(threads)
    threadpool_limits(threads, user_api="blas")
    gc.set_threshold(10_000)  # each collection would walk through every trial's objects
    worker = StackWorker(command_line, size, report)
    threading.Thread(target=listen, daemon=True).start()
    worker.run()
