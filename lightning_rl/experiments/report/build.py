"""From run folders to a report on disk."""

import re
from collections.abc import Sequence
from pathlib import Path

from lightning_rl.experiments.report import statistics, tables
from lightning_rl.experiments.report.curves import OTHER_NAMES, RETURNS, task_curves, term_curves
from lightning_rl.experiments.report.grouping import Task, group_runs, relabel
from lightning_rl.experiments.report.output import render, write_files
from lightning_rl.experiments.report.plots import Look, choose_colors, plot_costs, plot_curves, plot_scores, plot_terms
from lightning_rl.experiments.report.runs import RecordedRun, find_runs
from lightning_rl.experiments.report.scores import (
    CAUTION,
    held_out_losses,
    names_a_policy,
    play_baselines,
    require_playable,
    score_task,
)
from lightning_rl.utils.errors import InputError, suggest
from lightning_rl.utils.messages import printable

PAGE = "index.html"


def write_report(
    paths: Sequence[str | Path],
    out: str | Path,
    *,
    metric: str = "auto",
    style: str = "band",
    window: int | None = None,
    max_steps: int | None = None,
    monitor_env: str | None = None,
    seed: int = 0,
    policies: Sequence[str] = (),
    labels: Sequence[Sequence[str]] = (),
    xlabel: str | None = None,
    ylabel: str | None = None,
    width: float = 5.5,
) -> str:
    """Write figures, tables and a page on the runs under `paths` into `out`. Returns the scores and notes as text.

    The options are those of `lightning-rl report`.
    """
    out = Path(out).expanduser()
    _check_options(out, window, max_steps, seed, width)
    notes: list[str] = []
    policies = [*policies, *(str(path) for path in paths if names_a_policy(path))]
    require_playable(policies, metric)
    runs = find_runs([Path(path).expanduser() for path in paths if not names_a_policy(path)], monitor_env, notes)
    if not runs:
        raise InputError("Name some runs too: a policy is played on their evaluation episodes.")
    if policies and metric == "auto" and any(len(run.evaluations) for run in runs):
        metric = "evaluation"  # like with like
    shown = {policy: next((text for name, text in labels if name == policy), policy) for policy in policies}
    results, losses, terms = [], [], []
    for task in relabel(group_runs(runs, notes), labels, policies):
        if metric in ("auto", *RETURNS) and (logged := term_curves(task, max_steps)):
            terms.append(logged)
        if metric == "auto" and (found := held_out_losses(task, window, max_steps, notes)):
            losses += found
        elif curves := task_curves(task, metric, window, max_steps, notes):
            results.append(score_task(curves, play_baselines(shown, curves, notes), seed, notes))
    notes = list(dict.fromkeys(notes))
    if not (results or losses or terms):
        _require_logged(metric, runs)
        raise InputError(printable(" ".join(["Nothing to report.", *notes[:3]])))

    colors, look = choose_colors(results + losses), Look(style, width, xlabel, ylabel)
    files, pictures = tables.make_sheets(results), []
    stems = _file_stems([result.curves.task for result in results + losses])
    for stem, result in zip(stems, results, strict=False):
        figures = {"curves": plot_curves(result, colors, look), "scores": plot_scores(result, colors, look)}
        figures |= {"costs": plot_costs(result, colors, look)} if result.checked else {}
        files |= {f"{stem}_{name}.{kind}": data for name in figures for kind, data in figures[name].items()}
        files[f"{stem}_scores.tex"] = tables.make_latex(result)
        pictures.append({name: figures[name]["png"] for name in figures})
    drawn = []
    for stem, result in zip(stems[len(results) :], losses, strict=True):
        figure = plot_curves(result, colors, look)
        files |= {f"{stem}_held_out.{kind}": data for kind, data in figure.items()}
        drawn.append((result.curves, figure["png"]))
    parts = {"results": results, "figures": pictures, "losses": drawn, "notes": notes, "max_steps": max_steps}
    panels = []
    for stem, logged in zip(_file_stems([each[0].task for each in terms]), terms, strict=True):
        figure = plot_terms(logged, colors, look)
        files |= {f"{stem}_terms.{kind}": data for kind, data in figure.items()}
        panels.append((logged, figure["png"]))
    page = render("report/page.html", **parts, terms=panels, text=tables, statistics=statistics, caution=CAUTION)
    write_files(out, {PAGE: page, **files})
    wrote = f"Wrote {printable(str(out / PAGE))}, and beside it the figures as PDF and SVG"
    titles = "; ".join(dict.fromkeys(printable(result.curves.task.title) for result in losses))
    blocks = [tables.terminal_text(results, notes), titles and f"{titles}: drew the held-out losses. {CAUTION}"]
    return "\n\n".join([*filter(None, blocks), wrote + (" and the scores as LaTeX." if results else ".")])


def _require_logged(metric: str, runs: list[RecordedRun]) -> None:
    if metric in ("auto", *RETURNS):
        return
    tags = {tag for run in runs for tag in run.scalars}
    names = [*RETURNS, *sorted(tags | {name for name, tag in OTHER_NAMES.items() if tag in tags})]
    if metric not in names:
        source = "" if tags else " Other curves need TensorBoard's files or a metrics.csv in the run's folder."
        message = f"No run logged {metric}.{suggest(metric, names)} --metric can be: {', '.join(names)}.{source}"
        raise InputError(printable(message))


def _check_options(out: Path, window: int | None, max_steps: int | None, seed: int, width: float) -> None:
    for name, value, least in [("window", window, 1), ("max_steps", max_steps, 1), ("seed", seed, 0)]:
        if value is not None and value < least:
            raise InputError(f"--{name} must be at least {least}, not {value}.")
    if not 2 <= width <= 20:
        raise InputError(f"--width is in inches, from 2 to 20, not {width:g}.")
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
