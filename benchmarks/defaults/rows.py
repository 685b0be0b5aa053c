"""Each library trains with no settings, and its last policy plays the same 50 episodes.

PPO, SAC and TD3 learn each task with continuous actions, and PPO and DQN each with discrete ones. Random play scores 0,
and a simple rule 1. Tune defaults on the tuning half alone, where each --NAME=VALUE is a setting to try:

    python -m benchmarks defaults tuning --gamma=0.95
"""

import argparse
import json
import logging
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.defaults import held_out, tuning
from benchmarks.defaults.libraries import LIBRARIES
from benchmarks.defaults.task import Task
from benchmarks.shared.rows import Figures, Row
from lightning_rl.experiments.report.statistics import CONFIDENCE, RESAMPLES
from lightning_rl.utils.config_files import parse_yaml
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.files import write_text

STEPS = {"PPO": 20_480, "SAC": 3000, "TD3": 3000, "DQN": 20_000}  # whole rounds of both libraries


def resampled_means(scores: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Interquartile means of [stratum, seed] scores, with each stratum's seeds drawn anew (Agarwal et al., 2021).

    One seed fewer is drawn than there are (Rao and Wu, 1988), or few seeds would give too narrow an interval.
    """
    strata, seeds = scores.shape
    drawn = scores[np.arange(strata)[:, None], random.integers(seeds, size=(RESAMPLES, strata, seeds - 1))]
    return stats.trim_mean(drawn.reshape(RESAMPLES, -1), 0.25, axis=-1)


def estimate(scores: np.ndarray) -> list[float]:
    """The interquartile mean, and the ends of its interval if there are several seeds."""
    found = [stats.trim_mean(scores.ravel(), 0.25)]
    if scores.shape[1] > 1:
        draws = resampled_means(scores, np.random.default_rng(0))
        found += list(np.quantile(draws, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]))
    return [round(float(value), 2) for value in found]


def summarised(scores: dict[str, list[float]]) -> Figures:
    """From the seeds' scores under "TASK ALGORITHM"."""
    groups = {algorithm: [each for name, each in scores.items() if name.endswith(algorithm)] for algorithm in STEPS}
    means = {algorithm: estimate(np.array(group))[:1] for algorithm, group in groups.items() if group}
    return {"means": means | {"All": estimate(np.array(list(scores.values())))}, "scores": scores}


def measure(library: str, tasks: dict[str, Task], folder: Path, options: argparse.Namespace) -> Figures:
    if not all("=" in word for word in options.fit):
        raise InputError("Write each setting as --NAME=VALUE.")
    settings = {name: parse_yaml(text) for name, text in (word.lstrip("-").split("=", 1) for word in options.fit)}
    path = folder / "scores.json"
    done, scores = json.loads(path.read_text()) if path.exists() else {}, dict[str, list[float]]()
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    for name, task in tasks.items():
        for algorithm in ("PPO", "SAC", "TD3") if task.is_continuous else ("PPO", "DQN"):
            for seed in options.seeds:
                if (run := f"{name} {algorithm} {seed} {settings}") not in done:
                    policy = LIBRARIES[library](algorithm, task, STEPS[algorithm], seed, settings)
                    done[run] = round(task.score(task.play(policy)), 4)
                    write_text(path, json.dumps(done), keep=False)
                scores.setdefault(f"{name} {algorithm}", []).append(done[run])
    return summarised(scores)


ROWS = {
    "held_out": Row("defaults", 240, partial(measure, "ours", held_out.TASKS), seeds=3),
    "held_out_sb3": Row("defaults", 480, partial(measure, "sb3", held_out.TASKS), seeds=3),
    "tuning": Row(None, 240, partial(measure, "ours", tuning.TASKS), seeds=3),
    "tuning_sb3": Row(None, 480, partial(measure, "sb3", tuning.TASKS), seeds=3),
}
