"""Ranking a task's methods by their final scores."""

from dataclasses import dataclass
from itertools import combinations

from lightning_rl.experiments.report.baselines import Baseline
from lightning_rl.experiments.report.curves import MethodCurves, TaskCurves
from lightning_rl.experiments.report.settings import differing_terms
from lightning_rl.experiments.report.statistics import Estimate, interquartile_mean, probability_of_improvement


@dataclass(frozen=True)
class Result:
    """All that the report says of one task."""

    curves: TaskCurves
    ranking: list[tuple[MethodCurves, Estimate]]  # by interquartile mean, best first, each variant of the env apart
    comparisons: list[tuple[str, str, Estimate]]  # the chance that the first method beats the second
    baselines: list[Baseline]


def score_task(curves: TaskCurves, baselines: list[Baseline], seed: int, notes: list[str]) -> Result:
    ranking = [(entry, interquartile_mean(entry.scores, seed=seed)) for entry in curves.methods]
    variants = _variants(curves)
    ranking.sort(key=lambda pair: (variants[pair[0].method.label], -pair[1].value))
    comparisons = [
        (first.method.label, second.method.label, probability_of_improvement(first.scores, second.scores, seed=seed))
        for (first, _), (second, _) in combinations(ranking, 2)
        if variants[first.method.label] == variants[second.method.label]
    ]
    if len(kinds := sorted(set(variants.values()))) > 1:
        notes.append(
            f"{curves.task.title}: these scores come from different envs ({'; '.join(kinds)}), so methods are "
            "ranked and compared only within each."
        )
    for entry in curves.methods:
        if entry.stopped:
            stops = ", ".join(f"{trial.run.path} ({trial.run.status}, {trial.last_step:,})" for trial in entry.stopped)
            notes.append(
                f"{curves.task.title}, {entry.method.label}: {len(entry.stopped)} of {len(entry.trials)} runs "
                f"scored at an early step: {stops}. To compare like with like, lower --max_steps."
            )
    return Result(curves, ranking, comparisons, baselines)


def _variants(curves: TaskCurves) -> dict[str, str]:
    """By method, what sets apart the env that gave its scores. Monitor files do not say, and join the plainest."""
    terms = {
        each.method.label: each.method.runs[0].terms.get(curves.metric.startswith("eval")) for each in curves.methods
    }
    plainest: dict[str, str] = min(filter(None, terms.values()), key=len, default={})
    return dict(zip(terms, differing_terms([each or plainest for each in terms.values()]), strict=True))
