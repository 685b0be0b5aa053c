"""Holding Ctrl-C, SIGTERM and SLURM's signal back until a cycle is complete."""

import signal
import threading
from typing import Any

from lightning_rl.utils.errors import Interrupted


class DeferredSignals:
    def __init__(self) -> None:
        self.received = 0
        self.requeue_on: int | None = None
        self.wants_requeue = False
        self._previous: dict[signal.Signals, Any] = {}

    def forget(self) -> None:
        self.received, self.wants_requeue = 0, False

    def hold(self) -> None:
        if threading.current_thread() is threading.main_thread():
            self._previous = {number: signal.signal(number, self.note) for number in (signal.SIGINT, signal.SIGTERM)}

    def release(self) -> None:
        while self._previous:
            number, handler = self._previous.popitem()
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def note(self, number: int, frame: object) -> None:
        if number == self.received == signal.SIGINT:
            raise Interrupted(128 + number)  # a second Ctrl-C does not wait, and saves nothing
        self.wants_requeue |= number == self.requeue_on
        if number in (signal.SIGINT, signal.SIGTERM):
            self.received = number
