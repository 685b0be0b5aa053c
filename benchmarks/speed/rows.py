"""The cases that have a peer, as rows of docs/results.md: python -m benchmarks results measure 'speed:*'"""

import argparse
import os
import statistics
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.shared.rows import Figures, Row
from benchmarks.speed.__main__ import make_parser, measure
from benchmarks.speed.cases import CASES
from lightning_rl.utils.errors import RunError

SECONDS_EACH, SECONDS_TO_COMPILE = 15, 30
STARTS = ("ppo-cartpole", "sac-pendulum")


def results_of(case: str, given: argparse.Namespace, **changes: Any) -> dict[str, Any]:
    """On one core, which other rows then get back. A peer that fails must not drop out of the page unnoticed."""
    options = make_parser().parse_args([])
    vars(options).update({"device": given.device, "python": given.python, "skip": given.skip} | changes)
    options.cpu_time = options.device == "cpu"  # so that other programs on the machine do not count
    cores = os.sched_getaffinity(0) if options.device == "cpu" and hasattr(os, "sched_getaffinity") else None
    try:
        if cores:
            os.sched_setaffinity(0, {max(cores)})
        results = measure(case, options)
    finally:
        if cores:
            os.sched_setaffinity(0, cores)
    if missing := {*options.ours, *CASES[case].targets} - {*results, *options.skip}:
        raise RunError(f"{', '.join(missing)} did not run. Name a peer's interpreter with --python, or --skip it.")
    return results


def rates(case: str, folder: Path, options: argparse.Namespace) -> Figures:
    results = results_of(case, options)

    def ratios(ours: str) -> dict[str, float]:
        turns = {peer: zip(results[ours]["rates"], results[peer]["rates"], strict=True) for peer in peers}
        return {peer: round(statistics.median(a / b for a, b in pairs), 3) for peer, pairs in turns.items()}

    peers = [peer for peer in CASES[case].targets if peer in results]
    floors = (round(1e6 / (each["env"] + each["products"])) for each in results.values() if "products" in each)
    return {
        "device": options.device,
        "rate": round(statistics.median(results["compiled"]["rates"]), 1),
        "floor": next(floors, None),
        "ratios": ratios("compiled"),
        "eager_ratios": ratios("eager"),
    }


def starting(folder: Path, options: argparse.Namespace) -> Figures:
    """Compiling is from an empty cache, and includes the first cycles."""
    found = [results_of(case, options, ours=["compiled"], skip=["sbx"], cold=True, turns=0) for case in STARTS]
    return {
        "seconds": {name: round(statistics.median(each[name]["start_up"] for each in found), 1) for name in found[0]},
        "compiling": sorted(round(each["compiled"]["warming"]) for each in found),
    }


ROWS = {
    name: Row(
        "speed", SECONDS_TO_COMPILE + SECONDS_EACH * (2 + len(case.targets)), partial(rates, name), takes_gpu=True
    )
    for name, case in CASES.items()
    if case.targets
} | {"starting": Row("starting", 100, starting)}
