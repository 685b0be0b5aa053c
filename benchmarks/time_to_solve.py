"""Wall time from the command to a solved task: our shipped config against Stable-Baselines3 with the Zoo's settings.

Start-up and any compile count, from an empty cache, on one core. Both sides stop when the mean of 10 deterministic
episodes reaches the threshold, and evaluate at the same steps from the same starts. A run that spends its budget is
unsolved, and counts as infinitely slow in the median. Pendulum's return depends so much on the start that no policy
passes on some seeds, so it uses the first seeds on which the best policy, by value iteration, averages -180 or more.

    python benchmarks/time_to_solve.py [TASK ...] --out FOLDER [--jobs 2]
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from benchmarks.solving_parts.tasks import EPISODES, TASKS, choose_seeds, evaluation_seed  # noqa: E402
from benchmarks.speed.__main__ import ONE_THREAD  # noqa: E402
from lightning_rl.runs.folder import RunPaths  # noqa: E402
from lightning_rl.utils.files import write_text  # noqa: E402

SIDES = ("ours", "sb3")


def arguments_for(side: str, name: str, seed: int) -> list[Any]:
    if side == "sb3":
        return ["benchmarks.solving_parts.baselines", name, seed, evaluation_seed(seed)]
    task = TASKS[name]
    return [
        *("lightning_rl", "fit", "--config", task.config, "--seed_everything", seed, "--out", "run"),
        *(f"--stop_reward={task.threshold}", "--best_by", "evaluation", "--trainer.accelerator", "cpu"),
        *("--data.eval_every", task.interval, "--data.eval_episodes", EPISODES),
    ]


def time_run(side: str, name: str, seed: int, core: int) -> dict[str, Any]:
    command = [sys.executable, "-m", *map(str, arguments_for(side, name, seed))]
    os.sched_setaffinity(0, {core})  # of this thread, whose children inherit it
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | ONE_THREAD | {"PYTHONPATH": str(ROOT), "TMPDIR": folder}
        environment["TORCHINDUCTOR_CACHE_DIR"] = str(Path(folder, "cache"))
        Path(folder, "run").mkdir()
        started = time.perf_counter()
        ended = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        seconds = time.perf_counter() - started
        if ended.returncode:
            raise RuntimeError(f"{side} failed on {name}, seed {seed}:\n{ended.stderr}")
        summary = json.loads(RunPaths(Path(folder, "run")).summary.read_text())
    return {"solved": summary["status"] == "solved", "seconds": seconds, "steps": summary["steps"]}


def result_of(side: str, name: str, seed: int, out: Path, cores: SimpleQueue[int]) -> dict[str, Any]:
    path = out / f"{name}_{side}_{seed}.json"
    if not path.is_file():
        core = cores.get()
        try:
            write_text(path, json.dumps(time_run(side, name, seed, core)))
        finally:
            cores.put(core)
        print(path.stem, path.read_text(), file=sys.stderr)
    return json.loads(path.read_text())


def median(results: list[dict[str, Any]], key: str) -> float:
    return statistics.median(result[key] if result["solved"] else math.inf for result in results)


def describe(results: list[dict[str, Any]]) -> str:
    solved = f"{sum(result['solved'] for result in results)} of {len(results)} solved"
    seconds = median(results, "seconds")
    return solved if math.isinf(seconds) else f"{seconds:.1f} s, {median(results, 'steps'):,.0f} steps, {solved}"


def main() -> None:
    available = sorted(os.sched_getaffinity(0), reverse=True)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", default=list(TASKS), help=f"Any of: {', '.join(TASKS)}.")
    parser.add_argument("--out", type=Path, required=True, help="Keeps each result; those already there are reused.")
    parser.add_argument("--seeds", type=int, default=5, help="How many seeds.")
    parser.add_argument("--jobs", type=int, choices=range(1, len(available) + 1), default=1, help="Runs at once.")
    options = parser.parse_args()
    if unknown := set(options.tasks) - set(TASKS):
        parser.error(f"there is no task {', '.join(unknown)}")
    cores: SimpleQueue[int] = SimpleQueue()
    for core in available[: options.jobs]:
        cores.put(core)
    seeds = {name: choose_seeds(name, options.seeds) for name in options.tasks}
    runs = [(side, name, seed) for name in seeds for seed in seeds[name] for side in SIDES]
    with ThreadPoolExecutor(options.jobs) as pool:
        results = dict(zip(runs, pool.map(lambda run: result_of(*run, options.out, cores), runs), strict=True))
    print("| Task | Return | Seeds | lightning_rl | Stable-Baselines3 | Times as fast |\n|---|---|---|---|---|---|")
    for name, chosen in seeds.items():
        ours, theirs = ([results[side, name, seed] for seed in chosen] for side in SIDES)
        ratio = median(theirs, "seconds") / median(ours, "seconds")
        print(
            f"| {TASKS[name].env} | {TASKS[name].threshold} | {', '.join(map(str, chosen))} | {describe(ours)} "
            f"| {describe(theirs)} | {f'{ratio:.2f}' if 0 < ratio < math.inf else 'none'} |"
        )


if __name__ == "__main__":
    main()
