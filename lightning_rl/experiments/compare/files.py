"""What a comparison writes: one page, and its numbers as tables."""

from collections.abc import Iterator, Mapping
from typing import Any

from lightning_rl.experiments.compare import plots, text
from lightning_rl.experiments.compare.results import RETURN, Comparison
from lightning_rl.experiments.report.templates import render
from lightning_rl.experiments.trace import csv_text
from lightning_rl.runs.steps import Step
from lightning_rl.spaces.observations import Observations

PAGE = "compare.html"
DIFFERENCE_COLUMNS = ("measure", "policy", "against", "verdict", "difference", "low", "high", "episodes")


def make_files(
    comparison: Comparison,
    runs: Mapping[str, list[str]],
    shown: Mapping[str, list[Step]],
    observations: Mapping[str, Observations],
) -> dict[str, bytes]:
    """`runs` has the folders of each policy's seeds, and `shown` its steps in the typical episode."""
    returns, lines = comparison.returns, plots.choose_lines(comparison.ranking)
    tables = {
        "returns.csv": csv_text(returns, zip(*(each.tolist() for each in returns.values()), strict=True)),
        "differences.csv": csv_text(DIFFERENCE_COLUMNS, _differences(comparison)),
        "details.csv": csv_text(("policy", "run", "episode", "start", *comparison.values), _details(comparison, runs)),
    }
    page = render(
        "compare/page.html",
        comparison=comparison,
        seeds={name: len(comparison.values[RETURN][name]) for name in runs if runs[name]},
        lines=lines,
        gaps=plots.plot_gaps(comparison),
        episode=plots.plot_episode({name: shown[name] for name in lines}, observations, lines),
        text=text,
        plots=plots,
    )
    return {PAGE: page} | {name: table.encode() for name, table in tables.items()}


def _differences(comparison: Comparison) -> Iterator[list[Any]]:
    for measure in comparison.values:
        for pair in comparison.pairs:
            gap, verdict = comparison.difference(*pair, measure), comparison.verdict(*pair, measure)
            yield [measure, *pair, verdict, gap.mean, *(gap.interval or (None, None)), gap.episodes]


def _details(comparison: Comparison, runs: Mapping[str, list[str]]) -> Iterator[list[Any]]:
    for name, folders in runs.items():
        for seed, folder in enumerate(folders or [""]):
            columns = [values[name][seed].tolist() for values in comparison.values.values()]
            for episode, cells in enumerate(zip(comparison.episodes, *columns, strict=True), 1):
                yield [name, folder, episode, *cells]
