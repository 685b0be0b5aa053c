"""What is kept of a run: a few numbers, of which the first is compared, and a thinned curve."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from lightning import Trainer

from lightning_rl import EnvData, load
from lightning_rl.callbacks.diagnostics.four_rooms_maps import measure_maps
from lightning_rl.envs.d4rl_scores import normalized_score
from lightning_rl.envs.four_rooms import CELLS, DOORWAYS
from lightning_rl.runs.checkpoint import read_checkpoint
from lightning_rl.runs.config import read_run_config, settings_in
from lightning_rl.runs.folder import RunPaths, read_summary
from lightning_rl.utils.errors import InputError

POINTS = 20  # of a curve of episodes
TRACED_STEPS = 200
MOVE, RECOVERED, EPISODES = 1000, 1200, 2000  # in Four Rooms


class Reading(NamedTuple):
    numbers: dict[str, Any]
    x: np.ndarray
    y: np.ndarray


def evaluations(run: Path) -> Reading:
    table = pd.read_csv(RunPaths(run).evaluations)
    x, y = table["step"].to_numpy(), table["mean"].to_numpy()
    if not len(y):
        raise InputError(f"{run} has no evaluation.")
    return Reading({"Last checkpoint": y[-1]}, x, y)


def normalised(run: Path) -> Reading:
    _, x, returns = evaluations(run)
    y = np.array([normalized_score(read_summary(run)["env"], each) for each in returns])
    return Reading({"Last checkpoint": y[-1]}, x, y)


def checkpoints(run: Path) -> Reading:
    """On 20 episodes that the run never saw, since its own evaluations chose the best checkpoint."""
    trainer = Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    paths, data = RunPaths(run), EnvData(read_summary(run)["env"], eval_episodes=20)
    files = {"Last checkpoint": paths.last, "Best checkpoint": paths.best}
    scores = {name: trainer.test(load(file), data, verbose=False)[0]["test/return"] for name, file in files.items()}
    return evaluations(run)._replace(numbers=scores)


def one_task(run: Path) -> Reading:
    returns = _episodes(run, "return")
    return Reading({"Last fifth of training": _last_fifth(returns), **_option_use(run)}, *_binned(returns))


def two_tasks(run: Path) -> Reading:
    returns, settings = _episodes(run, "return"), settings_in(read_run_config(run), "data")
    switch = settings["env_kwargs"]["switch_after"]
    switch += -switch % settings["num_envs"]  # the envs start their episodes together
    if not 0 < switch < len(returns):
        raise InputError(f"{run} played {len(returns):,} episodes, but the task switches after {switch:,}.")
    numbers = {"Second task": returns[switch:].mean(), "First task, last fifth": _last_fifth(returns[:switch])}
    return Reading(numbers | evaluations(run).numbers | _option_use(run), *_binned(returns))


def moved_goal(run: Path) -> Reading:
    lengths = _episodes(run, "length")[:EPISODES]
    if len(lengths) < RECOVERED:
        raise InputError(f"{run} finished {len(lengths):,} of {RECOVERED:,} episodes. Give a larger --data.steps.")
    numbers = {"Steps to the new goal": lengths[MOVE:RECOVERED].mean()}
    if _has_options(run):
        termination = measure_maps(load(RunPaths(run).last)).termination
        near = np.abs(CELLS[:, None] - CELLS[list(DOORWAYS.values())]).sum(axis=-1).min(axis=-1) <= 1
        numbers["Extra β at doorways, %"] = 100 * (termination[:, near].mean() - termination[:, ~near].mean())
    hundreds = len(lengths) // 100
    return Reading(numbers, *_binned(lengths[: 100 * hundreds], hundreds))


def _episodes(run: Path, column: str) -> np.ndarray:
    return pd.read_csv(RunPaths(run).episodes)[column].to_numpy()


def _last_fifth(values: np.ndarray) -> float:
    return float(values[-max(1, len(values) // 5) :].mean())


def _binned(values: np.ndarray, points: int = POINTS) -> tuple[np.ndarray, np.ndarray]:
    bins = np.array_split(np.arange(len(values)), min(points, len(values)))
    return np.array([each.mean() + 0.5 for each in bins]), np.array([values[each].mean() for each in bins])


def _has_options(run: Path) -> bool:
    return settings_in(read_run_config(run), "model").get("options", 1) > 1


def _option_use(run: Path) -> dict[str, Any]:
    """How often options switched at the end of training, and the last policy's option at each step, as letters."""
    if not _has_options(run):
        return {}
    usage = read_checkpoint(RunPaths(run).last)["callbacks"]["OptionUsage"]["history"][-1]
    policy, played = load(RunPaths(run).last).policy(seed=0), ""
    with EnvData(**settings_in(read_run_config(run), "data")).recipe.make() as env:
        obs, _ = env.reset(seed=0)
        for _ in range(TRACED_STEPS):
            obs, _, terminated, truncated, _ = env.step(policy(obs))
            played += chr(ord("a") + int(policy.memory[0, 0]) - 1)
            if terminated or truncated:
                break
    return {"Switches in 100 steps": 100 * usage["switch_rate"], "options": played}
