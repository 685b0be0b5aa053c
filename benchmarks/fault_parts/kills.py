"""`kill -9` at random moments, and resume until the run ends."""

import random
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.fault_parts.forked import Forked, require
from benchmarks.fault_parts.runs import fit_arguments, require_same_run
from lightning_rl.runs.folder import RunPaths


def unfinished_saves(run: Path) -> set[tuple[str, int]]:
    """With their times, to tell a new one from what an earlier kill left."""
    paths, found = RunPaths(run), set()
    for name in (f".{paths.last.name}.partial", f".{paths.best.name}.partial"):
        try:
            found.add((name, (paths.checkpoints / name).stat().st_mtime_ns))
        except FileNotFoundError:
            continue
    return found


def start_again(arguments: list[str], run: Path) -> Forked:
    return Forked("fit", "--resume", run) if RunPaths(run).config.is_file() else Forked(*arguments, "--out", run)


def kill_once(arguments: list[str], run: Path, delay: float, *, in_a_save: bool) -> str | None:
    """Returns what the kill hit, or None if the run ended first."""
    earlier, command = unfinished_saves(run), start_again(arguments, run)
    time.sleep(delay)
    if in_a_save:
        command.wait_until(lambda: unfinished_saves(run) - earlier)
    command.send(signal.SIGKILL)
    status, output = command.end()
    require(status in (0, -signal.SIGKILL), f"it exited with {status}:\n{output}")
    if status == 0:
        return None
    if unfinished_saves(run) - earlier:
        return "during a save"
    return "between saves" if RunPaths(run).last.is_file() else "before the first save"


def kill_and_resume(family: str, kills: int, chance: random.Random, counts: Counter[str]) -> str:
    """Each run is killed up to twice, so that resumed runs are killed too. Every second kill waits for a save."""
    arguments, unbroken, started = fit_arguments(family), Path(tempfile.mkdtemp(dir=".")), time.monotonic()
    Forked(*arguments, "--out", unbroken).succeed()
    duration, hits, runs = time.monotonic() - started, Counter[str](), 0
    while hits.total() < kills:
        run, runs = Path(tempfile.mkdtemp(dir=".")), runs + 1
        for _ in range(min(2, kills - hits.total())):
            hit = kill_once(arguments, run, chance.uniform(0, duration), in_a_save=counts.total() % 2 == 0)
            if hit is None:
                break
            hits[hit] += 1
            counts[hit] += 1
        else:
            start_again(arguments, run).succeed()
        require_same_run(run, unbroken)
    return f"{kills} kills, {hits['during a save']} during a save; all {runs} runs equal the unbroken one"


def kill_inside_first_save() -> str:
    """The one moment when only one of the two checkpoints exists."""
    arguments, unbroken = fit_arguments("DQN"), Path(tempfile.mkdtemp(dir="."))
    Forked(*arguments, "--out", unbroken).succeed()
    for _ in range(10):
        run = Path(tempfile.mkdtemp(dir="."))
        command = Forked(*arguments, "--out", run)
        command.wait_until(lambda run=run: any(RunPaths(run).checkpoints.glob("*.ckpt")))  # type: ignore[misc]
        command.send(signal.SIGKILL)
        command.end()
        if len(saved := list(RunPaths(run).checkpoints.glob("*.ckpt"))) == 1:
            break
    require(len(saved) == 1, "no kill fell between the two files")
    start_again(arguments, run).succeed()
    require_same_run(run, unbroken)
    return f"killed with only {saved[0].name} written; the run equals the unbroken one"
