"""The share of a run's CPU time that goes to checking the fast paths against plain torch.

    python -m benchmarks.self_check [OPTIONS OF fit]

The run's time leaves out the imports. The first recording counts as a check, though the fast path needs it anyway.
"""

import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from lightning_rl.acting.step import Acting
from lightning_rl.cli.fit import main as fit
from lightning_rl.compiler import graphs

USUAL = ["--config", "sac/pendulum", "--data.steps", "26000"]  # about the shortest run that compiles by itself
CHECKS = {
    "first use": [(graphs, "trace"), (graphs, "require_same_results"), (Acting, "_make")],
    "later recordings of the update": [(graphs, "record"), (graphs, "require_same_trace")],
    "the update's assumptions": [(graphs.Graphs, "drop_outdated")],
    "acting's assumptions and recordings": [(Acting, "_still_holds")],
}


def timed(function: Callable[..., Any], name: str, seconds: dict[str, float]) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        start = time.process_time()
        try:
            return function(*arguments, **options)
        finally:
            seconds[name] += time.process_time() - start

    return call


def main() -> None:
    seconds: Any = Counter()
    for name, places in (CHECKS | {"compiling": [(graphs, "native_code")]}).items():
        for owner, attribute in places:
            setattr(owner, attribute, timed(getattr(owner, attribute), name, seconds))
    with tempfile.TemporaryDirectory() as folder:
        timed(fit, "run", seconds)([*(sys.argv[1:] or USUAL), "--out", folder])
    checks, run, compiling = sum(seconds[name] for name in CHECKS), seconds["run"], seconds["compiling"]
    for name in CHECKS:
        print(f"{name}: {seconds[name]:.2f} s")
    print(f"{checks / run:.1%} of {run:.1f} s; {checks / (run - compiling):.1%} without {compiling:.1f} s to compile")


if __name__ == "__main__":
    main()
