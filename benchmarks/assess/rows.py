"""A verdict is wrong unless the true difference has its sign. One within two standard errors of 0 counts as none.

python -m benchmarks assess verdicts --logs FOLDER [--tasks tank cliff] [--seed 1]
"""

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from lightning import Trainer, seed_everything

import lightning_rl
from benchmarks.assess.tasks import LONG, TASKS, Task
from benchmarks.offline.logs import env_of, file_of
from benchmarks.shared.rows import Figures, Row
from lightning_rl.data.datasets import read_dataset
from lightning_rl.data.streams.dataset import LoggedRows
from lightning_rl.experiments.assess.episodes import LoggedEpisodes
from lightning_rl.experiments.assess.evidence import Study
from lightning_rl.experiments.assess.verdict import BETTER, WORSE, Judgement, check_log, judge
from lightning_rl.spaces.actions import Actions
from lightning_rl.spaces.observations import Observations

HOPPER = "hopper-medium"

# A policy's actions in the log's states, its true gain over the behaviour, and that gain's standard error.
Case = tuple[torch.Tensor, float, float]


def simulated(task: Task, random: np.random.Generator) -> tuple[LoggedEpisodes, Iterator[Case]]:
    table = task.play(task.behavior, task.episodes, random)
    dataset, states, rules = read_dataset(table), table["observations"], list(task.policies)
    observations = Observations(Discrete(task.states) if task.states else dataset.infer_spaces()[0])
    actions = Actions(Discrete(task.choices) if task.choices else Box(-1, 1, dataset.actions.shape[1:]))
    log = LoggedEpisodes(LoggedRows(dataset, np.arange(len(dataset)), observations, actions, 1.0))
    if task.states and task.steps == 1:
        totals, counts = np.zeros((2, task.states, task.choices))
        np.add.at(totals, (states[:, 0], table["actions"]), table["rewards"])
        np.add.at(counts, (states[:, 0], table["actions"]), 1)
        rules.append(lambda state: (totals / counts.clip(1)).argmax(axis=1)[state[:, 0]])

    def returns(act: Any) -> np.ndarray:
        played = task.play(act, max(400, 100_000 // task.steps), random)
        return np.bincount(played["episode"], played["rewards"])

    def cases() -> Iterator[Case]:
        logged = returns(task.behavior)
        for rule in rules:
            own = returns(lambda state, _, rule=rule: rule(task.seen(state)))
            chosen = torch.tensor(rule(states)).reshape(log.actions.shape).to(log.actions.dtype)
            error = np.sqrt((own.var() + logged.var()) / len(own))
            yield chosen if task.choices else chosen.clamp(-1, 1), own.mean() - logged.mean(), error

    return log, cases()


def hopper(file: Path) -> tuple[LoggedEpisodes, Iterator[Case]]:
    """Briefly trained agents, against the mean return of the file's episodes."""
    env = env_of(HOPPER)
    log = LoggedEpisodes(lightning_rl.OfflineData(file, env=env).split(1.0)[0])

    def cases() -> Iterator[Case]:
        for name, updates in [("BC", 100), ("BC", 2000), ("TD3BC", 1000), ("IQL", 1000)]:
            agent = getattr(lightning_rl, name)(hidden=[64, 64], lr=1e-3, compile=False)
            trainer = Trainer(
                logger=False,
                enable_checkpointing=False,
                enable_progress_bar=False,
                enable_model_summary=False,
                accelerator="cpu",
            )
            trainer.fit(agent, lightning_rl.OfflineData(file, updates, env=env, eval_episodes=0))
            [result] = trainer.test(agent, lightning_rl.OfflineData(file, env=env), verbose=False)
            error = float(log.returns.std()) / len(log.returns) ** 0.5
            yield log.actions_of(agent), result["test/return"] - float(log.returns.mean()), error

    return log, cases()


def outcome(judgement: Judgement, gain: float, error: float) -> dict[str, int]:
    truth, interval = BETTER if gain > 2 * error else WORSE if gain < -2 * error else None, judgement.difference
    is_decided = judgement.verdict in (BETTER, WORSE)
    return {
        "Right": int(judgement.verdict == truth),
        "Wrong": int(is_decided and judgement.verdict != truth),
        "Cannot tell": int(not is_decided),
        "intervals": int(interval is not None),
        "held": int(interval is not None and interval.low - error <= gain <= interval.high + error),
    }


def measure(folder: Path, options: argparse.Namespace) -> Figures:
    parser, names = argparse.ArgumentParser(), [HOPPER, *TASKS]
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tasks", nargs="+", default=names, choices=names)
    chosen, counts = parser.parse_args(options.fit), defaultdict[str, Counter[str]](Counter)
    for name in chosen.tasks:
        seed_everything(chosen.seed, verbose=False)
        kind, task = TASKS.get(name, (LONG, None))
        log, cases = simulated(task, np.random.default_rng(chosen.seed)) if task else hopper(file_of(name, options))
        checks = check_log(log.rows.dataset)
        study = Study(log) if all(check.passed for check in checks) else None
        for actions, gain, error in cases:
            judgement = judge(checks, study and study.evidence(actions))
            print(f"{name}: {judgement.verdict}, where the true gain is {gain:.3g}", file=sys.stderr)
            counts[kind].update(outcome(judgement, gain, error))
    return {"counts": {kind: dict(each) for kind, each in sorted(counts.items())}}


ROWS = {"verdicts": Row("verdicts", 400, measure)}
