"""Sorting runs into tasks and methods, and naming those, by their settings or as the user chose."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lightning_rl.experiments.report.runs import MONITOR_ALGORITHM, RecordedRun, with_later_settings
from lightning_rl.experiments.report.settings import differing_names
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.messages import printable

LONGEST_SETTINGS_IN_LABEL = 40
# All that a config records of such envs and datasets.
ANONYMOUS = {"<object partial>", "<object <lambda>>", "<object arrays>"}


@dataclass(frozen=True)
class MethodRuns:
    """Runs that differ only in their seed."""

    label: str
    differences: str  # the settings that set it apart from other methods with its algorithm
    runs: list[RecordedRun]
    is_renamed: bool = False  # by the user


@dataclass(frozen=True)
class Task:
    """The methods that were run on one env and dataset."""

    title: str
    env: str | None
    dataset: str | None
    methods: list[MethodRuns]


def group_runs(runs: list[RecordedRun], notes: list[str]) -> list[Task]:
    groups: dict[tuple, dict[tuple, list[RecordedRun]]] = defaultdict(lambda: defaultdict(list))
    for run in with_later_settings(runs):
        # Nothing says that two unnamed envs are the same, so only runs that were kept together share a plot.
        place = None if _is_named(run.env, run.dataset) else run.settings.get("folder", str(run.path.resolve().parent))
        groups[run.env, run.dataset, place][run.algorithm, frozenset(run.settings.items())].append(run)

    tasks = []
    for (env, dataset, place), by_method in groups.items():
        title = ", ".join(filter(None, [env, dataset])) or "Unnamed env"
        title += f" in {Path(place).name}" if place else ""
        methods = _name_methods([_without_copies(group, notes) for group in by_method.values()])
        tasks.append(Task(title, env, dataset, methods))
        notes.extend(_doubts(tasks[-1]))
    return sorted(tasks, key=lambda task: task.title)


def _is_named(env: str | None, dataset: str | None) -> bool:
    return bool(env or dataset) and not {env, dataset} & ANONYMOUS


def _without_copies(runs: list[RecordedRun], notes: list[str]) -> list[RecordedRun]:
    """A copied folder, or a seed that was run twice, is no new evidence. The one that got furthest stays."""
    kept: list[RecordedRun] = []
    for run in sorted(runs, key=lambda run: (-len(run.episodes), -len(run.evaluations))):
        origin = (run.seed, run.started)
        twins = [other for other in kept if (other.seed, other.started) == origin != (None, None)]
        if original := next((twin for twin in twins if _repeats(run, twin)), None):
            notes.append(f"Left out {run.path}: it repeats {original.path}.")
            continue
        if twins and run.seed is not None:
            notes.append(f"{run.path} and {twins[0].path} share their settings and seed, yet differ. Both count.")
        kept.append(run)
    return [run for run in runs if run in kept]


def _repeats(run: RecordedRun, longer: RecordedRun) -> bool:
    pairs = [(run.episodes, longer.episodes), (run.evaluations, longer.evaluations)]
    return all(np.array_equal(rows, more_rows[: len(rows)], equal_nan=True) for rows, more_rows in pairs)


def _name_methods(groups: list[list[RecordedRun]]) -> list[MethodRuns]:
    methods = []
    for runs in groups:
        algorithm = runs[0].algorithm
        rivals = [group for group in groups if group[0].algorithm == algorithm]
        names = differing_names([group[0].settings for group in rivals])
        position = rivals.index(runs)
        if algorithm == MONITOR_ALGORITHM:
            detail = _shortest_names([Path(group[0].settings["folder"]) for group in rivals])[position]
        else:
            detail = _details(rivals, names)[position] if names else ""
        label = f"{algorithm} ({detail})" if detail else algorithm
        methods.append(MethodRuns(label, _describe(runs[0], dict(zip(names, names, strict=True))), runs))
    return methods


def _details(rivals: list[list[RecordedRun]], names: list[str]) -> list[str]:
    """What tells apart methods of one algorithm: their settings if those are short, else their folders."""
    short_names = {name: name.removeprefix("model.").removeprefix("data.") for name in names}
    details = [_describe(group[0], short_names) for group in rivals]
    if len(set(details)) == len(details) and max(map(len, details)) <= LONGEST_SETTINGS_IN_LABEL:
        return details
    folders = []
    for group in rivals:
        folder = Path(os.path.commonpath([run.path.resolve() for run in group]))
        folders.append(folder.parent if folder.name == f"seed_{group[0].seed}" else folder)
    details = _shortest_names(folders)
    return [f"{detail} #{index + 1}" if details.count(detail) > 1 else detail for index, detail in enumerate(details)]


def _shortest_names(folders: list[Path]) -> list[str]:
    """As few trailing parts of each path as keep different paths different."""
    depth = 1
    while len({folder.parts[-depth:] for folder in folders}) < len(set(folders)):
        depth += 1
    return [Path(*folder.parts[-depth:]).as_posix() for folder in folders]


def _describe(run: RecordedRun, names: dict[str, str]) -> str:
    """A setting may be one value in one method, and have parts in another, such as a schedule's `lr.start`."""

    def has_other_form(name: str) -> bool:
        return any(name.startswith(f"{own}.") or own.startswith(f"{name}.") for own in run.settings)

    return ", ".join(f"{names[name]}={run.settings.get(name, 'unset')}" for name in names if not has_other_form(name))


