"""Learning curves: smoothing, the common step grid, and the mean over trials."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lightning_rl.experiments.report.grouping import MethodRuns, Task
from lightning_rl.experiments.report.runs import RecordedRun
from lightning_rl.experiments.report.settings import HELD_OUT_SETTINGS
from lightning_rl.runs.episodes import WINDOW, recent_returns

GRID_POINTS = 500
UNFINISHED = ("running", "interrupted", "failed")
RETURNS = ("training", "evaluation")
EPISODE_TAGS = "train/"  # means over training episodes
OTHER_NAMES = {"options/duration": "options/steps_per_termination"}


@dataclass(frozen=True)
class RunCurve:
    """One run's curve, up to the step limit."""

    run: RecordedRun
    steps: np.ndarray
    values: np.ndarray
    reached_limit: bool

    @property
    def score(self) -> float:
        return float(self.values[-1])

    @property
    def last_step(self) -> int:
        return int(self.steps[-1])

    @property
    def unfinished(self) -> bool:
        return self.run.status in UNFINISHED and not self.reached_limit


@dataclass(frozen=True)
class MethodCurves:
    method: MethodRuns
    trials: list[RunCurve]
    stopped: list[RunCurve]  # those that ended before their budget or before the others
    lines: pd.DataFrame  # [grid step, trial], NaN outside a trial's own steps
    band: pd.DataFrame  # [grid step, (mean, std, runs)]

    @property
    def scores(self) -> list[float]:
        return [trial.score for trial in self.trials]


@dataclass(frozen=True)
class TaskCurves:
    task: Task
    metric: str
    window: int
    methods: list[MethodCurves]

    @property
    def is_return(self) -> bool:
        return self.metric in RETURNS

    @property
    def measure(self) -> str:
        if self.metric == "evaluation":
            return "Evaluation return"
        name, parts = ("Training return", "episodes") if self.metric == "training" else (self.metric, "points")
        return name + (f" (mean of {self.window} {parts})" if self.window > 1 else "")

    @property
    def measure_in_sentence(self) -> str:
        return self.measure.lower() if self.is_return else self.measure

    @property
    def unit(self) -> str:
        return "Updates" if self.task.dataset else "Env steps"


def task_curves(
    task: Task, metric: str, window: int | None, max_steps: int | None, notes: list[str]
) -> TaskCurves | None:
    """`metric` is `auto`, one of `RETURNS`, or a logged tag. None if no run of the task has anything to plot."""
    if metric == "auto":
        runs = [run for method in task.methods for run in method.runs]
        has_episodes = any(map(_has_training_curve, runs)) and not any(run.plays_itself for run in runs)
        metric = "training" if has_episodes else "evaluation"
    window = 1 if metric == "evaluation" else window or (WINDOW if metric == "training" else 1)
    groups = []
    for method in task.methods:
        trials = [trial for run in method.runs if (trial := _run_curve(run, metric, window, max_steps, notes))]
        if trials:
            groups.append((method, trials))
    if not groups:
        return None
    if metric == "training" or metric.startswith(EPISODE_TAGS):
        notes.extend(_held_out_note(task))
    # Each trial's ends are on the grid, so that its line stops exactly where it did, however short it is.
    ends = [step for _, trials in groups for trial in trials for step in trial.steps[[0, -1]]]
    grid = np.union1d(np.linspace(0, max(ends), GRID_POINTS + 1).round(), ends).astype(int)
    return TaskCurves(task, metric, window, [_on_grid(method, trials, grid, metric) for method, trials in groups])


def term_curves(task: Task, max_steps: int | None) -> list[TaskCurves]:
    """Of what a simulator logged, such as reward terms and curricula. Those come and go, which needs no note."""
    tags = sorted({tag for method in task.methods for run in method.runs for tag in run.simulator_tags})
    return [curves for tag in tags if (curves := task_curves(task, tag, None, max_steps, []))]


def _has_training_curve(run: RecordedRun) -> bool:
    """It begins once each env has finished an episode. Until then the evaluations serve, if there are any."""
    is_waiting = run.played_by is not None and np.count_nonzero(np.bincount(run.played_by)) < run.envs
    return bool(len(run.episodes)) and not (is_waiting and len(run.evaluations))


