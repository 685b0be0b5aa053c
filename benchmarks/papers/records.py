"""An experiment's results as a CSV with one row for each run, and as a Markdown table."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.papers.experiments import Experiment
from lightning_rl.experiments.report.statistics import interquartile_mean
from lightning_rl.runs.folder import read_summary

STORED = Path(__file__).parent / "results"
KEY = ["task", "method", "seed"]
NOT_MEASURES = [*KEY, "steps", "updates", "x", "y", "options"]


def row_of(run: Path, experiment: Experiment) -> dict[str, Any]:
    summary, (numbers, x, y) = read_summary(run), experiment.read(run)
    curve = {"x": " ".join(f"{each:.0f}" for each in x), "y": " ".join(f"{each:.1f}" for each in y)}
    return {"seed": summary["seed"], "steps": summary["steps"], "updates": summary["updates"], **numbers, **curve}


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype={"x": str, "y": str})


def write(rows: pd.DataFrame, path: Path) -> None:
    """They replace all rows of the same task and method, so that seeds of different budgets never mix."""
    if path.exists():
        old = read(path)
        replaced = old.set_index(KEY[:2]).index.isin(rows.set_index(KEY[:2]).index)
        rows = pd.concat([old[~replaced], rows])
    rows.round(2).to_csv(path, index=False)


def groups(rows: pd.DataFrame, experiment: Experiment) -> dict[str, dict[str, pd.DataFrame]]:
    """By task and method, in the experiment's order, and indexed by seed."""
    found = {key: each.set_index("seed") for key, each in rows.groupby(KEY[:2])}
    tasks = {
        name: {method: found[name, method] for method in task.methods if (name, method) in found}
        for name, task in experiment.tasks.items()
    }
    return {name: methods for name, methods in tasks.items() if methods}


def curves(runs: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """x, and y as [seed, point], as far as every seed came."""
    points = min(len(text.split()) for text in runs["x"])
    x, y = (np.array([text.split()[:points] for text in runs[name]], float) for name in "xy")
    return x.mean(axis=0), y


def cell(values: pd.Series, digits: int, sign: str = "") -> str:
    if (values := values.dropna()).empty:
        return ""
    value, interval = interquartile_mean(values)
    digits = 0 if values.abs().median() >= 100 else 1 if values.abs().max() < 10 else digits
    style = f"{sign}z,.{digits}f"
    text = format(value, style) + (f" ({interval[0]:{style}} to {interval[1]:{style}})" if interval else "")
    return text.replace("-", "\N{MINUS SIGN}")


def table(rows: pd.DataFrame, experiment: Experiment) -> str:
    """A row for each method, or for each task if there are several. A difference is taken seed by seed."""
    tasks, baseline, digits = groups(rows, experiment), experiment.baseline, experiment.digits
    compared, *others = (name for name in rows if name not in NOT_MEASURES)
    lines: dict[str, dict[str, str]] = {}
    for task, methods in tasks.items():
        for method, runs in methods.items():
            score, difference = cell(runs[compared], digits), ""
            if baseline in methods and method != baseline:
                difference = cell(runs[compared] - methods[baseline][compared], digits, "+")
            if len(experiment.tasks) > 1:
                lines.setdefault(task, {}).update({method: score, f"{method} less {baseline}": difference})
            else:
                rest = {name: cell(runs[name], digits) for name in others}
                lines[method] = {compared: score, f"Less {baseline}": difference, **rest}
    cells = pd.DataFrame(lines.values(), index=list(lines)).fillna("")
    cells = cells.loc[:, (cells != "").any()]
    text = [["", *cells.columns], ["---"] * (1 + cells.shape[1]), *cells.itertuples()]
    return "".join(f"| {' | '.join(line)} |\n" for line in text)
