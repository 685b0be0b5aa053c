"""Running each trial on a Ray worker. The trial's own folder is the only lasting copy, so no disk need be shared."""

import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from lightning_rl.experiments.runners.processes import usable_cores
from lightning_rl.experiments.runners.ray_internals import never_started, ray, start_private_ray
from lightning_rl.experiments.runners.ray_worker import Worker, file_names, read_files, write_files
from lightning_rl.experiments.trials.trial import CommandLine, PlannedTrial
from lightning_rl.runs.trust import note_as_own
from lightning_rl.utils.errors import InputError, RunError
from lightning_rl.utils.messages import log

MOST_LOSSES = 3  # of workers with no progress between; then the trial is the likely cause, as with too much memory
KILLED = -9  # the status that SIGKILL leaves; Windows has no name for it


class RayRunner:
    stack = 1

    def __init__(self, command_line: CommandLine, jobs: int | None) -> None:
        self.command_line = command_line
        self.jobs = jobs or max(1, int(ray.cluster_resources().get("CPU", 1)))
        self.idle: list[tuple[Any, int]] = []  # with the GPUs that each holds; a used worker has its imports done

    def start(self, trial: PlannedTrial) -> "RayJob":
        return RayJob(self, trial)

    def take_worker(self, gpus: int) -> Any:
        while self.idle:
            worker, held = self.idle.pop()
            if held == gpus:
                return worker
            ray.kill(worker)
        if gpus and not ray.cluster_resources().get("GPU"):
            raise InputError("The trials ask for a GPU, but the Ray cluster has none. Leave out --trainer.accelerator.")
        return ray.remote(num_cpus=1, num_gpus=gpus)(Worker).remote(self.command_line, str(Path.cwd()), gpus)


class RayJob:
    def __init__(self, runner: RayRunner, trial: PlannedTrial) -> None:
        self._runner, self._trial = runner, trial
        self._gpus = int(trial.method.asks_for_gpu)
        self._stopping = self._started = False
        self._answer: Any = None
        self._losses: list[int] = []  # the step at each
        self._send()

    def poll(self) -> int | None:
        if not ray.wait([self._answer], timeout=0)[0]:
            if self._stopping and not self._started:  # a full cluster might never start it
                self.kill()
                return -signal.SIGTERM
            if self._runner.idle and not self._started:  # an idle worker may hold what this one is waiting for
                self.kill()
                self._send()
            return None
        try:
            status, files = ray.get(self._answer)
        except ray.exceptions.RayTaskError as error:
            raise RunError(f"A Ray worker could not run {self._trial.name}: {error.cause}") from error
        except ray.exceptions.RayError as error:
            if never_started(error):
                reason = str(error).strip().splitlines()[-1]
                raise RunError(f"A Ray worker could not start. Is lightning_rl installed there? {reason}") from error
            self.kill()
            return self._retry(KILLED)
        self._started = True
        write_files(self._trial.folder, files)
        if status is None:
            self._answer = self._worker.exchange.remote(self._stopping)
            return None
        note_as_own(self._trial.folder, self._trial.method.config)  # the worker noted it on its own machine
        self._runner.idle.append((self._worker, self._gpus))
        # A node that is pre-empted sends its processes SIGTERM first.
        return self._retry(status) if status < 0 or status == 128 + signal.SIGTERM else status

    def stop(self) -> None:
        self._stopping = True

    def kill(self) -> None:
        ray.kill(self._worker)

    def _send(self) -> None:
        folder = self._trial.folder
        self._worker, self._started = self._runner.take_worker(self._gpus), False
        self._answer = self._worker.start.remote(self._trial, read_files(folder, file_names(folder)))

    def _retry(self, status: int) -> int | None:
        self._losses.append(self._trial.summary.get("steps", 0))
        if self._stopping or self._losses.count(self._losses[-1]) >= MOST_LOSSES:
            return status
        log.warning(f"{self._trial.name} lost its worker. It goes on from the last checkpoint that came back.")
        self._send()
        return None


@contextmanager
def ray_runner(command_line: CommandLine, address: str, jobs: int | None) -> Iterator[RayRunner]:
    options = {"logging_level": "ERROR", "log_to_driver": False}
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        if address == "local":
            start_private_ray(jobs or usable_cores(), options)
        else:
            _require_answer(address)
            ray.init(address, **options)
    except Exception as error:  # Ray raises a bare one when its node is too slow to start
        raise InputError(f"Cannot use the Ray cluster {address}: {' '.join(str(error).split())}") from error
    try:
        yield RayRunner(command_line, jobs)
    finally:
        ray.shutdown()
        signal.signal(signal.SIGTERM, on_sigterm)


def _require_answer(address: str) -> None:
    """Ray would try a mistyped address again and again, for minutes."""
    parts = urlsplit(address if "://" in address else f"//{address}")
    if parts.port is not None:
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
