"""Steps a second against other libraries, on one thread, with the same networks, batches and updates per step.

Each library runs in a process of its own, pinned to one core. They take turns, so a noisy moment hits them alike.

    python -m benchmarks speed [CASE ...] [--python rejax=/path/to/python] [--device cuda]

This only prints. `python -m benchmarks results measure speed:CASE` puts a case into docs/results.md.

Rejax needs a venv of its own: pip install rejax "gymnax<1"
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.speed.cases import CASES

ROOT = Path(__file__).resolve().parents[2]
EARLIER = "earlier"
ONE_THREAD = {
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
}


class Contestant:
    def __init__(self, name: str, case: str, python: str, options: argparse.Namespace, folder: Path) -> None:
        self.name, self.log = name, folder / f"{name}.log"
        places = [str(ROOT), os.environ.get("PYTHONPATH", "")]
        if name == EARLIER:  # its library, with these benchmarks
            (folder / name).mkdir()
            (folder / name / "lightning_rl").symlink_to(options.earlier.resolve() / "lightning_rl")
            places.insert(0, str(folder / name))
        environment = os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(places)}
        if options.cold:
            environment["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "cache")
        clock = "process_time" if options.cpu_time else "perf_counter"
        command = [python, "-m", "benchmarks.speed.contestant", name, case, options.device, clock]
        started = time.perf_counter()
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.ask(None)
        self.result: dict[str, Any] = {"start_up": time.perf_counter() - started, "rates": []}
        self.ask(None)
        self.result["warming"] = time.perf_counter() - started - self.result["start_up"]

    def ask(self, request: str | None) -> dict[str, float]:
        assert self.process.stdin and self.process.stdout
        if request:
            print(request, file=self.process.stdin, flush=True)
        reply = self.process.stdout.readline()
        if not reply:
            raise RuntimeError(f"{self.name} stopped: {self.log.read_text().strip().splitlines()[-1]}")
        return json.loads(reply)


def measure(case: str, options: argparse.Namespace) -> dict[str, Any]:
    pythons = dict(each.split("=", 1) for each in options.python)
    contestants = []
    with tempfile.TemporaryDirectory() as folder:
        for name in [*options.ours, *CASES[case].targets, *[EARLIER] * bool(options.earlier)]:
            try:
                if name not in options.skip:
                    contestants.append(Contestant(name, case, pythons.get(name, sys.executable), options, Path(folder)))
            except RuntimeError as error:
                print(f"{case}: left out, as {error}", file=sys.stderr)
        for _ in range(options.turns):
            for contestant in contestants:
                contestant.result["rates"].append(contestant.ask("turn")["rate"])
        for contestant in contestants:
            contestant.result |= contestant.ask("stop")
            contestant.process.wait()
            for line in (each for each in contestant.log.read_text().splitlines() if "runs eagerly, because" in each):
                print(f"{case}: {contestant.name}: {line}", file=sys.stderr)
    return {contestant.name: contestant.result for contestant in contestants}


def microseconds(value: float) -> str:
    """Two digits at least, as a step of a batched env takes a small fraction of one."""
    return f"{value:.0f} us" if value >= 9.95 else f"{value:.2g} us"


def describe(case: str, results: dict[str, Any], ours: list[str]) -> str:
    lines = [case]
    for name, result in results.items():
        line = f"  {name:16}{statistics.median(result['rates']):10,.0f} steps/s"
        line += f"   start-up {result['start_up']:4.1f} s   first cycles {result['warming']:5.1f} s"
        for peer, target in (CASES[case].targets | {EARLIER: None}).items() if name in ours else ():
            if peer in results:
                ratio = statistics.median(
                    mine / theirs for mine, theirs in zip(result["rates"], results[peer]["rates"], strict=True)
                )
                line += f"   {ratio:.2f} x {peer}" + (f" (target {target})" if target and name == "compiled" else "")
        lines.append(line)
    if floor := next((result for result in results.values() if "products" in result), None):
        rate = 1e6 / (floor["env"] + floor["products"])
        parts = f"env {microseconds(floor['env'])} + matrix products {microseconds(floor['products'])}"
        lines.append(f"  {'floor':16}{rate:10,.0f} steps/s   {parts}")
    return "\n".join(lines)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"Any of: {', '.join(CASES)}.")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--turns", type=int, default=5, help="Turns for each library; the median ratio is reported.")
    parser.add_argument("--ours", nargs="+", choices=["compiled", "eager", "mixed"], default=["compiled", "eager"])
    parser.add_argument("--skip", nargs="+", default=[], help="Peers to leave out.")
    parser.add_argument(
        "--python", nargs="+", default=[], metavar="PEER=PATH", help="The interpreter of a peer with a venv of its own."
    )
    parser.add_argument("--earlier", type=Path, metavar="CHECKOUT", help="Also time this checkout, compiled.")
    parser.add_argument("--cpu-time", action="store_true", help="Count each process's CPU time, on a busy machine.")
    parser.add_argument("--cold", action="store_true", help="Compile from an empty cache.")
    return parser


def main(arguments: list[str]) -> None:
    parser = make_parser()
    options = parser.parse_args(arguments)
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {', '.join(unknown)}")
    if options.device == "cpu" and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for case in options.cases:
        print(describe(case, measure(case, options), options.ours), flush=True)
