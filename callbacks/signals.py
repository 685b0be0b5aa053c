"""Being stopped from outside: Ctrl-C, SIGTERM and SLURM's signal wait for a cycle's end, and SLURM requeues."""

import hashlib
import json
import os
import signal
import subprocess
import threading
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from lightning.pytorch.plugins.environments import SLURMEnvironment

from lightning_rl.runs.folder import RunPaths
from lightning_rl.utils.errors import Interrupted
from lightning_rl.utils.files import write_text
from lightning_rl.utils.settings import Configurable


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


@dataclass(frozen=True)
class Job:
    id: int
    restarts: int
    run: str  # tells apart the runs that one job makes

    @classmethod
    def current(cls, agent: Configurable, data: Configurable) -> Self | None:
        """None outside a batch job."""
        if (number := SLURMEnvironment.job_id()) is None:
            return None
        of_data = data.settings | {"eval_every": None}  # which a simulator may decide, once it is open
        settings = [type(agent).__name__, agent.settings, of_data, os.environ.get("PL_GLOBAL_SEED")]
        digest = hashlib.sha256(repr(settings).encode()).hexdigest()[:16]
        return cls(number, int(os.environ.get("SLURM_RESTART_COUNT") or 0), digest)

    def find_run(self, folders: Iterable[Path]) -> Path | None:
        """The folder in which this run was when the job last stopped."""
        for folder in folders:
            mark = _read_mark(folder)
            is_own = (mark.get("id"), mark.get("run")) == (self.id, self.run)
            if is_own and (mark.get("requeued") or mark.get("restarts", 0) < self.restarts):
                return folder
        return None

    def mark(self, folder: Path, *, requeued: bool = False) -> None:
        write_text(RunPaths(folder).job, json.dumps(vars(self) | {"requeued": requeued}) + "\n", keep=False)

    def requeue(self, folder: Path) -> bool:
        """Whether SLURM agreed."""
        array = os.environ.get("SLURM_ARRAY_JOB_ID")
        name = f"{array}_{os.environ['SLURM_ARRAY_TASK_ID']}" if array else str(self.id)
        self.mark(folder, requeued=True)  # first, since SLURM may end the job at once
        try:
            subprocess.run(["scontrol", "requeue", name], check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            self.mark(folder)
            warnings.warn(f"The run is saved and goes on, but job {name} was not requeued: {error}", stacklevel=1)
            return False
        return True


def _read_mark(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(RunPaths(folder).job.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
