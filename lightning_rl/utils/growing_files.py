"""A text file that grows during a run, also where it cannot be appended to: in a remote store, or open in Excel."""

import os
import time
from contextlib import suppress
from pathlib import Path

from lightning_rl.utils.errors import RunError
from lightning_rl.utils.files import latest, reason_of, write_text
from lightning_rl.utils.paths import is_remote

SECONDS_BETWEEN_REWRITES = 30.0


class GrowingFile:
    """Lines that cannot be appended wait in memory, until `flush` writes the whole file anew."""

    def __init__(self, path: Path) -> None:
        self.path, self._waiting = path, ""
        self._note_written()

    def read(self) -> str:
        try:
            written = latest(self.path).read_bytes().decode("utf-8-sig", errors="replace")
        except FileNotFoundError:
            written = ""
        return written + self._waiting

    def write(self, text: str, *, keep: bool = True) -> None:
        write_text(self.path, text, keep=keep)
        self._note_written()

    def append(self, text: str) -> None:
        self._waiting += text
        if self._appends:
            self._append_waiting(sync=False)
        if self._waiting and time.monotonic() >= self._rewrite_time:
            self.flush()

    def flush(self, *, sync: bool = False) -> None:
        """Afterwards a kill loses no line; with `sync`, nor does a power cut."""
        if self._appends and (self._waiting or sync):
            self._append_waiting(sync=sync)
        if self._waiting or (not self._appends and latest(self.path) != self.path):
            with suppress(PermissionError):  # it cannot even be read just now, so the lines wait on
                self.write(self.read(), keep=not is_remote(self.path))  # a store has no stand-in

    def _append_waiting(self, *, sync: bool) -> None:
        try:
            with self.path.open("a", encoding="utf-8", newline="") as file:
                file.write(self._waiting)
                if sync:
                    file.flush()
                    os.fsync(file.fileno())
        except PermissionError:
            return
        except OSError as error:
            self._waiting = ""  # some of it may be written, and must not be again
            raise RunError(f"Cannot write {self.path}: {reason_of(error)}.") from error
        self._waiting = ""

    def _note_written(self) -> None:
        self._waiting, self._rewrite_time = "", time.monotonic() + SECONDS_BETWEEN_REWRITES
        self._appends = not is_remote(self.path) and latest(self.path) == self.path
