"""Calling `lightning-rl`, with its output kept off stdout, where the benchmarks print their tables."""

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path

from lightning_rl.cli.main import main
from lightning_rl.runs.folder import read_summary
from lightning_rl.utils.errors import RunError


def call(*words: object) -> None:
    with contextlib.redirect_stdout(sys.stderr):
        main(list(map(str, words)))


def trials(arguments: Sequence[object], out: Path, seeds: Sequence[int], jobs: int = 1) -> list[Path]:
    """The finished runs of one config. `arguments` go to `fit`."""
    runs = [out / f"seed_{seed}" for seed in seeds]
    try:
        call("trials", *arguments, "--seeds", *seeds, f"--jobs={jobs}", f"--out={out}")
    except SystemExit as stop:
        if stop.code not in (1, 2):
            raise
        # Runs that all broke their cost limits also give the status 1, and they are a result.
        if stop.code == 2 or any(read_summary(run).get("status") != "finished" for run in runs):
            raise RunError("`trials` gave the error above.") from stop
    return runs
