"""A task's scores as a LaTeX table."""

import re
import statistics

from lightning_rl.experiments.report.escaping import latex_text
from lightning_rl.experiments.report.scores import Result
from lightning_rl.experiments.report.text import INTERVAL, number_style

# The rules of booktabs where the document loads it, and plain ones where it does not.
RULES = "".join(rf"\providecommand{{\{name}rule}}{{\hline}}" for name in ("top", "mid", "bottom"))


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