def _doubts(task: Task) -> list[str]:
    """Where the grouping rests on an assumption that the reader should check."""
    doubts = []
    own = [method.runs[0] for method in task.methods if method.runs[0].algorithm != MONITOR_ALGORITHM]
    if "data.env_module" in differing_names([run.settings for run in own]):
        doubts.append(f"{task.title}: methods differ in data.env_module, so their returns may not be comparable.")
    if not _is_named(task.env, task.dataset):
        advice = "Runs in this folder are assumed to share one." if own else "Name it with --monitor_env."
        doubts.append(f"{task.title}: the env or dataset has no recorded name. {advice}")
    for method in task.methods:
        if method.runs[0].algorithm == MONITOR_ALGORITHM and len(method.runs) > 1:
            doubts.append(
                f"{task.title}, {method.label}: monitor files record no settings. These {len(method.runs)} runs "
                "count as seeds of one method because their names differ only in a final number."
            )
    return doubts


def relabel(tasks: list[Task], labels: Sequence[Sequence[str]], policies: Sequence[str]) -> list[Task]:
    """Each label is a present name, or a method's folder, and the new text. Named methods come first, in that order."""
    names = list(dict.fromkeys(name for task in tasks for name in (*(each.label for each in task.methods), task.title)))
    names += policies
    for name, text in labels:
        if not text.strip():
            raise InputError(f"--label needs a text for {printable(name)}.")
        if name not in names and not any(_is_called(method, name) for task in tasks for method in task.methods):
            known = "; ".join(map(printable, names))
            raise InputError(f"--label: {printable(name)} is no method, env or folder of runs. The names are: {known}")
    return [_relabel_task(task, labels) for task in tasks]


def _relabel_task(task: Task, labels: Sequence[Sequence[str]]) -> Task:
    renamed, others = [], list(task.methods)
    for name, text in labels:
        for method in (method for method in task.methods if _is_called(method, name)):
            if method not in others:
                raise InputError(f"--label names {printable(method.label)} twice.")
            others.remove(method)
            renamed.append(replace(method, label=text, is_renamed=True))
    texts = [method.label for method in renamed + others]
    for text in (text for text in texts if texts.count(text) > 1):
        raise InputError(f"--label would give several methods on {printable(task.title)} the name {printable(text)}.")
    title = next((text for name, text in labels if name == task.title), task.title)
    return replace(task, title=title, methods=renamed + others)


def _is_called(method: MethodRuns, name: str) -> bool:
    folder = Path(name).resolve()
    return name == method.label or (
        bool(name) and all(run.path.resolve().is_relative_to(folder) for run in method.runs)
    )
