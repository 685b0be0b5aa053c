"""A stopped command must go on to the unbroken one's weights and tables. A mishap must give one message, no traceback
and a non-zero exit, and keep the last good checkpoint. It needs `fork`, and for a full disk the right to mount a tmpfs.

    python -m benchmarks faults plain batched games stacked mishaps [--only TEXT] [--stops 5] [--seed 0]
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.shared.rows import Figures, Row


def _check(group: str, options: argparse.Namespace) -> Figures:
    from benchmarks.faults.checks import check

    return check(group, options)


def measure(group: str, folder: Path, options: argparse.Namespace) -> Figures:
    """In a new process, since its forks must not inherit the threads and servers that other rows have started."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--only", default="", help="run the checks whose names hold this text")
    parser.add_argument("--stops", type=int, default=5, help="for each kind of run")
    parser.add_argument("--seed", type=int, default=0, help="for the delays before them")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_check, group, parser.parse_args(options.fit)).result()


SECONDS = {"plain": 180, "batched": 110, "games": 55, "stacked": 330, "mishaps": 55}
ROWS = {group: Row("faults", seconds, partial(measure, group)) for group, seconds in SECONDS.items()}
