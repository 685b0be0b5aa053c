"""A task's results: its methods ranked by their final scores, fixed policies beside them, or else held-out losses."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any

from lightning_rl.experiments.report.curves import RETURNS, MethodCurves, TaskCurves, task_curves
from lightning_rl.experiments.report.grouping import Task
from lightning_rl.experiments.report.limits import Checked
from lightning_rl.experiments.report.runs import MONITOR_ALGORITHM, RecordedRun
from lightning_rl.experiments.report.settings import ENV_SETTINGS, HELD_OUT_SETTINGS, differing_terms
from lightning_rl.experiments.report.statistics import Estimate, interquartile_mean, probability_of_improvement
from lightning_rl.runs.config import read_run_config, settings_in
from lightning_rl.runs.folder import read_summary
from lightning_rl.runs.limits import Shortfall, costs_in
from lightning_rl.utils.errors import InputError, reworded
from lightning_rl.utils.plain_values import left_out

HELD_OUT_TAGS = "held_out/"
CAUTION = (
    "These runs had no env, and so have no return. A loss that keeps rising shows divergence or memorising, but a "
    "lower one does not mean a better policy, and different algorithms' losses do not compare. To judge a policy from "
    "its log, use `lightning-rl assess`."
)


@dataclass(frozen=True)
class Baseline:
    label: str
    value: float


def names_a_policy(path: str | Path) -> bool:
    return bool(re.fullmatch(r"random|[\w.]+:\w+", str(path))) and not Path(path).exists()


def require_playable(policies: Sequence[str], metric: str) -> None:
    for policy in policies:
        if Path(policy).exists() and policy != "random":
            raise InputError(f"--policy takes module:name or random. Give {policy} without --policy, for its curve.")
    if policies and metric not in ("auto", *RETURNS) and not metric.startswith(("eval/", "train/")):
        raise InputError(f"{policies[0]} does not learn, so it has no {metric}. Leave out one of the two.")


def play_baselines(policies: dict[str, str], curves: TaskCurves, notes: list[str]) -> list[Baseline]:
    """`policies` maps each to its label. Methods that are evaluated in different envs get a line each."""
    by_env: dict[frozenset[tuple[str, str]], dict[str, list[RecordedRun]]] = {}
    for entry in curves.methods if policies else ():
        runs = [trial.run for trial in entry.trials]
        if runs[0].algorithm != MONITOR_ALGORITHM:
            env = (item for item in runs[0].settings.items() if item[0].startswith((*ENV_SETTINGS, *HELD_OUT_SETTINGS)))
            by_env.setdefault(frozenset(env), {})[entry.method.label] = runs
    if policies and not by_env:
        notes.append(f"{curves.task.title}: monitor files do not say how to make the env, so no policy played in it.")
    elif policies and curves.metric != "evaluation" and not curves.metric.startswith("eval/"):
        notes.append(f"{curves.task.title}: the level lines are from evaluation episodes, and the curves are not.")
    baselines = []
    for policy, label in policies.items():
        for methods in by_env.values():
            # Runs with one seed and one eval_seed met the same episodes, so each such set counts once.
            distinct = {
                (run.seed, run.settings.get("data.eval_seed")): run for runs in methods.values() for run in runs
            }
            value = statistics.fmean(_play(policy, run, curves.metric) for run in distinct.values())
            baselines.append(Baseline(f"{label}, as for {', '.join(methods)}" if len(by_env) > 1 else label, value))
    return baselines


def _play(policy: str, run: RecordedRun, metric: str) -> float:
    """The policy's mean over the episodes of the run's last evaluation."""
    # Only now, because they import torch.
    from lightning_rl.experiments.policies import find_policy, play_episodes
    from lightning_rl.runs.episodes import Episodes

    agent = find_policy(policy)
    # An env may follow the run, as Four Rooms' goal does.
    agent.progress.seed = run.seed or 0
    agent.progress.episode_count = read_summary(run.path, strict=False).get("episodes", len(run.episodes))
    with reworded(InputError, f"{policy} cannot play the episodes of {run.path}. "):
        means = Episodes.of(play_episodes(agent, _data_of(run))).means("")
    key = "/return" if metric in RETURNS else f"/{metric.partition('/')[2]}"
    if key not in means:
        raise InputError(f"The episodes of {policy} have no {key[1:]}, so it cannot be drawn for {metric}.")
    return means[key]


def _data_of(run: RecordedRun) -> Any:
    from lightning_rl.data.env_data import EnvData
    from lightning_rl.data.multi_agent_data import MultiAgentData
    from lightning_rl.data.offline_data import OfflineData
    from lightning_rl.runs.trust import named_code, require_trusted

    saved = settings_in(read_run_config(run.path), "data")
    kind = OfflineData if run.dataset else MultiAgentData if "agent_ids" in saved else EnvData
    settings = {name: value for name, value in saved.items() if name in kind.setting_types}
    if settings.get("env") and run.dataset:
        settings["dataset"] = None  # it is not needed, and may have moved
    if lacking := [name for name, value in settings.items() if left_out(value)]:
        raise InputError(f"Its {lacking[0]} held a Python object or a credential, which config.yaml lacks.")
    require_trusted(run.path, named_code({"data": settings}))
    return kind(**settings)


@dataclass(frozen=True)
class Result:
    """All that the report says of one task."""

    curves: TaskCurves
    ranking: list[tuple[MethodCurves, Estimate]]  # by interquartile mean, best first, each variant of the env apart
    comparisons: list[tuple[str, str, Estimate]]  # the chance that the first method beats the second
    baselines: list[Baseline]

    @property
    def checked(self) -> list[Checked]:
        """The best.ckpt of each run that had cost limits."""
        return [policy for entry, _ in self.ranking for policy in _checked(entry)]


def _checked(entry: MethodCurves) -> list[Checked]:
    runs = [trial.run for trial in entry.trials if "costs" in trial.run.best]
    return [Checked(str(run.path), entry.method.label, run.best["score"], costs_in(run.best)) for run in runs]


def _broken(entry: MethodCurves) -> int:
    return sum(Shortfall.of(policy.costs).verdict == "over" for policy in _checked(entry))


def score_task(curves: TaskCurves, baselines: list[Baseline], seed: int, notes: list[str]) -> Result:
    ranking = [(entry, interquartile_mean(entry.scores, seed=seed)) for entry in curves.methods]
    variants = _variants(curves)
    ranking.sort(
        key=lambda pair: (variants[pair[0].method.label], _broken(pair[0]) / len(pair[0].trials), -pair[1].value)
    )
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
        if broken := _broken(entry):
            notes.append(
                f"{curves.task.title}, {entry.method.label}: in {broken} of {len(entry.trials)} runs no policy kept "
                "the cost limits, so their returns were not earned within them."
            )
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


def held_out_losses(task: Task, window: int | None, max_steps: int | None, notes: list[str]) -> list[Result]:
    """One result for each loss, with the methods that have it. None for a task that has returns."""
    if any(len(run.episodes) or len(run.evaluations) for method in task.methods for run in method.runs):
        return []
    logged = [{tag for run in method.runs for tag in run.scalars} for method in task.methods]
    results = []
    for tag in sorted({tag for tags in logged for tag in tags if tag.startswith(HELD_OUT_TAGS)}):
        methods = [method for method, tags in zip(task.methods, logged, strict=True) if tag in tags]
        if curves := task_curves(replace(task, methods=methods), tag, window, max_steps, notes):
            results.append(Result(curves, ranking=[], comparisons=[], baselines=[]))
    return results
