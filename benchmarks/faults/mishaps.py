"""Faults that must end in one clear message, with the last good checkpoint intact. Each returns that message."""

import errno
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

from benchmarks.faults.forked import Ended, Forked, require
from benchmarks.faults.kills import Command, new_folder
from benchmarks.faults.runs import fit_arguments, require_same_run
from lightning_rl.runs.checkpoint import SECTION, read_checkpoint
from lightning_rl.runs.folder import RunPaths

NAMES = RunPaths()
NO_SPACE = os.strerror(errno.ENOSPC)


class Skipped(Exception):
    """This system cannot stage the fault."""


def one_message(ended: Ended, pattern: str) -> str:
    errors = re.findall(r"^error: (.*)", ended.output, re.MULTILINE)
    require(ended.status > 0, f"it exited with {ended.status}:\n{ended.output}")
    require("Traceback" not in ended.output, f"it printed a traceback:\n{ended.output}")
    require(len(errors) == 1 and re.search(pattern, errors[0]), f"not one error like {pattern!r}:\n{ended.output}")
    return errors[0]


def contents(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@cache
def finished_run(episode_steps: int) -> Path:
    """Short episodes make episodes.csv grow quickly."""
    Forked(*fit_arguments("DQN", max_episode_steps=episode_steps), "--out", run := new_folder()).succeed()
    return run


def copy_of_run(parent: Path = Path(), episode_steps: int = 4) -> Path:
    return shutil.copytree(finished_run(episode_steps), new_folder(parent), dirs_exist_ok=True)


@contextmanager
def small_disk() -> Iterator[Path]:
    disk = new_folder()
    mounting = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk], capture_output=True)
    if mounting.returncode:
        raise Skipped("mounting a tmpfs needs Linux and root, or `unshare -rm`")
    try:
        yield disk
    finally:
        subprocess.run(["umount", disk], check=True)


def fill(disk: Path) -> None:
    with (disk / "filler").open("wb", buffering=0) as file:
        try:
            while True:
                file.write(bytes(4096))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise


def full_from_the_start(*, resume: bool) -> str:
    with small_disk() as disk:
        run = copy_of_run(disk)
        before = contents(RunPaths(run).checkpoints)
        fill(disk)
        arguments = ["fit", "--resume", run] if resume else [*fit_arguments("DQN"), "--out", disk / "new"]
        message = one_message(Forked(*arguments, "--data.steps", 2000).end(), NO_SPACE)
        require(contents(RunPaths(run).checkpoints) == before, "the checkpoints changed")
    return message


def fill_when(command: Forked, disk: Path, moment: Callable[[], object]) -> None:
    require(command.wait_until(moment), "the run ended before the disk could be filled")
    command.send(signal.SIGSTOP)
    fill(disk)
    command.send(signal.SIGCONT)


def full_on_the_way(victim: str, *options: Any, episode_steps: int = 4) -> str:
    """The options make `victim` the first file that needs more room. With room again, the run must end as usual."""
    options = ("--data.steps", 5000, "--data.eval_every", 5000, "--checkpoint_every", 0, *options)
    Forked("fit", "--resume", unbroken := copy_of_run(Path(), episode_steps), *options).succeed()
    with small_disk() as disk:
        run = copy_of_run(disk, episode_steps)
        size, command = RunPaths(run).episodes.stat().st_size, Forked("fit", "--resume", run, *options)
        fill_when(command, disk, lambda: RunPaths(run).episodes.stat().st_size > size)
        ended = command.end()
        read_checkpoint(RunPaths(run).last)
        (disk / "filler").unlink()
        Forked("fit", "--resume", run).succeed()
        require_same_run(run, unbroken)
    return one_message(ended, f"{victim}.*{NO_SPACE}")


def full_inside_first_save() -> str:
    """There is room for best.ckpt, and not for last.ckpt."""
    arguments = [*fit_arguments("DQN", max_episode_steps=4), "--trainer.logger", "false"]
    with small_disk() as disk:
        fill(disk)
        room = RunPaths(finished_run(4)).best.stat().st_size + 5 * 4096  # a page for each small file
        os.truncate(disk / "filler", (disk / "filler").stat().st_size - room)
        message = one_message(Forked(*arguments, "--out", run := disk / "run").end(), f"{NAMES.last.name}.*{NO_SPACE}")
        (disk / "filler").unlink()
        Command(arguments).start(run).succeed()
        require_same_run(run, finished_run(4))
    return message


