"""The figures of an assessment, as PNG. The log is grey, the policy blue and a baseline green in all of them."""

import io
import math
import textwrap
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from torch import Tensor

from lightning_rl.experiments.assess.episodes import LoggedEpisodes
from lightning_rl.experiments.assess.evidence import Evidence
from lightning_rl.experiments.assess.verdict import BASELINE, POLICY, Estimate, half_width
from lightning_rl.experiments.report.plots import STYLE
from lightning_rl.utils.messages import printable

LOG, ALARM = "0.6", "#d9531e"
COLORS = {POLICY: "#1f77b4", BASELINE: "#2a9d5c"}
WIDTH, HEIGHT = 9.6, 2.8  # inches
BINS, GROUPS, MOST_ACTIONS, MOST_NAMED = 40, 10, 6, 12


@matplotlib.rc_context(STYLE)
def plot_returns(returns: np.ndarray, gains: dict[str, Estimate]) -> bytes:
    figure, [axes] = _figure()
    axes.hist(returns, BINS, color="0.78", label="logged episodes")
    axes.axvline(mean := returns.mean(), color="black", label="their mean")
    for who, gain in gains.items():
        axes.axvline(mean + gain.value, color=COLORS[who], linewidth=2, label=f"the {who}'s mean, estimated")
        axes.axvspan(mean + gain.low, mean + gain.high, color=COLORS[who], alpha=0.2, lw=0, label="its interval")
    axes.set(xlabel="Return of an episode", ylabel="Episodes")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return _png(figure)


@matplotlib.rc_context(STYLE)
def plot_curves(judged: dict[str, Evidence], *, with_policy: bool) -> bytes:
    (figure, [axes]), evidence = _figure(), judged[POLICY]
    steps = np.arange(len(evidence.logged_curve)) + 1
    axes.plot(steps, evidence.logged_curve, color=LOG, linewidth=3, label="the log, as it happened")
    axes.plot(steps, evidence.refitted_curves.mean(axis=0), "k--", linewidth=1, label="the log, as the fit predicts it")
    for who, each in judged.items() if with_policy else ():
        gains = each.policy_curves - evidence.refitted_curves
        mean, reach = evidence.logged_curve + gains.mean(axis=0), half_width(gains)
        axes.plot(steps, mean, color=COLORS[who], linewidth=2, label=f"the {who}, estimated")
        axes.fill_between(steps, mean - reach, mean + reach, color=COLORS[who], alpha=0.2, linewidth=0)
    axes.set(xlabel="Step of the episode", ylabel="Mean return so far")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _png(figure)


@matplotlib.rc_context(STYLE)
def plot_actions(log: LoggedEpisodes, chosen: dict[str, Tensor], names: list[str]) -> bytes:
    """In the log's own units or labels."""
    actions, size = log.rows.actions, log.actions.shape[1]
    names = names if len(names) == size else [f"Action {part}" if size > 1 else "Action" for part in range(size)]
    figure, panels = _figure(min(size, MOST_ACTIONS))
    for part, axes in enumerate(panels):
        scale = 1 if actions.choices else float(actions.radius[part])
        taken = {"log": log.actions} | chosen
        values = {who: float(actions.center[part]) + scale * each[:, part].numpy() for who, each in taken.items()}
        if actions.choices:
            places = int(actions.center[part]) + np.arange(actions.choices[part])
            width = 0.8 / len(values)
            for number, (who, own) in enumerate(values.items()):
                shares, left = [(own == each).mean() for each in places], places - 0.4 + number * width
                axes.bar(left, shares, width, align="edge", color=COLORS.get(who, LOG), label=f"the {who}")
            shown = slice(None, None, math.ceil(len(places) / MOST_NAMED))
            labels = (actions.labels or places.tolist())[shown]
            axes.set_xticks(places[shown], [_short(str(label), 100 // len(labels)) for label in labels])
        else:
            _draw_shares(axes, values)
        axes.set(xlabel=_short(names[part], 40), ylabel="" if part % 3 else "Share of steps")
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return _png(figure)


@matplotlib.rc_context(STYLE)
def plot_support(judged: dict[str, Evidence]) -> bytes:
    figure, [axes] = _figure()
    support = {"log": judged[POLICY].logged_support} | {who: each.policy_support for who, each in judged.items()}
    values = {who: each.clip(-3, None) / math.log(10) for who, each in support.items()}
    _draw_shares(axes, values)
    axes.axvspan(-1.5, 0, color=ALARM, alpha=0.1, linewidth=0, label="too seldom to judge")
    right = max(1, *(each.max() for each in values.values())) + 0.1
    axes.set_xticks([-1.1, 0, right - 0.2], ["hardly ever", "the limit", "often"])
    axes.set(xlabel="How often the log took such an action in such a situation", ylabel="Share of steps")
    axes.set_xlim(-1.5, right)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return _png(figure)


@matplotlib.rc_context(STYLE)
def plot_calibration(evidence: Evidence) -> bytes:
    figure, [axes] = _figure()
    known = np.isfinite(evidence.predicted)
    predicted, returns = evidence.predicted[known], evidence.returns[known]
    axes.plot(predicted[:1000], returns[:1000], ".", color=LOG, alpha=0.5, label="an episode")
    if groups := [group for group in np.array_split(predicted.argsort(), GROUPS) if len(group)]:
        means = [[values[group].mean() for group in groups] for values in (predicted, returns)]
        axes.plot(*means, "ko", label="the mean of a tenth of them")
        axes.axline((returns.mean(),) * 2, slope=1, color="black", linewidth=0.8, label="a perfect prediction")
    axes.set(xlabel="Return predicted from the first step", ylabel="Logged return")
    return _png(figure)


def _draw_shares(axes: Axes, values: dict[str, np.ndarray]) -> None:
    edges = np.histogram_bin_edges(np.concatenate(list(values.values())).astype(float), BINS)
    for who, own in values.items():
        style: Any = {"color": COLORS[who], "linewidth": 2} if who in COLORS else {"color": "0.78", "fill": True}
        axes.stairs(np.histogram(own, edges)[0] / len(own), edges, label=f"the {who}", **style)


def _short(name: str, width: int) -> str:
    return textwrap.fill(printable(name), width, max_lines=3, placeholder="…")


def _figure(panels: int = 1) -> tuple[Figure, list[Axes]]:
    rows = math.ceil(panels / 3)
    figure = Figure(figsize=(WIDTH, 0.6 + (HEIGHT - 0.6) * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, min(panels, 3), index + 1) for index in range(panels)]


def _png(figure: Figure) -> bytes:
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=130)
    return buffer.getvalue()
