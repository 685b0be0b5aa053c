"""The report's numbers as CSV files."""

import csv
import io
from typing import Any

import numpy as np

from lightning_rl.experiments.report.escaping import spreadsheet_cell
from lightning_rl.experiments.report.scores import Result
from lightning_rl.experiments.report.statistics import Estimate

COLUMNS = {
    "scores.csv": "runs,iqm,low,high,note,mean,std,min,max,min_step,max_step,differences",
    "comparisons.csv": "against,probability,low,high,note",
    "runs.csv": "run,seed,status,step,score",
    "curves.csv": "step,mean,std,runs",
}


def make_sheets(results: list[Result]) -> dict[str, bytes]:
    sheets = {name: io.StringIO() for name in COLUMNS}
    writers = {name: csv.writer(sheet, quoting=csv.QUOTE_NONNUMERIC) for name, sheet in sheets.items()}
    for name, sheet in sheets.items():
        sheet.write(f"env,dataset,metric,method,{COLUMNS[name]}\r\n")
    for result in results:
        task = [result.curves.task.env, result.curves.task.dataset, result.curves.metric]
        for name, rows in _rows(result).items():
            writers[name].writerows(map(spreadsheet_cell, [*task, *row]) for row in rows)
    return {name: sheet.getvalue().encode() for name, sheet in sheets.items()}


def _rows(result: Result) -> dict[str, list[list[Any]]]:
    rows: dict[str, list[list[Any]]] = {name: [] for name in COLUMNS}
    for entry, estimate in result.ranking:
        label, scores, ends = entry.method.label, entry.scores, [trial.last_step for trial in entry.trials]
        spread = [np.mean(scores), np.std(scores, ddof=1) if len(scores) > 1 else None, min(scores), max(scores)]
        rows["scores.csv"].append(
            [label, len(scores), *_estimate(estimate), *spread, min(ends), max(ends), entry.method.differences]
        )
        rows["runs.csv"] += [
            [label, str(trial.run.path), trial.run.seed, trial.run.status, trial.last_step, trial.score]
            for trial in entry.trials
        ]
        rows["curves.csv"] += [[label, *point] for point in entry.band.itertuples()]
    for each in result.baselines:
        note = "a fixed policy, on the runs' evaluation episodes"
        rows["scores.csv"].append([each.label, 0, each.value, None, None, note, each.value, *[None] * 6])
    rows["comparisons.csv"] = [[first, second, *_estimate(estimate)] for first, second, estimate in result.comparisons]
    return rows


def _estimate(estimate: Estimate) -> list[Any]:
    if estimate.interval is None:
        return [estimate.value, None, None, "too few seeds for an interval"]
    return [estimate.value, *estimate.interval, None]
