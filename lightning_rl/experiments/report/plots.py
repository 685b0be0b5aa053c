"""The figures. They are drawn without pyplot, so no display is needed and no global state changes."""

import io
import math
import textwrap
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter
from matplotlib.transforms import Bbox

from lightning_rl.experiments.report.curves import MethodCurves, TaskCurves
from lightning_rl.experiments.report.limits import draw_costs
from lightning_rl.experiments.report.scores import Result
from lightning_rl.experiments.report.tables import INTERVAL
from lightning_rl.utils.messages import printable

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
PAPER: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "pdf.fonttype": 42,  # many publishers refuse matplotlib's default, Type 3
    "svg.fonttype": "none",  # text that an editor can change
    "svg.hashsalt": "report",
}
# Without dates, so that the same runs give the same bytes.
FORMATS: dict[str, dict[str, None]] = {"png": {}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}
MARKS = "osD^vP*"
PANELS_ACROSS, PANEL_WIDTH, PANEL_HEIGHT = 4, 2.4, 1.6  # inches
HANDLE_CHARACTERS = 7  # the room that a legend's line and gaps take


@dataclass(frozen=True)
class Look:
    style: str
    width: float  # inches
    xlabel: str | None
    ylabel: str | None

    @property
    def characters(self) -> int:
        """That fit across the figure."""
        return int(13.5 * self.width)


def choose_colors(results: list[Result]) -> dict[str, Any]:
    """One colour for each label, the same in every figure."""
    labels = list(dict.fromkeys(entry.method.label for result in results for entry in result.curves.methods))
    if len(labels) <= 10:
        return {label: matplotlib.colormaps["tab10"](index) for index, label in enumerate(labels)}
    return dict(zip(labels, matplotlib.colormaps["turbo"](np.linspace(0.03, 0.97, len(labels))), strict=True))


@matplotlib.rc_context(STYLE | PAPER)
def plot_curves(result: Result, colors: dict[str, Any], look: Look) -> dict[str, bytes]:
    """The figure in each of `FORMATS`."""
    figure = Figure(figsize=(look.width, 1 + 0.39 * look.width), layout="constrained")
    axes, curves = figure.subplots(), result.curves
    legend = []
    for index, entry in enumerate(curves.methods):
        # Marks tell the methods apart in grey too. Each method's are set off a little from the others'.
        line = {"color": colors[entry.method.label], "marker": MARKS[index % len(MARKS)], "markersize": 4}
        spaced = line | {"markevery": (0.16 * index / len(curves.methods), 0.16)}
        (_draw_band if look.style == "band" else _draw_lines)(axes, entry, spaced)
        for trial in entry.stopped:
            axes.plot(trial.last_step, trial.score, color=line["color"], zorder=3, **STOP_MARK)
        count = "" if entry.method.is_renamed else f", {len(entry.trials)} run{'s' * (len(entry.trials) > 1)}"
        legend.append((Line2D([], [], **line), entry.method.label + count))
    has_dashes = any(line.get_linestyle() == "--" for line in axes.lines)
    legend += [(axes.axhline(value, **line), label) for label, value, line in _levels(result)]
    if any(entry.stopped for entry in curves.methods):
        legend.append((Line2D([], [], color="0.3", **STOP_MARK), "a run stops here"))
    if has_dashes:
        legend.append((Line2D([], [], color="0.3", linestyle="--"), "mean of the remaining runs"))
    _put_legend(axes, legend, "Mean ± 1 std" if look.style == "band" else "One line per run", look)
    axes.set(
        title=_wrap(curves.task.title, look.characters),
        xlabel=_wrap(look.xlabel or curves.unit, look.characters),
        ylabel=_wrap(look.ylabel or curves.measure, int(13 * figure.get_figheight())),
    )
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(True)
    return _files(figure)


