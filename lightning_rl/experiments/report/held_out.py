"""The held-out losses of runs without an env. They are drawn but never ranked, since they are no scores."""

from dataclasses import replace

from lightning_rl.experiments.report.curves import task_curves
from lightning_rl.experiments.report.grouping import Task
from lightning_rl.experiments.report.scalars import scalar_tags
from lightning_rl.experiments.report.scores import Result

PREFIX = "held_out/"
CAUTION = (
    "These runs had no env, and so have no return. A loss that keeps rising shows divergence or memorising, but a "
    "lower one does not mean a better policy, and different algorithms' losses do not compare. To judge a policy from "
    "its log, use `lightning-rl assess`."
)


def held_out_losses(task: Task, window: int | None, max_steps: int | None, notes: list[str]) -> list[Result]:
    """One result for each loss, with the methods that have it. None for a task that has returns."""
    if any(len(run.episodes) or len(run.evaluations) for method in task.methods for run in method.runs):
        return []
    logged = [{tag for run in method.runs for tag in scalar_tags(run.path)} for method in task.methods]
    results = []
    for tag in sorted({tag for tags in logged for tag in tags if tag.startswith(PREFIX)}):
        methods = [method for method, tags in zip(task.methods, logged, strict=True) if tag in tags]
        if curves := task_curves(replace(task, methods=methods), tag, window, max_steps, notes):
            results.append(Result(curves, ranking=[], comparisons=[], baselines=[]))
    return results
