"""Runs from the episode tables of Stable-Baselines3's `Monitor`."""

import json
import re
from pathlib import Path

import numpy as np

from lightning_rl.experiments.report.logs import parse_log, read_log
from lightning_rl.experiments.report.runs import RecordedRun
from lightning_rl.utils.errors import InputError

SUFFIX = "monitor.csv"
ALGORITHM = "SB3"
_ONE_OF_SEVERAL_ENVS = re.compile(r"\d+\.monitor\.csv")
_TRIAL_NUMBER = re.compile(r"(?<![\d.])(?<!\de-)[-_ ]?\d+$")  # the 3 of seed_3, but not of lr_0.3 or lr_1e-3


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
    named_by_folder = first.name == SUFFIX or _ONE_OF_SEVERAL_ENVS.fullmatch(first.name)
    # A monitor file records no algorithm or settings, so only its place can say which runs belong together.
    place = first.parent.absolute()
    if not named_by_folder:
        place /= first.name.removesuffix(SUFFIX).rstrip("._-")
    name = _TRIAL_NUMBER.sub("", place.name)
    family = place.parent if name.lower() in ("", "seed", "run", "trial", "version") else place.parent / name
    return RecordedRun(
        path=first.parent if named_by_folder else first,
        algorithm=ALGORITHM,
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
