"""The policies that a user names for a comparison, and the one env that they can all be played in."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, groupby
from pathlib import Path
from typing import Any

from lightning_rl.agent.agent import Agent
from lightning_rl.experiments.policies import find_policy, is_saved, name_of, saved_env
from lightning_rl.runs.checkpoint import SECTION, read_checkpoint
from lightning_rl.runs.folder import RunPaths
from lightning_rl.utils.credentials import hidden
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.paths import as_path

MUST_AGREE = ("env", "env_kwargs", "wrappers", "max_episode_steps", "eval_scenarios")
EVERY_ARGUMENT = "env_kwargs.*"  # among the settings that a caller names, if it drops them all


@dataclass
class Entrant:
    """One agent, or one for each seed of a folder of trials."""

    name: str
    agents: list[Agent]
    paths: list[Path] = field(default_factory=list)  # of each agent, if they were saved
    notes: list[str] = field(default_factory=list)


def find_entrants(policies: Sequence[Any] | Mapping[str, Any]) -> list[Entrant]:
    if not isinstance(policies, Sequence | Mapping) or isinstance(policies, str):
        raise InputError(f"Give the policies as a list, or as a dict by name, not as {policies!r}.")
    named = policies.items() if isinstance(policies, Mapping) else map(_with_name, policies)
    entrants = [entrant for name, policy in named for entrant in _entrants_of(hidden(str(name)), policy)]
    if len(entrants) < 2:
        raise InputError("compare needs two policies or more. `random` can be one of them.")
    taken: set[str] = set()
    for entrant in entrants:
        spellings = (f"{entrant.name} ({number})" if number > 1 else entrant.name for number in count(1))
        entrant.name = next(name for name in spellings if name not in taken)
        taken.add(entrant.name)
    return entrants


def shared_env(
    entrants: Sequence[Entrant], given_env: str | None = None, named: Collection[str] = ()
) -> dict[str, Any] | None:
    """The evaluation env of the runs among them, as a config's `data`. Only what the caller sets may differ.

    Args:
        given_env: The env that the caller sets.
        named: The settings that it sets, with `env_kwargs.key` for each argument of the env.
    """
    envs = {path: saved_env(path, given_env, named) for entrant in entrants for path in entrant.paths}
    if not envs:
        return None
    (first_path, shared), *others = envs.items()
    ours = _terms(shared["init_args"], named)
    for path, other in others:
        theirs = _terms(other["init_args"], named)
        for name in (name for name in ours | theirs if ours.get(name) != theirs.get(name)):
            raise InputError(
                f"The runs were not evaluated alike: {name} is {ours.get(name, 'not set')!s:.200} for {first_path}, "
                f"but {theirs.get(name, 'not set')!s:.200} for {path}. Say which to compare them on, with "
                f"--data.{name.partition('.')[0]}, or in Python with `data`."
            )
    if len({env["init_args"].get("action_masks") for env in envs.values()}) > 1:
        shared["init_args"].pop("action_masks", None)  # each run then plays as it was trained
    logged = [key for env in envs.values() for key in env["init_args"].get("log_info", ())]
    limits = {key: most for env in envs.values() for key, most in env["init_args"].get("cost_limits", {}).items()}
    for path, env in envs.items():
        if not env["init_args"].get("cost_limits", {}).items() <= limits.items():
            raise InputError(
                f"The runs had different cost limits: {env['init_args']['cost_limits']} for {path}, but also {limits}. "
                "Say which to judge them by, with --data.cost_limits, or in Python with `data`."
            )
    joined = {"log_info": list(dict.fromkeys(logged))} | ({"cost_limits": limits} if limits else {})
    return shared | {"init_args": shared["init_args"] | joined}


def _with_name(policy: Any) -> tuple[str, Any]:
    """Text may be NAME=POLICY, unless that is a folder, as those of `trials --vary` are."""
    found = isinstance(policy, str) and not is_saved(policy) and re.fullmatch(r"([^=:/\\]+)=(.+)", policy)
    return (found[1], found[2]) if found else (name_of(policy), policy)


def _terms(settings: dict[str, Any], named: Collection[str]) -> dict[str, Any]:
    terms = {name: settings[name] for name in MUST_AGREE if name in settings}
    arguments = {f"env_kwargs.{key}": value for key, value in terms.pop("env_kwargs", {}).items()}
    terms |= {} if EVERY_ARGUMENT in named else arguments
    return {name: value for name, value in terms.items() if name not in named}


def _entrants_of(name: str, policy: Any) -> list[Entrant]:
    if not is_saved(policy):
        return [Entrant(name, [find_policy(policy)])]
    path = as_path(policy)
    runs = [] if RunPaths(path).checkpoints.is_dir() else sorted(path.rglob(RunPaths().config.name))
    folders = sorted((config.parent for config in runs if config.parent != path), key=lambda run: run.parts[:-1])
    if not folders:
        return [Entrant(name, [find_policy(path)], [path])]
    # `trials` gives each method a folder of its own.
    methods = {parent: list(seeds) for parent, seeds in groupby(folders, key=lambda run: run.parent)}
    return [
        _seeds_of(name if len(methods) == 1 else f"{name.rstrip('/')}/{parent.relative_to(path).as_posix()}", seeds)
        for parent, seeds in methods.items()
    ]


def _seeds_of(name: str, folders: list[Path]) -> Entrant:
    runs = [folder for folder in folders if RunPaths(folder).best.is_file()]
    if not runs:
        raise InputError(f"No run in {folders[0].parent} has a checkpoint yet.")
    first, *others = map(_method_of, runs)
    for run, method in zip(runs[1:], others, strict=True):
        for setting in (setting for setting in first if first[setting] != method.get(setting, first[setting])):
            raise InputError(
                f"{runs[0]} and {run} are not seeds of one method: they differ in {setting}. Name the runs one by one."
            )
    notes = [hidden(f"{each} has no checkpoint, and is left out of {name}.") for each in folders if each not in runs]
    return Entrant(name, list(map(find_policy, runs)), runs, notes)


def _method_of(run: Path) -> dict[str, Any]:
    section = read_checkpoint(run)[SECTION]
    data = (section["data"] or {}).get("settings", {})
    learned_from = {name: data.get(name) for name in ("env", "env_kwargs", "dataset")}
    return {"algorithm": section["algorithm"], **section["settings"], "compile": None, **learned_from}
