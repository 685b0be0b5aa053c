"""Tables in words, for the terminal and the page."""

import math

from lightning_rl.experiments.report.scores import Result
from lightning_rl.experiments.report.statistics import CONFIDENCE, MINIMUM_SEEDS, Estimate
from lightning_rl.utils.messages import printable

INTERVAL = f"{CONFIDENCE:.0%} interval"
TOO_FEW_SEEDS = f"Too few seeds for an interval: it takes at least {MINIMUM_SEEDS} runs of a method."

Table = list[list[str]]  # the first row is the header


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
        table = score_table(result)
        first_width, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        lines += [
            "  ".join([name.ljust(first_width), *map(str.rjust, cells, widths)]).rstrip() for name, *cells in table
        ]
        blocks.append(lines + [TOO_FEW_SEEDS] * lacks_interval(result))
    if notes:
        blocks.append([f"Note: {printable(note)}" for note in notes])
    return "\n\n".join("\n".join(lines) for lines in blocks)


def number_style(result: Result) -> str:
    """One number of decimals for a task, which shows four digits of its largest score."""
    largest = max(abs(score) for entry, _ in result.ranking for score in entry.scores) or 1
    return f",.{max(0, 3 - math.floor(math.log10(largest)))}f"


def _interval(estimate: Estimate, style: str) -> str:
    return " to ".join(format(end, style) for end in estimate.interval) if estimate.interval else "too few seeds"
