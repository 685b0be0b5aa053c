"""Finding every run under the paths that the user names, each once."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from lightning_rl.experiments.report.runs import (
    MONITOR_SUFFIX,
    RecordedRun,
    files_of_run,
    read_monitor_run,
    read_run,
)
from lightning_rl.runs.folder import RunPaths
from lightning_rl.utils.errors import InputError, suggest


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