def _held_out_note(task: Task) -> list[str]:
    names = {".".join(name.split(".")[:2]) for method in task.methods for name in method.runs[0].settings}
    if not (held_out := [name for name in HELD_OUT_SETTINGS if name in names]):
        return []
    return [
        f"{task.title}: these curves are of training episodes, and say nothing of the data that was held out with "
        f"{' and '.join(held_out)}. For that, give --metric evaluation."
    ]


def _rows_of(run: RecordedRun, metric: str) -> tuple[np.ndarray, str]:
    if metric in RETURNS:
        return (run.episodes, "episodes") if metric == "training" else (run.evaluations, "evaluations")
    rows = run.scalars.get(metric, run.scalars.get(OTHER_NAMES.get(metric, metric), np.empty((0, 2))))
    if metric.startswith(EPISODE_TAGS) and run.played_by is not None and len(rows):
        # Runs of format 2 logged the episodes that ended first, which are the short ones.
        firsts = run.episodes[np.unique(run.played_by, return_index=True)[1], 0]
        rows = rows[rows[:, 0] >= min(firsts.max(initial=0), rows[-1, 0])]
    return rows, f"points of {metric}"


def _run_curve(run: RecordedRun, metric: str, window: int, max_steps: int | None, notes: list[str]) -> RunCurve | None:
    rows, kind = _rows_of(run, metric)
    limit = max_steps or np.inf
    steps, values = rows.T  # column by column, since picking millions of whole rows is several times slower
    reached_limit = bool((steps >= limit).any())
    if reached_limit:
        steps, values = steps[steps <= limit], values[steps <= limit]
    finite = np.isfinite(values)
    if not finite.all():
        notes.append(f"{run.path}: left out {(~finite).sum()} of {len(steps)} {kind}, whose value is not finite.")
        steps, values = steps[finite], values[finite]
    if not len(steps):
        reason = f"up to step {max_steps:,}" if reached_limit else f"(status: {run.status})"
        notes.append(f"Left out {run.path}: it has no {kind} {reason}.")
        return None
    if len(steps) < window:
        notes.append(f"{run.path}: its score is the mean of only {len(steps)} of {window} {kind}.")
    if metric == "training" and run.played_by is not None:
        values = recent_returns(values, run.played_by[: len(finite)][finite], run.envs, window)
        if np.isnan(values[-1]):
            notes.append(f"Left out {run.path}: some of its envs finished no episode, so only short ones have ended.")
            return None
        steps, values = steps[~np.isnan(values)], values[~np.isnan(values)]
    elif window > 1:
        values = pd.Series(values).rolling(window, min_periods=1).mean().to_numpy()
    last_at_step = np.append(steps[1:] > steps[:-1], True)  # several envs can end an episode at one step
    return RunCurve(run, steps[last_at_step], values[last_at_step], reached_limit)


def _on_grid(method: MethodRuns, trials: list[RunCurve], grid: np.ndarray, metric: str) -> MethodCurves:
    values = [np.interp(grid, trial.steps, trial.values, left=np.nan, right=np.nan) for trial in trials]
    lines = pd.DataFrame(np.column_stack(values), index=pd.Index(grid, name="step"))

    # Trials with one budget end their last episodes a little apart. That is not an early stop, and a mean over
    # that ragged end would leap about as trials drop out, so the mean ends with the first of them.
    longest_episode = 0 if metric == "evaluation" else max(np.diff(each.steps).max(initial=0) for each in trials)
    furthest = max(trial.last_step for trial in trials)
    full_length = furthest - min(2 * longest_episode, 0.1 * furthest)
    end = min(trial.last_step for trial in trials if trial.last_step >= full_length)
    stopped = [
        trial
        for trial in trials
        if not trial.reached_limit and (trial.last_step < end or trial.unfinished or trial.run.status == "solved")
    ]
    # The trials that have a point first are those with short episodes, so the mean waits for all.
    start = max(trial.steps[0] for trial in trials)
    covered = lines.loc[start : max(start, end)].dropna(how="all")
    band = pd.DataFrame({"mean": covered.mean(axis=1), "std": covered.std(axis=1), "runs": covered.count(axis=1)})
    return MethodCurves(method, trials, stopped, lines, band)
