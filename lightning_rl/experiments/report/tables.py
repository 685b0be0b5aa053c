"""A task's scores as tables: for the terminal and the page, as LaTeX and as CSV files."""

import math
import re
import statistics
from dataclasses import astuple
from typing import Any

import numpy as np

from lightning_rl.experiments.report.limits import limits_table
from lightning_rl.experiments.report.output import csv_text
from lightning_rl.experiments.report.scores import Result
from lightning_rl.experiments.report.statistics import CONFIDENCE, MINIMUM_SEEDS, Estimate
from lightning_rl.utils.messages import printable

INTERVAL = f"{CONFIDENCE:.0%} interval"
TOO_FEW_SEEDS = f"Too few seeds for an interval: it takes at least {MINIMUM_SEEDS} runs of a method."
CHECKED = "Each run's best.ckpt, as its evaluation found it"

Table = list[list[str]]  # the first row is the header

# The rules of booktabs where the document loads it, and plain ones where it does not.
RULES = "".join(rf"\providecommand{{\{name}rule}}{{\hline}}" for name in ("top", "mid", "bottom"))

COLUMNS = {
    "scores.csv": "runs,iqm,low,high,note,mean,std,min,max,min_step,max_step,differences",
    "comparisons.csv": "against,probability,low,high,note",
    "runs.csv": "run,seed,status,step,score",
    "curves.csv": "step,mean,std,runs",
    "limits.csv": "run,return,verdict,cost,limit,mean,low,high,episodes",
}

