"""What a long run meets: `kill -9`, a full disk, a read-only folder, a failing env, bad checkpoints, a second run.

Every killed run must resume to the unbroken run's weights and tables. Every other fault must give one message, no
traceback and a non-zero exit, and keep the last good checkpoint. Exits with 1 if any does not. It needs `fork`, and for
the full disk the right to mount a tmpfs.

    python benchmarks/faults.py [--only TEXT] [--kills 5] [--seed 0]
"""

import argparse
import codecs
import contextlib
import gc
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.fault_parts.forked import Failure
from benchmarks.fault_parts.kills import kill_and_resume, kill_inside_first_save
from benchmarks.fault_parts.mishaps import MISHAPS, Skipped
from benchmarks.fault_parts.runs import FAMILIES, fit_arguments, write_dataset
from lightning_rl.utils.errors import InputError
from tests.helpers import run_cli


def import_everything() -> None:
    """Much is imported only when first used, so one run here spares every fork that work."""
    outcome = run_cli(*fit_arguments("DQN", steps=100), "--out", "first")
    if outcome.status:
        sys.exit(outcome.err)
    codecs.lookup("utf-8-sig")  # a fork that runs as another user may be unable to import it
    gc.freeze()  # or each fork's first collection copies the whole heap


def verdict_of(name: str, check: Callable[[], str]) -> str:
    try:
        verdict, detail = "passed", check()
    except Skipped as reason:
        verdict, detail = "skipped", str(reason)
    except (Failure, InputError) as failure:  # the second is a checkpoint that does not load
        verdict, detail = "FAILED", str(failure)
    print(f"{verdict:8}{name}: {detail}", flush=True)
    return verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="Run the checks whose names hold this text.")
    parser.add_argument("--kills", type=int, default=5, help=f"For each of the {len(FAMILIES)} kinds of run.")
    parser.add_argument("--seed", type=int, default=0, help="For the delays before the kills.")
    options = parser.parse_args()
    chance, hits = random.Random(options.seed), Counter[str]()
    checks = {f"kill -9, {name}": partial(kill_and_resume, name, options.kills, chance, hits) for name in FAMILIES}
    chosen = {
        name: check
        for name, check in (checks | {"kill -9, first save": kill_inside_first_save} | MISHAPS).items()
        if options.only in name
    }
    if not chosen:
        parser.error(f"no check has {options.only!r} in its name")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path().chmod(0o755)  # for the commands that run as another user
        write_dataset()
        import_everything()
        verdicts = Counter(verdict_of(name, check) for name, check in chosen.items())
    for title, counts in (("kills at random moments", hits), ("checks", verdicts)):
        print(f"{counts.total()} {title}", *(f"{count} {name}" for name, count in counts.items()), sep=", ")
    sys.exit(1 if verdicts["FAILED"] else 0)


if __name__ == "__main__":
    main()
