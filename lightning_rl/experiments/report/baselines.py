"""Hand-written policies as level lines, from the episodes that the runs were evaluated on."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning_rl.experiments.report import monitor
from lightning_rl.experiments.report.curves import RETURNS, TaskCurves
from lightning_rl.experiments.report.runs import RecordedRun
from lightning_rl.experiments.report.settings import ENV_SETTINGS, HELD_OUT_SETTINGS
from lightning_rl.runs.config import read_run_config, settings_in
from lightning_rl.runs.folder import read_summary
from lightning_rl.utils.errors import InputError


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
        if runs[0].algorithm != monitor.ALGORITHM:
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
    try:
        means = Episodes.of(play_episodes(agent, _data_of(run))).means("")
    except InputError as error:
        raise InputError(f"{policy} cannot play the episodes of {run.path}. {error}") from error
    key = "/return" if metric in RETURNS else f"/{metric.partition('/')[2]}"
    if key not in means:
        raise InputError(f"The episodes of {policy} have no {key[1:]}, so it cannot be drawn for {metric}.")
    return means[key]


def _data_of(run: RecordedRun) -> Any:
    from lightning_rl.data.env_data import EnvData
    from lightning_rl.data.multi_agent_data import MultiAgentData
    from lightning_rl.data.offline_data import OfflineData
    from lightning_rl.runs.trust import named_code, require_trusted
    from lightning_rl.utils.plain_values import left_out

    saved = settings_in(read_run_config(run.path), "data")
    kind = OfflineData if run.dataset else MultiAgentData if "agent_ids" in saved else EnvData
    settings = {name: value for name, value in saved.items() if name in kind.setting_types}
    if settings.get("env") and run.dataset:
        settings["dataset"] = None  # it is not needed, and may have moved
    if lacking := [name for name, value in settings.items() if left_out(value)]:
        raise InputError(f"Its {lacking[0]} held a Python object or a credential, which config.yaml lacks.")
    require_trusted(run.path, named_code({"data": settings}))
    return kind(**settings)
