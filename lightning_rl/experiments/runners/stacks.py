"""Running many trials in each process, so that their updates are stacked."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lightning_rl.compiler.stack import NOT_STACKED
from lightning_rl.envs.batched.recipe import backend_of
from lightning_rl.experiments.runners.processes import Child, LocalJob, usable_cores
from lightning_rl.experiments.runners.stack_worker import serve
from lightning_rl.experiments.trials.trial import CommandLine, MethodConfig, PlannedTrial
from lightning_rl.utils.messages import log


def why_alone(method: MethodConfig) -> str | None:
    """The reason for which such a trial needs a process of its own."""
    if (backend := backend_of(method.config["data"]["init_args"]["env"])) and backend.is_kept:
        return f"{backend.title} needs a process for each run"
    if "WandbLogger" in str(method.config.get("trainer", {}).get("logger")):
        return "W&B follows one run in a process"
    return None


class _Host(Child):
    """A process for trials of one kind. Without a kind it takes no more."""

    def __init__(self, runner: "StackRunner", method: MethodConfig, *, is_shared: bool) -> None:
        super().__init__(serve, runner.command_line, runner.stack, method.config["threads"])
        self.kind = method.kind if is_shared else None
        self.folders: set[Path] = set()
        self.statuses: dict[Path, int | None] = {}
        self.exit: int | None = None

    def send(self, folder: Path, arguments: list[str] | None) -> None:
        with suppress(ConnectionError):
            self.line.send((folder, arguments))

    def close(self) -> None:
        """It stops any trials that it still has."""
        self.line.close()
        self.process.join()
        self.exit = self.process.exitcode

    def poll(self) -> int | None:
        try:
            while self.exit is None and self.line.poll():
                folder, status = self.line.recv()
                self.statuses[folder] = status
                self.folders.remove(folder)
                self.kind = None if status is None else self.kind
        except (EOFError, ConnectionError):
            self.close()
        return self.exit


class StackRunner:
    """It has room for `stack` trials in each of so many processes. A trial may have to wait for one of its kind."""

    def __init__(self, command_line: CommandLine, processes: int | None, stack: int) -> None:
        self.command_line, self.processes, self.stack = command_line, processes or usable_cores(), stack
        self.jobs = self.processes * stack
        self.hosts: list[_Host] = []
        self.alone: list[LocalJob] = []
        self._said: set[str] = set()

    def start(self, trial: PlannedTrial) -> "StackedJob":
        return StackedJob(self, trial)

    def say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.warning(message)

    def host_for(self, method: MethodConfig, *, is_shared: bool) -> _Host | None:
        for host in self.hosts if is_shared else ():
            if host.poll() is None and host.kind == method.kind and len(host.folders) < self.stack:
                return host
        if not self.make_room():
            return None
        self.hosts.append(_Host(self, method, is_shared=is_shared))
        return self.hosts[-1]

    def make_room(self) -> bool:
        """For one more process."""
        for host in [each for each in self.hosts if each.exit is not None or not each.folders]:
            self.hosts.remove(host)
            host.close()
        self.alone = [job for job in self.alone if job.poll() is None]
        return len(self.hosts) + len(self.alone) < self.processes


class StackedJob:
    def __init__(self, runner: StackRunner, trial: PlannedTrial) -> None:
        self._runner, self._trial = runner, trial
        self._host: _Host | None = None
        self._alone: LocalJob | None = None
        self._is_shared, self._is_stopped = True, False
        self._send()

    def poll(self) -> int | None:
        if self._alone is not None:
            return self._alone.poll()
        if (host := self._host) is None:
            if self._is_stopped:
                return -signal.SIGTERM
            self._send()
            return None
        if host.poll() is None and self._trial.folder in host.folders:
            return None
        if self._trial.folder in host.statuses:
            for line in (each for each in self._trial.log_lines() if NOT_STACKED in each):
                self._runner.say(line[line.index(NOT_STACKED) :])
            self._host = None
            return host.statuses.pop(self._trial.folder)
        if self._is_stopped or len(host.folders) == 1:
            return host.exit
        self._runner.say("A stack's process ended early. Each of its trials goes on in one of its own.")
        self._host, self._is_shared = None, False
        return None

    def stop(self) -> None:
        self._is_stopped = True
        if self._alone is not None:
            self._alone.stop()
        elif self._host is not None:
            self._host.send(self._trial.folder, None)

    def kill(self) -> None:
        if (process := self._alone or self._host) is not None:
            process.kill()

    def _send(self) -> None:
        runner, trial = self._runner, self._trial
        if reason := why_alone(trial.method):
            runner.say(f"The trials are not stacked, because {reason}.")
            if runner.make_room():
                self._alone = LocalJob(runner.command_line, trial)
                runner.alone.append(self._alone)
        elif host := runner.host_for(trial.method, is_shared=self._is_shared):
            self._host = host
            host.folders.add(trial.folder)
            host.send(trial.folder, trial.prepare())


@contextmanager
def stack_runner(command_line: CommandLine, processes: int | None, stack: int) -> Iterator[StackRunner]:
    runner = StackRunner(command_line, processes, stack)
    try:
        yield runner
    finally:
        for host in runner.hosts:
            host.close()
