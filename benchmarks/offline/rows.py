"""Offline configs, scored in the env that their log came from. Other options go to `fit`.

    python -m benchmarks offline rebrac/small_log 'iql/*' --logs FOLDER

The D4RL subsets are those of TSRL's authors (https://github.com/pcheng2/TSRL), as HDF5 files in D4RL's layout.
"""

import argparse
from functools import partial
from pathlib import Path

from benchmarks.offline.logs import SUBSETS, env_of, file_of, task_of, write_noisy_cartpole
from benchmarks.shared.trained import Run, Settings, deviation, tested, train, trained
from lightning_rl import Agent
from lightning_rl.envs.d4rl_scores import normalized_score
from lightning_rl.runs.folder import RunPaths


def normalized(agent: Agent, settings: Settings) -> dict[str, float]:
    return {"D4RL": normalized_score(settings["env"], tested(agent, settings)["test/return"])}


def from_subset(subset: str, options: argparse.Namespace) -> list[str]:
    return [f"--data.dataset={file_of(subset, options)}", f"--data.env={env_of(subset)}", "--model.compile=true"]


def on_six_subsets(config: str, folder: Path, seed: int, options: argparse.Namespace) -> list[Run]:
    """A star in the config's name stands for the subset's task."""
    return [[config.replace("*", task_of(subset)), *from_subset(subset, options)] for subset in SUBSETS]


def after_rebrac(folder: Path, seed: int, options: argparse.Namespace) -> list[Run]:
    source = from_subset("hopper-medium", options)
    [offline] = train(["rebrac/small_log", *source], folder, [seed], options)
    return [["td3/fine_tune", f"--init_from={RunPaths(offline).last}", *source]]


def on_noisy_cartpole(folder: Path, seed: int, options: argparse.Namespace) -> list[Run]:
    write_noisy_cartpole(log := folder / "log.csv", seed)
    return [["cql/table", f"--data.dataset={log}", "--data.columns={observations: state_*}", "--data.env=CartPole-v1"]]


ROWS = {
    **{
        config: trained("offline", seconds, partial(on_six_subsets, config), normalized, seeds, deviation)
        for config, seconds, seeds in (
            ("rebrac/small_log", 120, 5),
            ("bc/small_log", 70, 5),
            ("bc/*", 90, 3),
            ("td3bc/*", 180, 3),
            ("iql/*", 200, 3),
            ("tsrl/*", 450, 3),
        )
    },
    "td3/fine_tune": trained("offline", 90, after_rebrac, normalized, summary=deviation),
    "cql/table": trained("offline", 40, on_noisy_cartpole),
}
