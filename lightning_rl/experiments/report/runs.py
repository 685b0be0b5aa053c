"""One run, and how it is read from its folder."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

import lightning_rl
from lightning_rl.experiments.report.logs import parse_log, read_log
from lightning_rl.experiments.report.settings import env_terms, flatten_defaults, flatten_settings, recorded_settings
from lightning_rl.runs.config import read_run_config
from lightning_rl.runs.episodes import env_numbers
from lightning_rl.runs.folder import EPISODE_COLUMNS, EVALUATION_COLUMNS, RunPaths, read_summary
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.plain_values import plain


@dataclass(frozen=True, eq=False)
class RecordedRun:
    path: Path
    algorithm: str
    env: str | None
    dataset: str | None
    settings: dict[str, str]
    seed: int | None
    status: str  # as in summary.json, or "unknown" for a monitor file
    episodes: np.ndarray  # [episode, (step, return)]
    evaluations: np.ndarray  # [evaluation, (step, mean return)]
    started: float | None = None  # monitor files have no seed, so their start time tells a copy from another run
    recorded: frozenset[str] = frozenset()
    envs: int = 1  # that played side by side
    played_by: np.ndarray | None = None  # with several envs, the number of each episode's
    terms: dict[bool, dict[str, str]] = field(default_factory=dict)  # of the env, by whether it is evaluation's


def read_run(folder: Path) -> RecordedRun:
    paths = RunPaths(folder)
    config = _read_config(paths.config)
    settings = flatten_settings(config)
    summary = read_summary(folder, strict=False)
    episodes = _read_table(paths.episodes, EPISODE_COLUMNS)
    evaluations = _read_table(paths.evaluations, EVALUATION_COLUMNS)
    envs = _count_envs(settings)

    # `module:Id` and `Id` share a plot, but two modules may define one id differently, so the module is a setting.
    module, _, env = str(settings.pop("data.env", None) or summary.get("env") or "").rpartition(":")
    if module:
        settings["data.env_module"] = module
    # A log that is mixed into online learning belongs to the method, not to the task.
    dataset = None if "data.dataset_share" in settings else settings.pop("data.dataset", None)

    status = str(summary.get("status", "running"))
    last_step = max(episodes[:, 0].max(initial=0), evaluations[:, 0].max(initial=0))
    if isinstance(summary.get("steps"), int) and last_step > summary["steps"]:
        status = "running"  # resumed since the summary was written
    seeds = (config.get("seed_everything"), summary.get("seed"))
    return RecordedRun(
        path=folder,
        algorithm=settings["model.class_path"].rpartition(".")[2],
        env=env or None,
        dataset=dataset and str(PurePosixPath(dataset)),
        settings=settings,
        seed=next((seed for seed in seeds if type(seed) is int), None),
        status=status,
        episodes=episodes[:, :2],
        evaluations=evaluations[:, :2],
        recorded=recorded_settings(config),
        envs=envs,
        terms={each: env_terms(config, evaluation=each) for each in (False, True)},
        played_by=env_numbers(episodes[:, 0], envs) if envs > 1 else None,
    )


def with_later_settings(runs: list[RecordedRun]) -> list[RecordedRun]:
    """A run that is older than a setting counts as having its default, and so pools with newer ones."""
    known: dict[str | None, set[str]] = defaultdict(set)
    for run in runs:
        known[run.settings.get("model.class_path")] |= run.recorded
    return [_with_defaults(run, known[run.settings.get("model.class_path")] - run.recorded) for run in runs]


def _with_defaults(run: RecordedRun, missing: set[str]) -> RecordedRun:
    if not (
        missing
        and run.algorithm in lightning_rl.ALGORITHMS
        and run.settings["model.class_path"].startswith("lightning_rl.")
    ):
        return run
    kind = getattr(lightning_rl, run.algorithm)  # only now, because it imports torch
    defaults = {"model": kind.earlier_settings(), "data": kind.data_kind.earlier_settings()}
    return replace(run, settings=run.settings | flatten_defaults(defaults, missing))


def _read_config(path: Path) -> dict[str, Any]:
    config = plain(read_run_config(path.parent))
    model = config.get("model")
    if not isinstance(model, dict) or not isinstance(model.get("class_path"), str):
        raise InputError(f"{path} does not name an algorithm under model.class_path.")
    return config


def _count_envs(settings: dict[str, str]) -> int:
    """Of all devices together."""
    devices = settings.get("trainer.devices", "1")
    counts = [settings.get("data.num_envs", "1"), settings.get("trainer.num_nodes", "1"), devices]
    return math.prod(int(count) for count in counts if count.isdecimal()) * (devices.count(",") + 1)


def _read_table(path: Path, columns: tuple[str, str, str]) -> np.ndarray:
    rows = parse_log(read_log(path) if path.exists() else b"", columns, path)
    if not np.isfinite(rows[:, 0]).all():
        raise InputError(f"{path} has a row without a step.")
    is_in_order = (rows[1:, 0] >= rows[:-1, 0]).all()
    return rows if is_in_order else rows[np.argsort(rows[:, 0], kind="stable")]
