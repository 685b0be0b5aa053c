"""Stop a command at random moments, and go on until it ends."""

import random
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from benchmarks.faults.forked import Forked, require
from benchmarks.faults.runs import fit_arguments, require_same_run
from lightning_rl.runs.folder import RunPaths


class Stop(NamedTuple):
    number: signal.Signals
    to_children: bool = False
    in_a_save: bool = False


STOPS = (
    Stop(signal.SIGKILL, to_children=True, in_a_save=True),
    Stop(signal.SIGTERM),
    Stop(signal.SIGKILL, to_children=True),
    Stop(signal.SIGKILL, in_a_save=True),
)


def new_folder(parent: Path = Path()) -> Path:
    return parent / Path(tempfile.mkdtemp(dir=parent)).name


@dataclass
class Command:
    arguments: list[str]  # of `fit`
    stack: int = 0  # seeds that `trials` trains as one model

    def start(self, out: Path) -> Forked:
        """Or go on, as the manual says to."""
        if self.stack:
            return Forked(
                "trials", *self.arguments[1:], "--seeds", *range(self.stack), "--stack", self.stack, "--out", out
            )
        return (
            Forked("fit", "--resume", out) if RunPaths(out).config.is_file() else Forked(*self.arguments, "--out", out)
        )

    def runs(self, out: Path) -> list[RunPaths]:
        return [RunPaths(out / f"seed_{seed}") for seed in range(self.stack)] or [RunPaths(out)]

    def start_timed(self, out: Path) -> Forked:
        """`trials` spends seconds on imports, so its time counts from when a run first writes."""
        earlier, command = self._written(out), self.start(out)
        if self.stack:
            command.wait_until(lambda: self._written(out) - earlier)
        return command

    def unfinished_saves(self, out: Path) -> set[tuple[Path, int]]:
        files = (file for run in self.runs(out) for file in (run.last, run.best))
        return with_times([file.with_name(f".{file.name}.partial") for file in files])

    def _written(self, out: Path) -> set[tuple[Path, int]]:
        return with_times([file for run in self.runs(out) for file in (run.config, run.episodes)])


def with_times(files: list[Path]) -> set[tuple[Path, int]]:
    """Those that exist. The time tells a new file from what an earlier stop left."""
    found = set()
    for file in files:
        with suppress(FileNotFoundError):
            found.add((file, file.stat().st_mtime_ns))
    return found


def stop_once(command: Command, out: Path, delay: float, stop: Stop) -> Counter[str]:
    """Empty if the command ended first."""
    earlier, running = command.unfinished_saves(out), command.start_timed(out)
    time.sleep(delay)
    if stop.in_a_save:
        running.wait_until(lambda: command.unfinished_saves(out) - earlier)
    running.send(stop.number, to_children=stop.to_children)
    status, output = running.end()
    require(status in (0, -stop.number, 128 + stop.number), f"it exited with {status}:\n{output}")
    return Counter({"Stops": 1, "During a save": len(command.unfinished_saves(out) - earlier) > 0} if status else {})


def stop_and_resume(family: str, stack: int, count: int, chance: random.Random, stops: Iterator[Stop]) -> Counter[str]:
    """Each command is stopped up to twice, so that resumed ones are stopped too."""
    command, hits = Command(fit_arguments(family), stack), Counter[str]()
    running, started = command.start_timed(unbroken := new_folder()), time.monotonic()
    require("not stacked" not in (output := running.succeed()), output)
    duration, stop = time.monotonic() - started, next(stops)
    while hits["Stops"] < count:
        out, left = new_folder(), duration
        for _ in range(min(2, count - hits["Stops"])):
            if not (hit := stop_once(command, out, delay := chance.uniform(0, left), stop)):
                break
            hits, left, stop = hits + hit, left - delay, next(stops)
        else:
            command.start(out).succeed()
        for ours, theirs in zip(command.runs(out), command.runs(unbroken), strict=True):
            require_same_run(ours.root, theirs.root)
    return hits


def kill_inside_first_save() -> str:
    """The one moment when only one of the two checkpoints exists."""
    command = Command(fit_arguments("DQN"))
    command.start(unbroken := new_folder()).succeed()
    for _ in range(10):
        running = command.start(run := new_folder())
        running.wait_until(lambda run=run: any(RunPaths(run).checkpoints.glob("*.ckpt")))  # type: ignore[misc]
        running.send(signal.SIGKILL)
        running.end()
        if len(saved := list(RunPaths(run).checkpoints.glob("*.ckpt"))) == 1:
            break
    require(len(saved) == 1, "no kill fell between the two files")
    command.start(run).succeed()
    require_same_run(run, unbroken)
    return f"killed with only {saved[0].name} written; the run equals the unbroken one"
