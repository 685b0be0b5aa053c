"""The figures, as PNG. They are drawn without pyplot, so no display is needed and no global state changes."""

import io
import textwrap
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from lightning_rl.experiments.report.curves import MethodCurves, TaskCurves
from lightning_rl.experiments.report.escaping import printable
from lightning_rl.experiments.report.scores import Result
from lightning_rl.experiments.report.text import INTERVAL, TOO_FEW_SEEDS, lacks_interval

STYLE: dict[Any, Any] = {
    # Names stay text: a pair of dollar signs is not a formula.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "legend.frameon": False,
}
STOP_MARK: dict[str, Any] = {"marker": "X", "markersize": 8, "markeredgecolor": "white", "linestyle": "none"}


def choose_colors(results: list[Result]) -> dict[str, Any]:
    """One colour for each label, the same in every figure."""
    labels = list(dict.fromkeys(entry.method.label for result in results for entry in result.curves.methods))
    if len(labels) <= 10:
        return {label: matplotlib.colormaps["tab10"](index) for index, label in enumerate(labels)}
    return dict(zip(labels, matplotlib.colormaps["turbo"](np.linspace(0.03, 0.97, len(labels))), strict=True))


@matplotlib.rc_context(STYLE)
def plot_curves(curves: TaskCurves, colors: dict[str, Any], style: str) -> bytes:
    figure = Figure(figsize=(7.5, 4.4))
    axes = figure.subplots()
    legend = []
    for entry in curves.methods:
        color, count = colors[entry.method.label], len(entry.trials)
        (_draw_band if style == "band" else _draw_lines)(axes, entry, color)
        for trial in entry.stopped:
            axes.plot(trial.last_step, trial.score, color=color, zorder=3, **STOP_MARK)
        legend.append((Line2D([], [], color=color), f"{_wrap(entry.method.label)}, {count} run{'s' * (count > 1)}"))
    if any(entry.stopped for entry in curves.methods):
        legend.append((Line2D([], [], color="0.3", **STOP_MARK), "a run stops here"))
    if any(line.get_linestyle() == "--" for line in axes.lines):
        legend.append((Line2D([], [], color="0.3", linestyle="--"), "mean of the remaining runs"))

    # The names go in afterwards, because matplotlib hides entries that start with an underscore.
    box = axes.legend(
        [handle for handle, _ in legend],
        [""] * len(legend),
        title="Mean ± 1 std" if style == "band" else "One line per run",
        alignment="left",
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        ncols=1 + len(legend) // 30,
    )
    for text, (_, name) in zip(box.get_texts(), legend, strict=True):
        text.set_text(name)
    axes.set(title=_wrap(curves.task.title, 70), xlabel=curves.unit, ylabel=curves.measure)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(True)
    return _png(figure)


@matplotlib.rc_context(STYLE)
def plot_scores(result: Result, colors: dict[str, Any]) -> bytes:
    count = len(result.ranking)
    figure = Figure(figsize=(7.5, 0.6 + 0.45 * count))
    axes = figure.subplots()
    for row, (entry, estimate) in enumerate(result.ranking):
        color = colors[entry.method.label]
        if estimate.interval:
            axes.fill_betweenx([row - 0.25, row + 0.25], *estimate.interval, color=color, alpha=0.25, linewidth=0)
        axes.plot(entry.scores, [row] * len(entry.scores), "o", color=color, markersize=4, alpha=0.8)
        axes.vlines(estimate.value, row - 0.3, row + 0.3, color="black", zorder=3)
    axes.set_yticks(range(count), [_wrap(entry.method.label) for entry, _ in result.ranking])
    key = f"Dots: runs. Line: interquartile mean. Bar: {INTERVAL}."
    caption = [f"Final {result.curves.measure.lower()}", key] + [TOO_FEW_SEEDS] * lacks_interval(result)
    axes.set(title=_wrap(result.curves.task.title, 70), xlabel="\n".join(caption), ylim=(count - 0.5, -0.5))
    axes.grid(True, axis="x")
    return _png(figure)


def _draw_band(axes: Axes, entry: MethodCurves, color: Any) -> None:
    mean, spread = entry.band["mean"], entry.band["std"]
    axes.fill_between(mean.index, mean - spread, mean + spread, color=color, alpha=0.18, linewidth=0)
    first_stop = min((trial.last_step for trial in entry.stopped), default=mean.index[-1])
    before, after = mean.loc[:first_stop], mean.loc[first_stop:]
    axes.plot(before, color=color, marker="o" if len(before) == 1 else "")
    if len(after) > 1:
        axes.plot(after, color=color, linestyle="--")
    if len(mean) == 1:  # a band over one step has no width
        axes.vlines(mean.index, mean - spread, mean + spread, color=color, alpha=0.4)


def _draw_lines(axes: Axes, entry: MethodCurves, color: Any) -> None:
    for _, line in entry.lines.items():
        axes.plot(line, color=color, linewidth=1, alpha=0.75, marker="o" if line.count() == 1 else "")


def _wrap(name: str, width: int = 48) -> str:
    return textwrap.fill(printable(name), width)


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=200, bbox_inches="tight")
    return buffer.getvalue()
