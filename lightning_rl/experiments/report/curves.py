"""Learning curves: smoothing, the common step grid, and the mean over trials."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lightning_rl.experiments.report.grouping import MethodRuns, Task
from lightning_rl.experiments.report.runs import RecordedRun

GRID_POINTS = 500
UNFINISHED = ("running", "interrupted", "failed")


@dataclass(frozen=True)
class RunCurve:
    """One run's curve, up to the step limit."""

    run: RecordedRun
    steps: np.ndarray
    returns: np.ndarray
    reached_limit: bool

    @property
    def score(self) -> float:
        return float(self.returns[-1])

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
    def measure(self) -> str:
        if self.metric == "evaluation":
            return "Evaluation return"
        return "Training return" + (f" (mean of {self.window} episodes)" if self.window > 1 else "")

    @property
    def unit(self) -> str:
        return "Updates" if self.task.dataset else "Env steps"


def task_curves(task: Task, metric: str, window: int, max_steps: int | None, notes: list[str]) -> TaskCurves | None:
    """None if no run of the task has anything to plot."""
    if metric == "auto":
        has_episodes = any(len(run.episodes) for method in task.methods for run in method.runs)
        metric = "training" if has_episodes else "evaluation"
    groups = []
    for method in task.methods:
        trials = [trial for run in method.runs if (trial := _run_curve(run, metric, window, max_steps, notes))]
        if trials:
            groups.append((method, trials))
    if not groups:
        return None
    # Each trial's ends are on the grid, so that its line stops exactly where it did, however short it is.
    ends = [step for _, trials in groups for trial in trials for step in trial.steps[[0, -1]]]
    grid = np.union1d(np.linspace(0, max(ends), GRID_POINTS + 1).round(), ends).astype(int)
    return TaskCurves(task, metric, window, [_on_grid(method, trials, grid, metric) for method, trials in groups])


def _run_curve(run: RecordedRun, metric: str, window: int, max_steps: int | None, notes: list[str]) -> RunCurve | None:
    rows, kind = (run.episodes, "episodes") if metric == "training" else (run.evaluations, "evaluations")
    limit = max_steps or np.inf
    steps, returns = rows.T  # column by column, since picking millions of whole rows is several times slower
    reached_limit = bool((steps >= limit).any())
    if reached_limit:
        steps, returns = steps[steps <= limit], returns[steps <= limit]
    finite = np.isfinite(returns)
    if not finite.all():
        notes.append(f"{run.path}: left out {(~finite).sum()} of {len(steps)} {kind}, whose return is not finite.")
        steps, returns = steps[finite], returns[finite]
    if not len(steps):
        reason = f"up to step {max_steps:,}" if reached_limit else f"(status: {run.status})"
        notes.append(f"Left out {run.path}: it has no {kind} {reason}.")
        return None
    if metric == "training":
        if len(steps) < window:
            notes.append(f"{run.path}: its score is the mean of only {len(steps)} of {window} episodes.")
        returns = pd.Series(returns).rolling(window, min_periods=1).mean().to_numpy()
    last_at_step = np.append(steps[1:] > steps[:-1], True)  # several envs can end an episode at one step
    return RunCurve(run, steps[last_at_step], returns[last_at_step], reached_limit)


def _on_grid(method: MethodRuns, trials: list[RunCurve], grid: np.ndarray, metric: str) -> MethodCurves:
    values = [np.interp(grid, trial.steps, trial.returns, left=np.nan, right=np.nan) for trial in trials]
    lines = pd.DataFrame(np.column_stack(values), index=pd.Index(grid, name="step"))

    # Trials with one budget end their last episodes a little apart. That is not an early stop, and a mean over
    # that ragged end would leap about as trials drop out, so the mean ends with the first of them.
    longest_episode = max(np.diff(trial.steps).max(initial=0) for trial in trials) if metric == "training" else 0
    furthest = max(trial.last_step for trial in trials)
    full_length = furthest - min(2 * longest_episode, 0.1 * furthest)
    end = min(trial.last_step for trial in trials if trial.last_step >= full_length)
    stopped = [
        trial
        for trial in trials
        if not trial.reached_limit and (trial.last_step < end or trial.unfinished or trial.run.status == "solved")
    ]
    covered = lines.loc[:end].dropna(how="all")
    band = pd.DataFrame({"mean": covered.mean(axis=1), "std": covered.std(axis=1), "runs": covered.count(axis=1)})
    return MethodCurves(method, trials, stopped, lines, band)
