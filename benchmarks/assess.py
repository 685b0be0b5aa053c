"""How often `assess` is right, on policies whose true return a simulator gives.

    python benchmarks/assess.py [--seed 0] [--tasks tank cliff] [--hopper hopper-medium-v2-10k.hdf5]

A verdict is wrong unless the true difference has its sign. One within two standard errors of 0 counts as no difference.
"""

import argparse
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from lightning import Trainer, seed_everything

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import lightning_rl
from benchmarks.assess_parts.tasks import LONG, TASKS, Task
from lightning_rl.configs import find_config
from lightning_rl.data.datasets import read_dataset
from lightning_rl.data.streams.dataset import LoggedRows
from lightning_rl.experiments.assess.episodes import LoggedEpisodes
from lightning_rl.experiments.assess.evidence import Study
from lightning_rl.experiments.assess.verdict import BETTER, WORSE, Judgement, check_log, judge
from lightning_rl.spaces.actions import Actions
from lightning_rl.spaces.observations import Observations
from lightning_rl.utils.config_files import read_yaml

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
    env = read_yaml(find_config("bc/hopper"))["data"]["init_args"]["env"]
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


def outcome(judgement: Judgement, gain: float, error: float) -> dict[str, bool]:
    truth, interval = BETTER if gain > 2 * error else WORSE if gain < -2 * error else None, judgement.difference
    counts = {"policies": True, "truly better": truth == BETTER}
    for verdict in (BETTER, WORSE):
        said = judgement.verdict == verdict
        counts |= {f"said {verdict}": said, f"{verdict}, wrongly": said and truth != verdict}
    return counts | {
        "cannot tell": judgement.verdict not in (BETTER, WORSE),
        "intervals": interval is not None,
        "that hold the truth": interval is not None and interval.low - error <= gain <= interval.high + error,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tasks", nargs="*", default=list(TASKS), choices=list(TASKS), metavar="NAME")
    parser.add_argument("--hopper", nargs="+", type=Path, default=[], metavar="FILE")
    options = parser.parse_args()
    outcomes = defaultdict(list)
    for name in [*options.tasks, *options.hopper]:
        seed_everything(options.seed, verbose=False)
        kind, task = TASKS.get(name, (LONG, None))
        log, cases = simulated(task, np.random.default_rng(options.seed)) if task else hopper(name)
        checks, start = check_log(log.rows.dataset), time.process_time()
        study = Study(log) if all(check.passed for check in checks) else None
        print(f"{name}: {len(log.rewards):,} rows, fitted in {time.process_time() - start:.1f} s of CPU")
        for actions, gain, error in cases:
            judgement = judge(checks, study and study.evidence(actions))
            found, counts = judgement.difference, outcome(judgement, gain, error)
            failed = ", ".join(check.name for check in judgement.checks if not check.passed)
            detail = f"{found.value:.3g} ({found.low:.3g} to {found.high:.3g})" if found else f"fails {failed}"
            print(f"  true gain {gain:9.3g}  {judgement.verdict:11}  {detail}", flush=True)
            outcomes[kind].append(counts)
    outcomes["all"] = [counts for group in outcomes.values() for counts in group]
    columns = list(outcomes["all"][0])
    print(f"\n| Logs | {' | '.join(columns)} |\n|{'---|' * (1 + len(columns))}")
    for kind, group in outcomes.items():
        print(f"| {kind} | {' | '.join(str(sum(counts[column] for counts in group)) for column in columns)} |")


if __name__ == "__main__":
    main()
