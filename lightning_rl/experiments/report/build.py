"""From run folders to a report on disk."""

import re
from collections.abc import Sequence
from pathlib import Path

from lightning_rl.experiments.report.curves import task_curves
from lightning_rl.experiments.report.discovery import find_runs
from lightning_rl.experiments.report.escaping import printable
from lightning_rl.experiments.report.grouping import Task, group_runs
from lightning_rl.experiments.report.output import write_files
from lightning_rl.experiments.report.page import make_page
from lightning_rl.experiments.report.plots import choose_colors, plot_curves, plot_scores
from lightning_rl.experiments.report.scores import score_task
from lightning_rl.experiments.report.sheets import make_sheets
from lightning_rl.experiments.report.text import terminal_text
from lightning_rl.utils.errors import InputError

PAGE = "index.html"


def write_report(
    paths: Sequence[str | Path],
    out: str | Path,
    *,
    metric: str = "auto",
    style: str = "band",
    window: int = 50,
    max_steps: int | None = None,
    monitor_env: str | None = None,
    seed: int = 0,
) -> str:
    """Write figures, tables and a page on the runs under `paths` into `out`. Returns the scores and notes as text.

    The options are those of `lightning-rl report`.
    """
    out = Path(out).expanduser()
    _check_options(out, window, max_steps, seed)
    notes: list[str] = []
    runs = find_runs([Path(path).expanduser() for path in paths], monitor_env, notes)
    results = [
        score_task(curves, seed, notes)
        for task in group_runs(runs, notes)
        if (curves := task_curves(task, metric, window, max_steps, notes))
    ]
    notes = list(dict.fromkeys(notes))
    if not results:
        raise InputError(printable(" ".join(["Nothing to report.", *notes[:3]])))

    colors = choose_colors(results)
    figures = [
        {"curves": plot_curves(result.curves, colors, style), "scores": plot_scores(result, colors)}
        for result in results
    ]
    files = {PAGE: make_page(results, figures, notes, max_steps), **make_sheets(results)}
    for stem, images in zip(_file_stems([result.curves.task for result in results]), figures, strict=True):
        files.update({f"{stem}_{kind}.png": image for kind, image in images.items()})
    write_files(out, files)
    return f"{terminal_text(results, notes)}\n\nWrote {printable(str(out / PAGE))}"


def _check_options(out: Path, window: int, max_steps: int | None, seed: int) -> None:
    for name, value, least in [("window", window, 1), ("max_steps", max_steps, 1), ("seed", seed, 0)]:
        if value is not None and value < least:
            raise InputError(f"--{name} must be at least {least}, not {value}.")
    if out.is_file():
        raise InputError(f"--out must be a folder, but {out} is a file.")


def _file_stems(tasks: list[Task]) -> list[str]:
    """Names that any file system accepts, and that differ even where case is ignored."""
    stems: dict[str, str] = {}
    for task in tasks:
        name = "_".join(filter(None, [task.env, task.dataset and Path(task.dataset).stem]))
        stem = base = re.sub(r"[^A-Za-z0-9-]+", "_", name).strip("_-")[:100] or "env"
        number = 1
        while stem.lower() in stems:
            number += 1
            stem = f"{base}_{number}"
        stems[stem.lower()] = stem
    return list(stems.values())
