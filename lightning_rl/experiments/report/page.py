"""The report as one HTML page that needs no other file and no network."""

from lightning_rl.experiments.report import held_out, statistics, text
from lightning_rl.experiments.report.curves import TaskCurves
from lightning_rl.experiments.report.scores import Result
from lightning_rl.experiments.report.templates import render


def make_page(
    results: list[Result],
    figures: list[dict[str, bytes]],
    losses: list[tuple[TaskCurves, bytes]],
    notes: list[str],
    max_steps: int | None,
) -> bytes:
    shown = {"results": results, "figures": figures, "losses": losses, "notes": notes, "max_steps": max_steps}
    return render("report/page.html", **shown, text=text, statistics=statistics, held_out=held_out)
