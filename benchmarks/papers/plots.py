"""The figures, drawn from an experiment's rows. A line is an interquartile mean, and a band spans the seeds."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter
from scipy.stats import trim_mean

from benchmarks.papers.experiments import Experiment
from benchmarks.papers.records import curves, groups
from lightning_rl.callbacks.diagnostics.scene import new_figure, option_colours

COLUMNS = 3
AUTHORS_NAMES = {
    "MultiNorm, hard": "MultiNormEnv-hard",
    "MultiNorm, easy": "MultiNormEnv-easy",
    "HalfCheetah": "HalfCheetah-v3",
}


def draw(rows: pd.DataFrame, experiment: Experiment, path: Path, published: pd.DataFrame | None = None) -> None:
    tasks = groups(rows, experiment)
    columns, lines, traced = min(len(tasks), COLUMNS), -(-len(tasks) // COLUMNS), "options" in rows
    figure = new_figure(max(6.5, 3.6 * columns), 0.4 + 2.8 * lines + 1.8 * traced)
    grid = figure.add_gridspec(lines + traced, columns, height_ratios=[3] * lines + [2] * traced)
    colours: dict[str, str] = {}
    for place, (task, methods) in enumerate(tasks.items()):
        axes = figure.add_subplot(grid[divmod(place, columns)])
        axes.set(title=task, xlabel=experiment.axes[0], ylabel=experiment.axes[1] if place % columns == 0 else "")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        for method, (x, lowest, mean, highest) in _lines(methods).items():
            colour = colours.setdefault(method, f"C{len(colours)}")
            axes.fill_between(x, lowest, highest, color=colour, alpha=0.13, linewidth=0)
            axes.plot(x, mean, ".-", color=colour, label=method)
            if published is not None:
                theirs = published[(published["env"] == AUTHORS_NAMES.get(task)) & (published["method"] == method)]
                theirs = theirs[theirs["step"].between(x[0], x[-1])]
                axes.plot(theirs["step"], theirs["mean"], ":", color=colour, label=f"{method}, published")
        if place == 0:
            figure.legend(loc="outside upper center", ncols=max(3, 2 * columns), frameon=False)
    if traced:
        _draw_options(figure.add_subplot(grid[-1, :]), rows, "task" if len(tasks) > 1 else "method")
    figure.savefig(path)


def _lines(methods: dict[str, pd.DataFrame]) -> dict[str, np.ndarray]:
    """Methods whose names differ only in a closing budget, as in `BC, 9,000`, make one line."""
    lines: dict[str, np.ndarray] = {}
    for method, runs in methods.items():
        x, y = curves(runs)
        name = method.removesuffix(f", {x[-1]:,.0f}")
        points = np.stack([x, y.min(axis=0), trim_mean(y, 0.25), y.max(axis=0)])
        lines[name] = np.hstack([lines[name], points]) if name in lines else points
    return lines


def _draw_options(axes: Axes, rows: pd.DataFrame, label: str) -> None:
    runs = rows.dropna(subset="options").drop_duplicates(label)
    for place, letters in enumerate(runs["options"]):
        options = np.array([ord(letter) - ord("a") for letter in letters])
        colours = option_colours(options.max() + 1)[options]
        axes.barh(place, 1, left=np.arange(len(options)), height=0.8, color=colours)
    axes.set_yticks(range(len(runs)), list(runs[label]))
    axes.set(title="The option in use, by colour, for the first seed", xlabel="step of an episode")
    axes.margins(0)
    axes.invert_yaxis()
