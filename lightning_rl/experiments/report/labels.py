"""Giving methods and envs the names that the user chose."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lightning_rl.experiments.report.grouping import MethodRuns, Task
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.messages import printable


def relabel(tasks: list[Task], labels: Sequence[Sequence[str]], policies: Sequence[str]) -> list[Task]:
    """Each label is a present name, or a method's folder, and the new text. Named methods come first, in that order."""
    names = list(dict.fromkeys(name for task in tasks for name in (*(each.label for each in task.methods), task.title)))
    names += policies
    for name, text in labels:
        if not text.strip():
            raise InputError(f"--label needs a text for {printable(name)}.")
        if name not in names and not any(_is_named(method, name) for task in tasks for method in task.methods):
            known = "; ".join(map(printable, names))
            raise InputError(f"--label: {printable(name)} is no method, env or folder of runs. The names are: {known}")
    return [_relabel_task(task, labels) for task in tasks]


def _relabel_task(task: Task, labels: Sequence[Sequence[str]]) -> Task:
    renamed, others = [], list(task.methods)
    for name, text in labels:
        for method in (method for method in task.methods if _is_named(method, name)):
            if method not in others:
                raise InputError(f"--label names {printable(method.label)} twice.")
            others.remove(method)
            renamed.append(replace(method, label=text, is_renamed=True))
    texts = [method.label for method in renamed + others]
    for text in (text for text in texts if texts.count(text) > 1):
        raise InputError(f"--label would give several methods on {printable(task.title)} the name {printable(text)}.")
    title = next((text for name, text in labels if name == task.title), task.title)
    return replace(task, title=title, methods=renamed + others)


def _is_named(method: MethodRuns, name: str) -> bool:
    folder = Path(name).resolve()
    return name == method.label or (
        bool(name) and all(run.path.resolve().is_relative_to(folder) for run in method.runs)
    )