@matplotlib.rc_context(STYLE | PAPER)
def plot_scores(result: Result, colors: dict[str, Any], look: Look) -> dict[str, bytes]:
    """The figure in each of `FORMATS`."""
    names = [_wrap(entry.method.label, look.characters // 2) for entry, _ in result.ranking]
    row_height = 0.15 * (2 + max(name.count("\n") for name in names))
    figure = Figure(figsize=(look.width, 0.8 + row_height * len(names)), layout="constrained")
    axes = figure.subplots()
    for row, (entry, estimate) in enumerate(result.ranking):
        color = colors[entry.method.label]
        if estimate.interval:
            axes.fill_betweenx([row - 0.25, row + 0.25], *estimate.interval, color=color, alpha=0.25, linewidth=0)
        axes.plot(entry.scores, [row] * len(entry.scores), "o", color=color, markersize=4, alpha=0.8)
        axes.vlines(estimate.value, row - 0.3, row + 0.3, color="black", zorder=3)
    axes.set_yticks(range(len(names)), names)
    legend: list[tuple[Any, str]] = [
        (Line2D([], [], color="0.4", marker="o", markersize=4, linestyle="none"), "a run"),
        (Line2D([], [], color="black", marker="|", markersize=9, linestyle="none"), "interquartile mean"),
    ]
    if any(estimate.interval for _, estimate in result.ranking):
        legend.append((Patch(color="0.4", alpha=0.25, linewidth=0), INTERVAL))
    legend += [(axes.axvline(value, **line), label) for label, value, line in _levels(result)]
    _put_legend(axes, legend, None, look)
    measure = f"{look.ylabel}, at the end" if look.ylabel else f"Final {result.curves.measure_in_sentence}"
    room = look.characters - max(len(line) for name in names for line in name.split("\n"))
    axes.set(title=_wrap(result.curves.task.title, room), xlabel=_wrap(measure, room), ylim=(len(names) - 0.5, -0.5))
    axes.grid(True, axis="x")
    return _files(figure)


@matplotlib.rc_context(STYLE | PAPER)
def plot_costs(result: Result, colors: dict[str, Any], look: Look) -> dict[str, bytes]:
    """The figure in each of `FORMATS`."""
    figure = Figure(figsize=(look.width, 1 + 0.39 * look.width), layout="constrained")
    legend = draw_costs(figure, result.checked, colors)
    _put_legend(figure.axes[0], legend, "Each run's best.ckpt, with the interval of its cost", look)
    return _files(figure)


@matplotlib.rc_context(STYLE | PAPER)
def plot_terms(terms: list[TaskCurves], colors: dict[str, Any], look: Look) -> dict[str, bytes]:
    """A small plot for each value that a simulator logged."""
    columns, rows = min(PANELS_ACROSS, len(terms)), math.ceil(len(terms) / PANELS_ACROSS)
    figure = Figure(figsize=(PANEL_WIDTH * max(2, columns), 0.3 + PANEL_HEIGHT * rows), layout="constrained")
    legend = {}
    for number, curves in enumerate(terms, 1):
        axes = figure.add_subplot(rows, columns, number)
        for entry in curves.methods:
            line = {"color": colors.get(entry.method.label, "0.3"), "marker": "." if len(entry.band) < 2 else ""}
            (_draw_band if look.style == "band" else _draw_lines)(axes, entry, line)
            legend[entry.method.label] = Line2D([], [], **line)
        axes.set_title("/\n".join(_wrap(part, 32) for part in curves.metric.split("/", 1)), fontsize=8)
        axes.set_xlim(left=0)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(True)
    figure.supxlabel(terms[0].unit, fontsize=9)
    _put_legend(figure.axes[0], [(line, label) for label, line in legend.items()], None, look)
    return _files(figure)


def _levels(result: Result) -> list[tuple[str, float, dict[str, Any]]]:
    """Each baseline's label, value and line. The lines differ in their dots, since colours stand for methods."""
    return [
        (
            each.label,
            each.value,
            {"color": "0.15", "linewidth": 1.1, "dashes": [6, 2] * bool(index) + [1, 2] * max(1, index)},
        )
        for index, each in enumerate(result.baselines)
    ]


def _put_legend(axes: Axes, entries: list[tuple[Any, str]], title: str | None, look: Look) -> None:
    """Below the figure, which grows by as much, so that long names never squeeze the plot."""
    names = [_wrap(name, look.characters - HANDLE_CHARACTERS) for _, name in entries]
    columns = max(1, look.characters // (max(map(len, names)) + HANDLE_CHARACTERS))
    # The names go in afterwards, because matplotlib hides entries that start with an underscore.
    box = axes.legend(
        [handle for handle, _ in entries],
        [""] * len(entries),
        title=title,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=axes.figure.transFigure,
        borderaxespad=0,
        ncols=math.ceil(len(names) / math.ceil(len(names) / columns)),
    )
    box.set_in_layout(False)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(name)


def _draw_band(axes: Axes, entry: MethodCurves, line: dict[str, Any]) -> None:
    mean, spread, color = entry.band["mean"], entry.band["std"], line["color"]
    axes.fill_between(mean.index, mean - spread, mean + spread, color=color, alpha=0.18, linewidth=0)
    first_stop = min((trial.last_step for trial in entry.stopped), default=mean.index[-1])
    before, after = mean.loc[:first_stop], mean.loc[first_stop:]
    _draw_line(axes, before if len(mean) > 1 else mean, line)
    if len(after) > 1:
        _draw_line(axes, after, line | {"linestyle": "--"})
    if len(mean) == 1:  # a band over one step has no width
        axes.vlines(mean.index, mean - spread, mean + spread, color=color, alpha=0.4)


def _draw_lines(axes: Axes, entry: MethodCurves, line: dict[str, Any]) -> None:
    for _, values in entry.lines.items():
        _draw_line(axes, values.dropna(), line | {"linewidth": 1, "alpha": 0.75})


def _draw_line(axes: Axes, values: pd.Series, line: dict[str, Any]) -> None:
    style: dict[str, Any] = line | ({"markevery": None} if len(values) < 2 else {})
    axes.plot(values, **style)


def _wrap(name: str, width: int) -> str:
    return textwrap.fill(printable(name), width)


def _files(figure: Figure) -> dict[str, bytes]:
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # it is laid out once, and not again for each format
    legend = figure.axes[0].get_legend()
    assert legend is not None
    legend_box = legend.get_window_extent().transformed(figure.dpi_scale_trans.inverted())
    box = Bbox.union([figure.bbox_inches, figure.get_tightbbox(), legend_box])
    files = {}
    for kind, metadata in FORMATS.items():
        figure.savefig(buffer := io.BytesIO(), format=kind, dpi=250, bbox_inches=box, metadata=metadata)
        files[kind] = buffer.getvalue()
    return files
