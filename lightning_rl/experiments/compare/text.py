"""A comparison in words and rounded numbers, for the page and the terminal."""

import math

import numpy as np

from lightning_rl.experiments.compare.results import FEWEST_EPISODES, RETURN, Comparison, Difference
from lightning_rl.experiments.report.limits import Checked
from lightning_rl.utils.messages import printable

WORST = 5
MOST_COLUMNS = 3


def number(value: float, sign: str = "") -> str:
    """Three digits or more."""
    if math.isnan(value):
        return "none"
    if not value or not 1e-4 <= abs(value) < 1e12:
        return f"{value:{sign if value else ''}.3g}"
    return f"{value:{sign},.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"


def interval(difference: Difference) -> str:
    if difference.interval is None:
        return "too few episodes" if difference.episodes < FEWEST_EPISODES else "no difference seen"
    return " to ".join(number(end, "+") for end in difference.interval)


def headline(comparison: Comparison) -> str:
    leader, *others = comparison.ranking
    if comparison.breaks_limit(leader):
        return "No policy keeps the cost limits."
    rivals = [name for name in others if comparison.verdict(leader, name) == "cannot tell"]
    if rivals:
        return f"Cannot tell whether {_listed([leader, *rivals], 'or')} is {'best' if rivals[1:] else 'better'}."
    is_sure = all(cost.verdict == "within" for cost in comparison.costs.get(leader, ()))
    return (
        f"{printable(leader)} is better than {_listed(others, 'and')}{'' if is_sure else ', if it keeps the limits'}."
    )


def finding(comparison: Comparison, first: str, second: str) -> str:
    """For a pair in the order of the ranking."""
    is_settled = comparison.breaks_limit(second) and not comparison.breaks_limit(first)
    gap, first, second = comparison.difference(first, second), printable(first), printable(second)
    if is_settled:
        return (
            f"{first} is better than {second}, which breaks a cost limit. "
            f"The first's return differs by {number(gap.mean, '+')} an episode (95% interval {interval(gap)})."
        )
    if gap.level == gap.episodes and not gap.sign:
        return f"{first} and {second}: cannot tell. They had the same return in every episode."
    lead = f"by {number(gap.mean)} an episode"
    if gap.interval is None:
        return (
            f"{first} and {second}: cannot tell. The first led {lead}, but a verdict needs {FEWEST_EPISODES} episodes."
        )
    if gap.sign:
        return f"{first} is better than {second}, {lead} (95% interval {interval(gap)})."
    return f"{first} and {second}: cannot tell. The first led {lead}, which may be luck (95% interval {interval(gap)})."


def summary(comparison: Comparison) -> list[str]:
    width = max(len(printable(name)) for name in comparison.ranking)
    means = [f"{printable(name):{width}}  {number(comparison.returns[name].mean()):>11}" for name in comparison.ranking]
    findings = [finding(comparison, *pair) for pair in comparison.pairs]
    played = f"{len(comparison.episodes):,} episodes in {printable(comparison.env)}"
    notes = [f"note: {printable(note)}" for note in comparison.notes]
    header = f"{'policy':{width}}  mean return"
    return [played, header, *means, *costs(comparison), *findings, *unfamiliar(comparison), *notes]


def costs(comparison: Comparison) -> list[str]:
    return [f"{printable(each.name)}: {printable(str(cost))}" for each in checked(comparison) for cost in each.costs]


def unfamiliar(comparison: Comparison) -> list[str]:
    lines = []
    for name, share in comparison.unfamiliar.items():
        columns = comparison.unfamiliar_columns[name]
        where = (
            f", {'mostly ' * (len(columns) > MOST_COLUMNS)}in {_listed(columns[:MOST_COLUMNS], 'and')}" if share else ""
        )
        amount = "under 0.1%" if 0 < share < 0.001 else f"{share:.1%}"
        lines.append(f"{printable(name)}: {amount} of its steps were unfamiliar{where}.")
    return lines


def checked(comparison: Comparison) -> list[Checked]:
    names = comparison.ranking if comparison.costs else []
    return [Checked(name, name, comparison.returns[name].mean(), comparison.costs[name]) for name in names]


def means_table(comparison: Comparison) -> list[list[str]]:
    others = [measure for measure in comparison.values if measure != RETURN]
    rows = [["Policy", "Mean return", "Worst", "Best", *map(printable, others)]]
    for name in comparison.ranking:
        returns, seeds = comparison.returns[name], len(comparison.values[RETURN][name])
        measured = [comparison.values[measure][name] for measure in others]
        means = [math.nan if np.isnan(values).all() else np.nanmean(values) for values in measured]
        label = printable(name) + (f" ({seeds} seeds)" if seeds > 1 else "")
        rows.append([label, *map(number, (returns.mean(), returns.min(), returns.max(), *means))])
    return rows


def differences_table(comparison: Comparison, measure: str) -> list[list[str]]:
    rows = [["Policy", "Against", "Verdict", "Difference", "95% interval", "Above / level / below"]]
    for pair in comparison.pairs:
        gap = comparison.difference(*pair, measure)
        figures = number(gap.mean, "+"), interval(gap), f"{gap.above} / {gap.level} / {gap.below}"
        rows.append([*map(printable, pair), comparison.verdict(*pair, measure), *figures])
    return rows


def worst_table(comparison: Comparison, scores: np.ndarray) -> list[list[str]]:
    """The episodes with the lowest `scores`, and what each policy made of them."""
    rows = [["Episode", *map(printable, comparison.ranking)]]
    for episode in scores.argsort(kind="stable")[:WORST].tolist():
        returns = [number(comparison.returns[name][episode]) for name in comparison.ranking]
        rows.append([episode_name(comparison, episode), *returns])
    return rows


def episode_name(comparison: Comparison, episode: int) -> str:
    return f"{episode + 1} ({printable(comparison.episodes[episode])})"


def _listed(names: list[str], conjunction: str) -> str:
    *most, last = map(printable, names)
    return f"{', '.join(most)} {conjunction} {last}" if most else last
