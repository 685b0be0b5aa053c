"""The figures of a comparison, as PNG."""

import io
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lightning_rl.experiments.compare.results import Comparison
from lightning_rl.experiments.report.limits import Checked, draw_costs
from lightning_rl.experiments.report.plots import STYLE
from lightning_rl.experiments.trace import as_columns, observed_columns
from lightning_rl.runs.steps import Step
from lightning_rl.spaces.observations import Observations
from lightning_rl.utils.messages import printable

MOST_OBSERVED, MOST_ACTIONS, MOST_STEPS = 12, 6, 2000
WIDTH, ACROSS, PANEL_HEIGHT = 9.6, 2, 1.55  # inches, panels, inches
DASHES = ("solid", "dashed", "dotted", "dashdot")  # so that lines which coincide all show


def choose_lines(names: Sequence[str]) -> dict[str, dict[str, Any]]:
    colors = matplotlib.color_sequences["tab10"]
    return {
        name: {"color": matplotlib.colors.to_hex(colors[index % 10]), "linestyle": DASHES[index % len(DASHES)]}
        for index, name in enumerate(names)
    }


@matplotlib.rc_context(STYLE)
def plot_gaps(comparison: Comparison) -> bytes:
    """The two leaders' difference in each episode, in order of size."""
    first, second = comparison.ranking[:2]
    gaps = np.sort(comparison.returns[first] - comparison.returns[second])
    difference = comparison.difference(first, second)
    figure = Figure(figsize=(WIDTH, 2.8))
    axes = figure.add_axes((0.09, 0.17, 0.89, 0.8))
    edges = np.arange(len(gaps) + 1)
    axes.stairs(gaps.clip(min=0), edges, fill=True, color="#7fb3d5")
    axes.stairs(gaps.clip(max=0), edges, fill=True, color="#f0a35e")
    if difference.interval:
        axes.axhspan(*difference.interval, color="black", alpha=0.12, linewidth=0)
    axes.axhline(difference.mean, color="black", linewidth=1.2)
    axes.axhline(0, color="0.4", linewidth=0.8)
    axes.set(xlabel="Episodes, in order of the difference", ylabel="Difference in return", xlim=(0, len(gaps)))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _png(figure)


@matplotlib.rc_context(STYLE)
def plot_costs(policies: Sequence[Checked], lines: dict[str, Any]) -> bytes:
    figure = Figure(figsize=(WIDTH, 3.2), layout="constrained")
    handles, names = zip(
        *draw_costs(figure, policies, {name: line["color"] for name, line in lines.items()}), strict=True
    )
    legend = figure.legend(handles, [""] * len(names), loc="outside right upper")  # or it would hide a name like _x
    for label, name in zip(legend.get_texts(), names, strict=True):
        label.set_text(textwrap.fill(printable(name), 30))
    return _png(figure)


@matplotlib.rc_context(STYLE)
def plot_episode(
    shown: Mapping[str, list[Step]], observations: Mapping[str, Observations], lines: dict[str, Any]
) -> bytes:
    curves = {name: _curves(steps[:MOST_STEPS], observations[name]) for name, steps in shown.items()}
    titles = [title for title in next(iter(curves.values())) if all(title in each for each in curves.values())]
    rows = math.ceil(len(titles) / ACROSS)
    figure = Figure(figsize=(WIDTH, PANEL_HEIGHT * rows + 0.4))
    edge = 0.3 / figure.get_figheight()
    figure.subplots_adjust(left=0.07, right=0.98, top=1 - edge, bottom=1.6 * edge, hspace=0.55, wspace=0.16)
    for index, title in enumerate(titles):
        axes = figure.add_subplot(rows, ACROSS, index + 1)
        for name, values in curves.items():
            steps = np.arange(len(values[title])) + 1
            mark = "o" if len(steps) == 1 else ""
            axes.plot(steps, values[title], drawstyle="steps-mid", linewidth=1.4, marker=mark, **lines[name])
        axes.set_title(textwrap.shorten(printable(title), 60), loc="left", fontsize=10, y=1)
        is_whole = all((np.mod(values[title], 1) == 0).all() for values in curves.values())
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        axes.yaxis.set_major_locator(MaxNLocator(3, integer=is_whole, min_n_ticks=1))
        if index >= len(titles) - ACROSS:
            axes.set_xlabel("Step")
    return _png(figure)


def _curves(steps: list[Step], observations: Observations) -> dict[str, Any]:
    rewards = [step.reward for step in steps]
    curves: dict[str, Any] = {"return so far": np.cumsum(rewards), "reward": rewards}
    actions = [as_columns("action", step.action) for step in steps]
    observed = [observed_columns(observations.of_team(step.team), step.obs) for step in steps]
    for rows, most in ((actions, MOST_ACTIONS), (observed, MOST_OBSERVED)):
        curves |= {name: [float(row.get(name, np.nan)) for row in rows] for name in list(rows[0])[:most]}
    return curves


def _png(figure: Figure) -> bytes:
    """The margins are set by hand, because fitting them would draw every figure twice."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, pil_kwargs={"compress_level": 3})
    return buffer.getvalue()
