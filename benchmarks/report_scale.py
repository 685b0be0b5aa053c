"""Time `report` on synthetic runs, many or long. Exits non-zero if a case misses its target.

python benchmarks/report_scale.py [--cases many long long_seeds] [--episode_length 100]
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from lightning_rl.runs.folder import EPISODE_COLUMNS, EVALUATION_COLUMNS, RunPaths  # noqa: E402

ALGORITHMS = ["PPO", "TRPO", "NPG", "TD3", "SAC"]
ENVS = ["Hopper-v5", "Walker2d-v5"]
# A new process, so that the imports are timed too.
COMMAND = "import sys; from lightning_rl.cli.report import main; main(sys.argv[1:])"


class Case(NamedTuple):
    envs: int
    algorithms: int
    seeds: int
    steps: int
    episode_length: int  # the mean
    target_seconds: int


CASES = {
    "many": Case(envs=2, algorithms=5, seeds=10, steps=1_000_000, episode_length=100, target_seconds=30),
    "long": Case(envs=1, algorithms=1, seeds=1, steps=100_000_000, episode_length=20, target_seconds=10),
    "long_seeds": Case(envs=1, algorithms=1, seeds=3, steps=100_000_000, episode_length=50, target_seconds=10),
}


def write_run(paths: RunPaths, algorithm: str, env: str, seed: int, case: Case, rng: np.random.Generator) -> None:
    """Write a noisy, rising curve, with returns in all their digits, as training writes them."""
    lengths = rng.integers(1, 2 * case.episode_length, size=case.steps // case.episode_length)
    steps = lengths.cumsum()
    returns = rng.normal(3000, 400) * np.tanh(3 * steps / case.steps) + rng.normal(0, 300, len(steps))
    paths.root.mkdir(parents=True)
    tables = [(paths.episodes, EPISODE_COLUMNS, 1), (paths.evaluations, EVALUATION_COLUMNS, len(steps) // 100 or 1)]
    for path, columns, every in tables:
        rows = zip(*(column[::every].tolist() for column in (steps, returns, lengths)), strict=True)
        with path.open("w") as table:
            table.write(",".join(columns) + "\n")
            table.writelines(f"{step},{value!r},{length}\n" for step, value, length in rows)
    config = {
        "seed_everything": seed,
        "model": {"class_path": f"lightning_rl.{algorithm}", "init_args": {"hidden": [64, 64]}},
        "data": {"class_path": "lightning_rl.EnvData", "init_args": {"env": env, "steps": case.steps}},
    }
    paths.config.write_text(yaml.safe_dump(config))
    paths.summary.write_text(json.dumps({"status": "finished", "steps": int(steps[-1])}))


def write_runs(folder: Path, case: Case) -> None:
    rng = np.random.default_rng(0)
    for env, algorithm, seed in product(ENVS[: case.envs], ALGORITHMS[: case.algorithms], range(case.seeds)):
        write_run(RunPaths(folder / env / algorithm / f"seed_{seed}"), algorithm, env, seed, case, rng)


def measure(name: str, case: Case) -> bool:
    """Print the case's figures, and return whether it met its target."""
    count = case.envs * case.algorithms * case.seeds
    with tempfile.TemporaryDirectory() as scratch:
        runs, out = Path(scratch, "runs"), Path(scratch, "report")
        with multiprocessing.Pool(1) as pool:  # a child's peak memory starts from this process's
            pool.apply(write_runs, (runs, case))
        start = time.perf_counter()
        command = [sys.executable, "-c", COMMAND, str(runs), "--out", str(out)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=ROOT) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        reported = 0 if status else len((out / "runs.csv").read_text().splitlines()) - 1
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    print(
        f"{name}: {reported} of {count} runs, {case.steps // case.episode_length:,} episodes each: {seconds:.1f} s, "
        f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU, {megabytes:,.0f} MB at the peak "
        f"(target: under {case.target_seconds} s)"
    )
    return reported == count and seconds < case.target_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--episode_length", type=int, help="mean steps in an episode, instead of each case's own")
    options = parser.parse_args()
    changes = {"episode_length": options.episode_length} if options.episode_length else {}
    met = [measure(name, CASES[name]._replace(**changes)) for name in options.cases]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
