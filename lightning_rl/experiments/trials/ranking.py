"""The `summary.json` and `trials.csv` of a folder of trials."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning_rl.experiments.report.output import csv_text
from lightning_rl.experiments.report.settings import differing_terms, env_terms
from lightning_rl.runs.config import read_run_config
from lightning_rl.runs.folder import RunPaths, read_summary
from lightning_rl.runs.limits import Shortfall, costs_in
from lightning_rl.utils.errors import InputError, RunError
from lightning_rl.utils.files import write_text

Row = dict[str, Any]
FINISHED = ("finished", "solved")


def require_no_other_summary(out: Path) -> None:
    if "trials" not in read_summary(out):
        paths = RunPaths(out)
        for path in (paths.config, paths.summary, paths.trials):
            if path.exists():
                raise InputError(f"{out} holds a {path.name} that no trials wrote. Choose another --out.")


def write_ranking(out: Path, names: list[str], failures: Mapping[str, str]) -> list[Row]:
    """Rank the trials in these folders below `out`, each env and variant of it apart.

    Paths stay relative, so that `out` can move.
    """
    by_name: dict[str | None, list[Row]] = {}
    for name in names:
        row = _row(out, name, failures.get(name))
        by_name.setdefault(row["env"], []).append(row)
    groups = [group for alike in by_name.values() for group in _by_variant(out, _scored(alike))]
    rows = [row for group in groups for row in _ranked(out, group)]
    if not any(row["limits"] for row in rows):
        rows = [{key: value for key, value in row.items() if key not in ("limits", "costs")} for row in rows]
    best = [{key: row[key] for key in ("env", "trial", "score", "checkpoint")} for row in rows if row["rank"] == 1]
    paths = RunPaths(out)
    write_text(paths.summary, json.dumps({"best": best, "trials": rows}, indent=2) + "\n")
    write_sheet(paths.trials, rows)
    return rows


def write_sheet(path: Path, rows: list[Row]) -> None:
    write_text(path, csv_text([*rows[:1], *(row.values() for row in rows)]))


def describe_ranking(out: Path, rows: list[Row]) -> str:
    def number(value: float | None) -> str:
        return "-" if value is None else f"{value:.1f}"

    width = max(len(row["trial"]) for row in rows)
    lines = [f"rank  {'trial':{width}}  {'status':11}  {'steps':>11}  {'score':>9}  last evaluation"]
    lines += [
        f"{row['rank'] or '-':>4}  {row['trial']:{width}}  {row['status']:11}  {row['steps']:11,}  "
        f"{number(row['score']):>9}  {number(row['last_evaluation']):>15}"
        + (f"  {row['costs']}" if row.get("costs") else "")
        for row in rows
    ]
    lines += [
        f"Nearest to the limits on {row['env']}: {out / row['checkpoint']}"
        if row.get("limits") == "over"
        else f"Best on {row['env']}, by {row['score_is']}: {out / row['checkpoint']}"
        for row in rows
        if row["rank"] == 1
    ]
    return "\n".join(lines)


def require_limits_kept(rows: list[Row]) -> None:
    if envs := [str(row["env"]) for row in rows if row["rank"] == 1 and row.get("limits") == "over"]:
        raise RunError(f"No trial kept the cost limits on {'; '.join(envs)}.")


def limit_cells(summary: dict[str, Any]) -> Row:
    """Of a run's best.ckpt."""
    costs = costs_in(summary.get("best"))
    return {"limits": Shortfall.of(costs).verdict if costs else None, "costs": "; ".join(map(str, costs)) or None}


def shortfall_of(summary: dict[str, Any]) -> Shortfall:
    """A policy that was never checked comes last. Without limits they all tie."""
    costs = costs_in(summary.get("best"))
    return Shortfall.of(costs) if costs else Shortfall(math.inf)


def final_evaluation(summary: dict[str, Any]) -> float | None:
    """The latest evaluation's mean; None if the run spent its budget and its last policy got no score."""
    latest = summary.get("last_evaluation")
    return None if not latest or latest["step"] < summary["budget"] <= summary["steps"] else latest["mean"]


def _row(out: Path, name: str, failure: str | None) -> Row:
    summary, checkpoint = read_summary(out / name), RunPaths(name).best.as_posix()
    best = summary.get("best") or {}
    return {
        "rank": None,
        "trial": name,
        "algorithm": summary.get("algorithm"),
        "env": summary.get("env"),
        "seed": int(name.rpartition("_")[2]),
        "status": "failed" if failure else summary.get("status", "waiting"),
        "steps": summary.get("steps", 0),
        "seconds": summary.get("seconds"),
        "score": best.get("score"),
        "score_is": best.get("score") is not None and f"best {best['by']} return",
        "last_evaluation": final_evaluation(summary),
        **limit_cells(summary),
        "checkpoint": checkpoint if (out / checkpoint).is_file() else None,
        "error": failure,
    }


def _scored(rows: list[Row]) -> list[Row]:
    """By the score that chose best.ckpt, unless the finished trials do not all have the same kind."""
    kinds = {row["score_is"] for row in rows if row["status"] in FINISHED}
    comparable = len(kinds) == 1 and all(kinds)
    for row in rows:
        if not comparable or row["score_is"] not in kinds:
            row["score"] = None if comparable else row["last_evaluation"]
            row["score_is"] = None if row["score"] is None else "last evaluation"
    return rows


def _by_variant(out: Path, rows: list[Row]) -> list[list[Row]]:
    """A score from an easier env would win. Where the envs that gave the scores differ, each row's `env` says how."""
    evaluation = all(row["score_is"] != "best training return" for row in rows)
    started = [row["trial"] for row in rows if RunPaths(out / row["trial"]).config.is_file()]
    terms = {name: env_terms(read_run_config(out / name), evaluation=evaluation) for name in started}
    variants = dict(zip(terms, differing_terms(list(terms.values())), strict=True))
    groups: dict[str | None, list[Row]] = {}
    for row in rows:
        if variant := variants.get(row["trial"]):
            row["env"] = f"{row['env']} with {variant}"
        groups.setdefault(row["env"], []).append(row)
    return list(groups.values())


def _ranked(out: Path, rows: list[Row]) -> list[Row]:
    finished = [row for row in rows if row["status"] in FINISHED]
    scored = sorted(
        (row for row in finished if row["score"] is not None and row["checkpoint"]),
        key=lambda row: (shortfall_of(read_summary(out / row["trial"])), -row["score"]),
    )
    for rank, row in enumerate(scored, 1):
        row["rank"] = rank
    return scored + [row for row in rows if row["rank"] is None]