_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma sigma tau upsilon "
    "varphi chi psi omega"
)
_CAPITALS = "A B Gamma Delta E Z H Theta I K Lambda M N Xi O Pi P - Sigma T Upsilon Phi X Psi Omega"
# What names in a paper are likely to hold, and pdfLaTeX does not know.
_SYMBOLS = {
    **{chr(code): name for code, name in enumerate(_GREEK.split(), ord("α"))},
    **{chr(code): name for code, name in enumerate(_CAPITALS.split(), ord("Α"))},
    **{"ϵ": "epsilon", "ϕ": "phi", "≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "∞": "infty", "−": "-"},
}
_LATEX = str.maketrans(
    {symbol: f"$\\{name}$" if len(name) > 1 else f"${name}$" for symbol, name in _SYMBOLS.items()}
    | {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # at a row's start they would belong to the `\\` before
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "`": r"\textasciigrave{}", '"': r"\texttt{\char34}"}
)


def score_table(result: Result) -> Table:
    style = number_style(result)
    rows = [["Method", "Runs", "Interquartile mean", INTERVAL, "Lowest", "Highest", result.curves.unit]]
    for entry, estimate in result.ranking:
        ends = [trial.last_step for trial in entry.trials]
        rows.append(
            [
                printable(entry.method.label),
                str(len(ends)),
                format(estimate.value, style),
                _interval(estimate, style),
                format(min(entry.scores), style),
                format(max(entry.scores), style),
                " to ".join(f"{step:,}" for step in sorted({min(ends), max(ends)})),
            ]
        )
    return rows + [[printable(each.label), "", format(each.value, style), "", "", "", ""] for each in result.baselines]


def comparison_table(result: Result) -> Table:
    outcome = "improvement" if result.curves.is_return else "a higher value"
    return [["Method", "Against", f"Probability of {outcome}", INTERVAL]] + [
        [printable(first), printable(second), f"{estimate.value:.2f}", _interval(estimate, ".2f")]
        for first, second, estimate in result.comparisons
    ]


def run_table(result: Result) -> Table:
    style = number_style(result)
    return [["Method", "Run", "Status", "Seed", result.curves.unit, "Score"]] + [
        [
            *map(printable, [entry.method.label, str(trial.run.path), trial.run.status]),
            "" if trial.run.seed is None else str(trial.run.seed),
            f"{trial.last_step:,}",
            format(trial.score, style),
        ]
        for entry, _ in result.ranking
        for trial in entry.trials
    ]


def lacks_interval(result: Result) -> bool:
    return any(estimate.interval is None for _, estimate in result.ranking)


def terminal_text(results: list[Result], notes: list[str]) -> str:
    blocks = []
    for result in results:
        lines = [f"{printable(result.curves.task.title)}: final {printable(result.curves.measure_in_sentence)}"]
        blocks.append(lines + aligned(score_table(result)) + [TOO_FEW_SEEDS] * lacks_interval(result))
        if result.checked:
            blocks.append([CHECKED, *aligned(limits_table(result.checked))])
    if notes:
        blocks.append([f"Note: {printable(note)}" for note in notes])
    return "\n\n".join("\n".join(lines) for lines in blocks)


def aligned(table: Table) -> list[str]:
    first_width, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    return ["  ".join([name.ljust(first_width), *map(str.rjust, cells, widths)]).rstrip() for name, *cells in table]


def number_style(result: Result) -> str:
    """One number of decimals for a task, which shows four digits of its largest score."""
    largest = max(abs(score) for entry, _ in result.ranking for score in entry.scores) or 1
    return f",.{max(0, 3 - math.floor(math.log10(largest)))}f"


def _interval(estimate: Estimate, style: str) -> str:
    return " to ".join(format(end, style) for end in estimate.interval) if estimate.interval else "too few seeds"


def make_latex(result: Result) -> bytes:
    """Only the `tabular`, so that the document chooses the caption and the place."""
    style = number_style(result)

    def number(value: float) -> str:
        return re.sub(r"^-", "$-$", format(value, style))

    rows = [["Method", "Runs", r"Mean $\pm$ std", "Interquartile mean", latex_text(INTERVAL)]]
    for entry, estimate in result.ranking:
        scores = entry.scores
        spread = rf" $\pm$ {number(statistics.stdev(scores))}" if len(scores) > 1 else ""
        interval = " to ".join(map(number, estimate.interval)) if estimate.interval else "--"
        mean = number(statistics.fmean(scores)) + spread
        rows.append([latex_text(entry.method.label), str(len(scores)), mean, number(estimate.value), interval])
    rows += [[latex_text(each.label), "--", number(each.value), "--", "--"] for each in result.baselines]
    if not any(estimate.interval for _, estimate in result.ranking):
        rows = [row[:-1] for row in rows]
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    lines = [
        f"% {latex_text(result.curves.task.title)}: final {latex_text(result.curves.measure_in_sentence)}",
        f"{RULES}%",
        rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}",
        *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}",
    ]
    return "\n".join([*lines, ""]).encode()


def latex_text(text: str) -> str:
    return re.sub(r"([-',])(?=\1)", r"\1{}", printable(text).translate(_LATEX))  # a pair would merge into one sign


def make_sheets(results: list[Result]) -> dict[str, bytes]:
    sheets: dict[str, list[list[Any]]] = {name: [] for name in COLUMNS}
    for result in results:
        task = [result.curves.task.env, result.curves.task.dataset, result.curves.metric]
        for name, rows in _rows(result).items():
            sheets[name] += [[*task, *row] for row in rows]
    if not sheets["limits.csv"]:
        del sheets["limits.csv"]
    return {name: f"env,dataset,metric,method,{COLUMNS[name]}\r\n{csv_text(sheets[name])}".encode() for name in sheets}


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
    rows["limits.csv"] = [
        [each.group, each.name, each.score, cost.verdict, *astuple(cost)]
        for each in result.checked
        for cost in each.costs
    ]
    rows["comparisons.csv"] = [[first, second, *_estimate(estimate)] for first, second, estimate in result.comparisons]
    return rows


def _estimate(estimate: Estimate) -> list[Any]:
    if estimate.interval is None:
        return [estimate.value, None, None, "too few seeds for an interval"]
    return [estimate.value, *estimate.interval, None]
