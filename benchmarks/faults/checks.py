"""Each group of checks, in a scratch folder, with a line for each check."""

import argparse
import codecs
import contextlib
import gc
import itertools
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.faults.forked import require
from benchmarks.faults.kills import STOPS, kill_inside_first_save, stop_and_resume
from benchmarks.faults.mishaps import MISHAPS, Skipped
from benchmarks.faults.runs import BATCHED, GAMES, PLAIN, fit_arguments, write_dataset
from benchmarks.shared.commands import call
from lightning_rl.utils.errors import LightningRLError

STACK = 3
# The families of runs, and how many seeds are stacked.
GROUPS = {"plain": (PLAIN, 0), "batched": (BATCHED, 0), "games": (GAMES, 0), "stacked": (("PPO", "DQN", "SAC"), STACK)}


def import_everything() -> None:
    """Much is imported only when first used, so one run here spares every fork that work."""
    call(*fit_arguments("DQN", steps=100), "--out", "first")
    codecs.lookup("utf-8-sig")  # a fork that runs as another user may be unable to import it
    gc.freeze()  # or each fork's first collection copies the whole heap


def checks_of(group: str, options: argparse.Namespace) -> dict[str, Callable[[], str | Counter[str]]]:
    if group not in GROUPS:
        return {"kill -9, first save": kill_inside_first_save, **MISHAPS}
    (families, stack), chance, stops = GROUPS[group], random.Random(options.seed), itertools.cycle(STOPS)
    return {family: partial(stop_and_resume, family, stack, options.stops, chance, stops) for family in families}


def check(group: str, options: argparse.Namespace) -> dict[str, int]:
    chosen = {name: each for name, each in checks_of(group, options).items() if options.only in name}
    require(chosen, f"no check has {options.only!r} in its name")
    counts, failed = Counter[str](), []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path().chmod(0o755)  # for the commands that run as another user
        write_dataset()
        import_everything()
        for name, each in chosen.items():
            try:
                verdict, detail = "passed", each()
                counts += Counter(["Checks passed"]) + (detail if isinstance(detail, Counter) else Counter())
            except Skipped as reason:
                verdict, detail = "skipped", str(reason)
            except LightningRLError as failure:  # also a checkpoint that does not load
                verdict, detail = "FAILED", str(failure)
                failed.append(name)
            print(f"{verdict:8}{name}: {detail}", file=sys.stderr, flush=True)
    require(not failed, "; ".join(failed))
    return dict(counts)
