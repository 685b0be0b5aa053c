"""Finding the runs under some paths, and reading each: from its folder, or from Stable-Baselines3's monitor files."""

import json
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

import lightning_rl
from lightning_rl.experiments.report.logs import parse_log, read_log, read_scalars
from lightning_rl.experiments.report.settings import env_terms, flatten_defaults, flatten_settings, recorded_settings
from lightning_rl.runs.config import read_run_config
from lightning_rl.runs.episodes import env_numbers
from lightning_rl.runs.folder import EPISODE_COLUMNS, EVALUATION_COLUMNS, RunPaths, read_summary
from lightning_rl.utils.errors import InputError, suggest
from lightning_rl.utils.plain_values import plain

MONITOR_SUFFIX = "monitor.csv"
MONITOR_ALGORITHM = "SB3"
_ONE_OF_SEVERAL_ENVS = re.compile(r"\d+\.monitor\.csv")
_TRIAL_NUMBER = re.compile(r"(?<![\d.])(?<!\de-)[-_ ]?\d+$")  # the 3 of seed_3, but not of lr_0.3 or lr_1e-3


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
    best: dict[str, Any] = field(default_factory=dict)  # what its summary says of best.ckpt
    simulator_tags: tuple[str, ...] = ()  # of the curves that its simulator logged
    plays_itself: bool = False  # in a zero-sum game, so that its training returns say nothing

    @cached_property
    def scalars(self) -> dict[str, np.ndarray]:
        return read_scalars(self.path)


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
        simulator_tags=tuple(map(str, tags)) if isinstance(tags := summary.get("simulator_tags"), list) else (),
        terms={each: env_terms(config, evaluation=each) for each in (False, True)},
        best=summary.get("best") or {},
        plays_itself=bool(summary.get("self_play")),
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


def files_of_run(file: Path) -> list[Path]:
    """0.monitor.csv, 1.monitor.csv and so on are the envs of one run. Any other monitor file is a run by itself."""
    if not _ONE_OF_SEVERAL_ENVS.fullmatch(file.name):
        return [file]
    return sorted(path for path in file.parent.iterdir() if _ONE_OF_SEVERAL_ENVS.fullmatch(path.name))


def read_monitor_run(files: list[Path], default_env: str | None) -> RecordedRun:
    envs, times, tables = zip(*map(_read_file, files), strict=True)
    named_envs = sorted({env for env in envs if env})
    if len(named_envs) > 1:
        raise InputError(f"The numbered monitor files in {files[0].parent} mix envs: {', '.join(named_envs)}.")
    rows = np.concatenate(tables)
    order = np.argsort(rows[:, 2], kind="stable")
    returns, lengths, _ = rows[order].T
    env_of_row = np.repeat(range(len(tables)), [len(table) for table in tables])[order]

    first = files[0]
    named_by_folder = first.name == MONITOR_SUFFIX or _ONE_OF_SEVERAL_ENVS.fullmatch(first.name)
    # A monitor file records no algorithm or settings, so only its place can say which runs belong together.
    place = first.parent.absolute()
    if not named_by_folder:
        place /= first.name.removesuffix(MONITOR_SUFFIX).rstrip("._-")
    name = _TRIAL_NUMBER.sub("", place.name)
    family = place.parent if name.lower() in ("", "seed", "run", "trial", "version") else place.parent / name
    return RecordedRun(
        path=first.parent if named_by_folder else first,
        algorithm=MONITOR_ALGORITHM,
        env=named_envs[0] if named_envs else default_env and default_env.rpartition(":")[2],
        dataset=None,
        settings={"folder": str(family.resolve())},
        seed=None,
        status="unknown",
        episodes=np.column_stack([lengths.cumsum(), returns]),
        evaluations=np.empty((0, 2)),
        started=min(times),
        envs=len(files),
        played_by=env_of_row if len(files) > 1 else None,
    )


def _read_file(path: Path) -> tuple[str | None, float, np.ndarray]:
    """The env, the start time and rows of (return, length, end time)."""
    data = read_log(path)
    try:
        header = json.loads(data.partition(b"\n")[0].decode().removeprefix("#"))
        started, env = float(header["t_start"]), str(header.get("env_id"))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f'{path}, line 1: expected a Monitor header, #{{"t_start": ..., "env_id": ...}}.') from error
    rows = parse_log(data, ("r", "l", "t"), path, skip=1).copy()
    if not np.isfinite(rows[:, 1:]).all():
        raise InputError(f"{path} has a row without a length or a time.")
    # A file's own order is right even where its times fall: in a cut-off last line, or after a restart that appends.
    rows[:, 2] = started + np.maximum.accumulate(rows[:, 2])
    return None if env == "None" else env, started, rows


def find_runs(paths: Sequence[Path], monitor_env: str | None, notes: list[str]) -> list[RecordedRun]:
    sources: dict[Path, Path] = {}
    for path in paths:
        for source in _sources(path, notes):
            sources.setdefault(source.resolve(), source)
    return [
        read_run(source) if source.is_dir() else read_monitor_run(files_of_run(source), monitor_env)
        for source in sources.values()
    ]


def _sources(path: Path, notes: list[str]) -> list[Path]:
    """Run folders, and the first file of each monitor run."""
    if not path.exists():
        neighbours = [str(neighbour) for neighbour in path.parent.glob("*")]
        raise InputError(f"{path} does not exist.{suggest(str(path), neighbours)}")
    if not path.is_dir():
        if not path.name.endswith(MONITOR_SUFFIX):
            raise InputError(f"{path} is neither a folder nor a {MONITOR_SUFFIX}. Pass the run's folder.")
        return files_of_run(path)[:1]
    found = list(_walk(path, notes))
    if not found:
        names = RunPaths()
        raise InputError(
            f"No runs in {path}: no folder with {names.config} and {names.episodes}, and no {MONITOR_SUFFIX}."
        )
    return found


def _natural_order(name: str) -> list[str | float]:
    """seed_9 before seed_10, and clip=0.05 before clip=0.1."""
    parts = re.split(r"(\d+(?:\.\d+)?(?:e-\d+)?)", name)
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]


def _walk(root: Path, notes: list[str]) -> Iterator[Path]:
    names, visited = RunPaths(), set()
    for name, children, files in os.walk(
        root, followlinks=True, onerror=lambda error: notes.append(f"Could not look in {error.filename}.")
    ):
        folder = Path(name)
        if folder.resolve() in visited:  # links can form a loop
            children.clear()
            continue
        visited.add(folder.resolve())
        children[:] = sorted((child for child in children if child[0] != "."), key=_natural_order)
        has_logs = names.episodes.name in files or names.evaluations.name in files
        # A run that failed at its start has only a summary, and should not vanish from the report without a word.
        has_own_summary = names.summary.name in files and names.trials.name not in files
        if names.config.name in files and (has_logs or has_own_summary):
            yield folder
        elif has_logs:
            notes.append(f"Left out {folder}: it has no {names.config} to say what was run.")
        for file in sorted(files):
            if file.endswith(MONITOR_SUFFIX) and file[0] != ".":
                yield files_of_run(folder / file)[0]
