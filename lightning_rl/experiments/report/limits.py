"""Policies' costs beside their limits, as a table and as a figure of return against cost."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from lightning_rl.runs.limits import CONFIDENCE, Cost
from lightning_rl.utils.messages import printable


class Checked(NamedTuple):
    name: str
    group: str  # which gives it its colour
    score: float
    costs: list[Cost]


def limits_table(policies: Sequence[Checked]) -> list[list[str]]:
    header = ["Policy", "Cost", "Verdict", f"Mean ({CONFIDENCE:.0%} interval)", "Limit", "Episodes", "Return"]
    return [header] + [
        [
            *map(printable, (policy.name, cost.key)),
            *(cost.verdict, cost.figures, f"{cost.limit:g}", f"{cost.episodes:,}"),
            f"{policy.score:,.0f}" if abs(policy.score) >= 1000 else f"{policy.score:.4g}",
        ]
        for policy in policies
        for cost in policy.costs
    ]


def draw_costs(figure: Figure, policies: Sequence[Checked], colors: Mapping[str, Any]) -> list[tuple[Line2D, str]]:
    """A panel for each cost, with a dot and an interval for each policy. Returns the entries of a legend."""
    keys = list(dict.fromkeys(cost.key for policy in policies for cost in policy.costs))
    panels = dict(zip(keys, figure.subplots(1, len(keys), sharey=True, squeeze=False)[0], strict=True))
    limit: dict[str, Any] = {"color": "0.15", "linewidth": 1.1, "linestyle": "--"}
    for policy in policies:
        for cost in policy.costs:
            axes, color = panels[cost.key], colors[policy.group]
            axes.plot(cost.mean, policy.score, "o", color=color, markersize=5)
            if math.isfinite(cost.high - cost.low):
                axes.hlines(policy.score, cost.low, cost.high, color=color)
            axes.axvline(cost.limit, **limit)
            axes.set_xlabel(printable(cost.key))
            axes.grid(True)
    panels[keys[0]].set_ylabel("Mean return")
    groups = dict.fromkeys(policy.group for policy in policies)
    dots = [(Line2D([], [], color=colors[group], marker="o", markersize=5), group) for group in groups]
    return [*dots, (Line2D([], [], **limit), "limit")]
