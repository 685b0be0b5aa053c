"""Our defaults against Stable-Baselines3's, on small tasks that no config was tuned on.

PPO, SAC and TD3 learn each task with continuous actions, and PPO and DQN each with discrete ones. Both libraries get
the same budget and no settings, and their last policies play the same 50 episodes. Random play scores 0, and a simple
rule 1. Tune defaults on the tuning half alone, and report the held-out half.

    python benchmarks/defaults.py --half tuning --libraries ours --set gamma=0.95 --out FILE.csv
"""

import argparse
import csv
import json
import logging
import sys
import time
from collections import defaultdict
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import stats

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.defaults_parts import held_out, tuning
from benchmarks.defaults_parts.libraries import LIBRARIES
from lightning_rl.experiments.report.statistics import CONFIDENCE, RESAMPLES, interquartile_mean
from lightning_rl.utils.errors import InputError

HALVES = {"tuning": tuning.TASKS, "held_out": held_out.TASKS}
TASKS = tuning.TASKS | held_out.TASKS
STEPS = {"PPO": 20_480, "SAC": 3000, "TD3": 3000, "DQN": 20_000}  # whole rounds of both libraries
BASELINE = "sb3", ""


class Run(NamedTuple):
    library: str
    settings: str
    task: str
    algorithm: str
    seed: int


def algorithms_for(task: str) -> tuple[str, ...]:
    return ("PPO", "SAC", "TD3") if TASKS[task].is_continuous else ("PPO", "DQN")


def parsed(settings: str) -> dict[str, Any]:
    def value_of(text: str) -> Any:
        try:
            return json.loads(text)
        except ValueError:
            return text

    return {name: value_of(text) for name, _, text in (each.partition("=") for each in settings.split())}


def read_scores(path: Path) -> dict[Run, float]:
    rows = csv.DictReader(path.read_text().splitlines() if path.exists() else [])
    return {Run(*(row[name] for name in Run._fields[:-1]), int(row["seed"])): float(row["score"]) for row in rows}


def train(run: Run, path: Path) -> None:
    task, steps, started = TASKS[run.task], STEPS[run.algorithm], time.process_time()
    policy = LIBRARIES[run.library](run.algorithm, task, steps, run.seed, parsed(run.settings))
    seconds, mean = time.process_time() - started, task.play(policy)
    found = {"steps": steps, "return": f"{mean:.6g}", "score": f"{task.score(mean):.4f}", "seconds": f"{seconds:.1f}"}
    with path.open("a", newline="") as file:
        header = [] if file.tell() else [[*Run._fields, *found]]
        csv.writer(file, lineterminator="\n").writerows([*header, [*run, *found.values()]])
    print(*run, *found.values(), file=sys.stderr)


def resampled_means(scores: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Interquartile means of [stratum, seed] scores, with each stratum's seeds drawn anew (Agarwal et al., 2021).

    One seed fewer is drawn than there are (Rao and Wu, 1988), or few seeds would give too narrow an interval.
    """
    strata, seeds = scores.shape
    drawn = scores[np.arange(strata)[:, None], random.integers(seeds, size=(RESAMPLES, strata, seeds - 1))]
    return stats.trim_mean(drawn.reshape(RESAMPLES, -1), 0.25, axis=-1)


def estimate(scores: np.ndarray, less: np.ndarray | None = None) -> str:
    """The interquartile mean, or the difference of two, and its interval if there are several seeds."""
    signed, random = [(1, scores)] + ([] if less is None else [(-1, less)]), np.random.default_rng(0)
    value = sum(sign * interquartile_mean(each.ravel()).value for sign, each in signed)
    if scores.shape[1] == 1:
        return f"{value:.2f}"
    draws = sum(sign * resampled_means(each, random) for sign, each in signed)
    low, high = np.quantile(draws, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return f"{value:.2f} ({low:.2f} to {high:.2f})"


def report(scores: dict[Run, float], strata: list[tuple[str, str]], seeds: list[int]) -> str:
    """A column for each library and choice of settings that has all these runs."""
    tables = {}
    for entrant in dict.fromkeys(run[:2] for run in scores):
        table = np.array([[scores.get(Run(*entrant, *stratum, seed), np.nan) for seed in seeds] for stratum in strata])
        if not np.isnan(table).any():
            tables[entrant] = table
    groups = defaultdict(list)
    lines = [["Mean score", *(" ".join(entrant).strip() for entrant in tables)], ["---"] * (1 + len(tables))]
    for row, (task, algorithm) in enumerate(strata):
        lines.append([f"{task}, {algorithm}", *(f"{table[row].mean():.2f}" for table in tables.values())])
        groups[algorithm].append(row)
    for name, rows in (*groups.items(), ("all", slice(None))):
        lines.append([f"Interquartile mean, {name}", *(estimate(table[rows]) for table in tables.values())])
    if BASELINE in tables:
        leads = ("" if entrant == BASELINE else estimate(table, tables[BASELINE]) for entrant, table in tables.items())
        lines.append(["Ahead of sb3 by", *leads])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="A CSV file. Runs that it holds are not repeated.")
    parser.add_argument("--half", choices=HALVES, default="tuning")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, help="By default, all of that half.")
    parser.add_argument("--libraries", nargs="*", choices=LIBRARIES, default=list(LIBRARIES), help="None only reports.")
    parser.add_argument("--algorithms", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="A setting of ours, as JSON.")
    options = parser.parse_args()
    tasks, seeds = list(dict.fromkeys(options.tasks or HALVES[options.half])), sorted(set(options.seeds))
    if strangers := [task for task in tasks if task not in HALVES[options.half]]:
        parser.error(f"the {options.half} half has no task {strangers[0]}")
    strata = [(task, name) for task in tasks for name in algorithms_for(task) if name in options.algorithms]
    if not strata:
        parser.error("none of these algorithms can act in these tasks")
    settings = " ".join(sorted(each.replace(" ", "") for each in options.set))
    torch.set_num_threads(1)
    logging.disable(logging.INFO)
    options.out.parent.mkdir(parents=True, exist_ok=True)
    for seed, stratum, library in product(seeds, strata, options.libraries):
        if (run := Run(library, settings if library == "ours" else "", *stratum, seed)) not in read_scores(options.out):
            try:
                train(run, options.out)
            except InputError as error:
                parser.error(str(error))
    print(report(read_scores(options.out), strata, seeds))


if __name__ == "__main__":
    main()