def read_only(part: str, *, resume: bool) -> str:
    run = copy_of_run()
    before = contents(RunPaths(run).checkpoints)
    for path in (run, *run.rglob("*")):
        path.chmod(0o555 if path.is_relative_to(run / part) else 0o777)
    arguments = ["fit", "--resume", run] if resume else [*fit_arguments("DQN"), "--out", run / "new"]
    ended = Forked(*arguments, "--data.steps", 2000, unprivileged=True).end()
    require(contents(RunPaths(run).checkpoints) == before, "the checkpoints changed")
    return one_message(ended, f"Cannot write.*{run}.*Permission denied")


def env_raises(saved_step: int, at: int = 10**6, **data: Any) -> str:
    arguments = fit_arguments("SAC", env="tests.toy_envs:Faulty-v0", env_kwargs={"fault": "raise", "at": at}, **data)
    message = one_message(Forked(*arguments, "--out", run := new_folder()).end(), "the valve is stuck")
    steps = read_checkpoint(RunPaths(run).last)[SECTION]["progress"]["steps"]
    require(steps == saved_step, f"{NAMES.last.name} is from step {steps}, not {saved_step}")
    return message


class Trap:
    def __reduce__(self) -> tuple[Any, ...]:
        return os.mkdir, ("sprung",)


def truncate(path: Path) -> None:
    os.truncate(path, path.stat().st_size // 2)


def add_object(path: Path) -> None:
    torch.save(read_checkpoint(path) | {"extra": Trap()}, path)


def bad_checkpoint(spoil: Callable[[Path], None], pattern: str) -> str:
    run = copy_of_run()
    spoil(RunPaths(run).last)
    before = contents(run)
    one_message(Forked("test", "--ckpt_path", RunPaths(run).last).end(), pattern)
    message = one_message(Forked("fit", "--resume", run).end(), pattern)
    require(contents(run) == before, "the folder changed")
    require(not Path("sprung").exists(), "the checkpoint ran code")
    return message


def two_at_once(*, resume: bool) -> str:
    longer = ("--data.steps", 3000)
    Forked("fit", "--resume", unbroken := copy_of_run(), *longer).succeed()
    arguments = ["fit", "--resume"] if resume else [*fit_arguments("DQN", max_episode_steps=4), "--out"]
    if not resume:  # exploration's schedule follows the budget, so a lengthened run is another run
        Forked(*arguments, unbroken := new_folder(), *longer).succeed()
    for _ in range(3):
        run = copy_of_run() if resume else new_folder() / "new"
        winner, loser = sorted(command.end() for command in [Forked(*arguments, run, *longer) for _ in range(2)])
        require(winner.status == 0, f"neither run finished:\n{winner.output}")
        message = one_message(loser, "Another run is writing|already holds a run")
        require_same_run(run, unbroken)
    return message


MISHAPS: dict[str, Callable[[], str]] = {
    "full disk, new run": partial(full_from_the_start, resume=False),
    "full disk, resuming": partial(full_from_the_start, resume=True),
    "full disk, first save": full_inside_first_save,
    "full disk, later save": partial(full_on_the_way, "ckpt", "--checkpoint_every", 100, "--trainer.logger", "false"),
    "full disk, summary": partial(full_on_the_way, "summary", "--data.eval_every", 100, "--trainer.logger", "false"),
    "full disk, table": partial(full_on_the_way, NAMES.episodes.name, "--trainer.logger", "false"),
    "full disk, TensorBoard": partial(full_on_the_way, "(Errno|TensorBoard|tfevents)", episode_steps=500),
    "read-only folder, new run": partial(read_only, "", resume=False),
    "read-only folder, resuming": partial(read_only, "", resume=True),
    "read-only checkpoints": partial(read_only, NAMES.checkpoints.name, resume=True),
    "env raises in training": partial(env_raises, 200, at=250),
    "env raises in a subprocess": partial(env_raises, 200, at=250, subprocesses=True),
    "env raises in evaluation": partial(env_raises, 200, eval_env_kwargs={"fault": "raise", "at": 3}),
    "truncated checkpoint": partial(bad_checkpoint, truncate, f"{NAMES.last.name} is damaged"),
    "pickled object": partial(bad_checkpoint, add_object, "holds a pickled object"),
    "two new runs at once": partial(two_at_once, resume=False),
    "two resumes at once": partial(two_at_once, resume=True),
}
