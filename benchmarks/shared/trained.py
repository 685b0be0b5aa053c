"""Rows that train a config with several seeds, and judge each seed's last and best checkpoints."""

import argparse
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gymnasium

from benchmarks.results.records import ROOT, digest
from benchmarks.shared.commands import trials
from benchmarks.shared.rows import Figures, Row
from lightning_rl import Agent, EnvData, MultiAgentData, load
from lightning_rl.acting.player import PlayPlan
from lightning_rl.configs import shipped_configs
from lightning_rl.data.mixed_log import READING_SETTINGS
from lightning_rl.runs.folder import RunPaths, read_summary
from lightning_rl.utils.config_files import read_yaml

EPISODES = 20
# Every other setting is kept, so a new one that changes the task needs no entry here.
LEFT_OUT = (*READING_SETTINGS, "eval_seed", "eval_scenarios")  # a log is not needed, and those episodes are not fresh

Settings = dict[str, Any]  # of a run's data
Judge = Callable[[Agent, Settings], dict[str, float]]
Run = Sequence[str]  # a shipped config or a file of the repository, and then options of `fit`
Plan = Callable[[Path, int, argparse.Namespace], list[Run]]  # makes a seed's inputs in the folder; gives its runs


def task_of(settings: Settings, **changes: Any) -> EnvData:
    """The env that a run evaluates in, with the time limit that it is registered with, if there is one."""
    kind = MultiAgentData if "agent_ids" in settings else EnvData
    kept = {name: value for name, value in settings.items() if name in kind.setting_types and name not in LEFT_OUT}
    spec = gymnasium.registry.get((kept.get("eval_env") or kept["env"]).rpartition(":")[2])
    return kind(**kept | ({"max_episode_steps": None} if spec and spec.max_episode_steps else {}) | changes)


def tested(agent: Agent, settings: Settings, **changes: Any) -> dict[str, float]:
    """The means of what `test` would print."""
    data = task_of(settings, **changes)
    data.test_plan = PlayPlan(EPISODES)
    return agent.evaluator.test(data)


def mean_return(agent: Agent, settings: Settings, **changes: Any) -> dict[str, float]:
    return {"Return": tested(agent, settings, **changes)["test/return"]}


def spread(values: list[float]) -> list[float]:
    return [statistics.median(values), min(values), max(values)]


def deviation(values: list[float]) -> list[float]:
    return [statistics.fmean(values), statistics.stdev(values)] if len(values) > 1 else values


def file_of(config: str) -> str:
    return f"configs/{config}.yaml" if config in shipped_configs() else config


def train(run: Run, out: Path, seeds: list[int], options: argparse.Namespace) -> list[Path]:
    arguments = [f"--config={ROOT / file_of(run[0])}", *run[1:], f"--trainer.accelerator={options.device}"]
    return trials([*arguments, *options.fit], out, seeds, options.jobs)


def judged(run: Path, checkpoint: str, judge: Judge) -> dict[str, float]:
    paths = RunPaths(run)
    return judge(load(getattr(paths, checkpoint)), read_yaml(paths.config)["data"]["init_args"])


def trained(
    table: str,
    seconds: float,
    plan: Run | Plan,
    judge: Judge = mean_return,
    seeds: int = 3,
    summary: Callable[[list[float]], list[float]] = spread,
) -> Row:
    """Where a plan gives a seed several runs, its figure is their mean."""

    def measure(folder: Path, options: argparse.Namespace) -> Figures:
        if callable(plan):
            plans = {seed: plan(folder / f"inputs_{seed}", seed, options) for seed in options.seeds}
            configs = [run[0] for runs in plans.values() for run in runs]
            by_seed = [
                [train(run, folder / f"task_{index}_{seed}", [seed], options)[0] for index, run in enumerate(runs)]
                for seed, runs in plans.items()
            ]
        else:
            configs, by_seed = plan[:1], [[run] for run in train(plan, folder, options.seeds, options)]
        measures: dict[str, dict[str, list[float]]] = {}
        for checkpoint in ("last", "best"):
            found = [[judged(run, checkpoint, judge) for run in runs] for runs in by_seed]
            for name in found[0][0]:
                values = [statistics.fmean(each[name] for each in runs) for runs in found]
                measures.setdefault(name, {})[checkpoint] = [float(f"{value:.5g}") for value in summary(values)]
        summaries = [read_summary(run) for runs in by_seed for run in runs]
        return {
            "steps": summaries[0]["budget"],
            "seconds": round(statistics.median(each["cpu_seconds"] for each in summaries), 1),
            "measures": measures,
            "configs": {file: digest(file) for file in map(file_of, configs)},
        }

    return Row(table, seconds, measure, seeds, takes_gpu=True)
