"""The DAC paper's experiment: do options help when one DeepMind Control task gives way to another? It resumes.

    python benchmarks/transfer.py --out runs/transfer

It prints a table for each pair of tasks, and writes transfer.png. Other options go to `fit`.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import yaml
from scipy import stats

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.offline import lead
from benchmarks.score_parts.commands import make_parser, train
from lightning_rl.callbacks.diagnostics.scene import new_figure
from lightning_rl.runs.checkpoint import read_checkpoint
from lightning_rl.runs.folder import RunPaths

PAIRS = {
    "Cartpole": "cartpole: balance, then balance_sparse",
    "Reacher": "reacher: easy, then hard",
    "Cheetah": "cheetah: run, then backward",
    "Fish": "fish: upright, then downleft",
    "WalkerSquat": "walker: squat, then stand",
    "WalkerWalk": "walker: walk, then backward",
}
METHODS = {"DAC": ("dac/transfer", "tab:orange"), "PPO": ("ppo/transfer", "0.3")}
OWN_BUDGETS = {"Cartpole": ["--data.steps=160000", "--data.env_kwargs={switch_after: 160}"]}  # its steps cost more
POINTS = 60  # of a curve


class Returns(NamedTuple):
    """Of training episodes on each task, as [seed, episode]."""

    first: np.ndarray
    second: np.ndarray

    def scores(self) -> dict[str, np.ndarray]:
        first_end, second_end = (task[:, -max(1, task.shape[1] // 5) :] for task in self)
        return {
            "First task, last fifth": first_end.mean(axis=1),
            "Second task, all episodes": self.second.mean(axis=1),
            "Second task, last fifth": second_end.mean(axis=1),
        }


def read_returns(runs: list[Path]) -> Returns:
    data = yaml.safe_load(RunPaths(runs[0]).config.read_text())["data"]
    settings = data.get("init_args", data)
    switch, envs = settings["env_kwargs"]["switch_after"], settings["num_envs"]
    switch += -switch % envs  # the envs start their episodes together
    returns = np.stack([pd.read_csv(RunPaths(run).episodes)["return"] for run in runs])
    if not 0 < switch < returns.shape[1]:
        sys.exit(f"error: {runs[0]} played {returns.shape[1]:,} episodes, but the task switches after {switch:,}.")
    return Returns(returns[:, :switch], returns[:, switch:])


def margin(scores: np.ndarray) -> np.ndarray:
    """Half of Student's 95% interval for the mean of the seeds, which lie along the first axis."""
    return stats.t.ppf(0.975, len(scores) - 1) * stats.sem(scores)


def print_table(pair: str, returns: dict[str, Returns], dac_runs: list[Path]) -> None:
    ours, flat = (returns[name].scores() for name in METHODS)
    print(f"| {PAIRS[pair]} | DAC | PPO | DAC's lead |\n|---|---|---|---|")
    for title in ours:
        cells = (f"{scores[title].mean():.0f} ± {margin(scores[title]):.0f}" for scores in (ours, flat))
        print(f"| {title} | {' | '.join(cells)} | {lead(list(ours[title]), list(flat[title]))} |")
    usage = [read_checkpoint(RunPaths(run).last)["callbacks"]["OptionUsage"]["history"][-1] for run in dac_runs]
    durations = ", ".join(f"{each['steps_per_switch']:.1f}" for each in usage)
    print(f"\nSteps between DAC's switches of option at the end, by seed: {durations}\n")


def draw(results: dict[str, dict[str, Returns]], path: Path) -> None:
    figure = new_figure(4.5 * len(results), 3.5)
    for axes, (pair, returns) in zip(figure.subplots(1, len(results), squeeze=False)[0], results.items(), strict=True):
        for name, (_, colour) in METHODS.items():
            rows = np.hstack(returns[name])
            bins = np.array_split(np.arange(rows.shape[1]), min(POINTS, rows.shape[1]))
            episodes = [each.mean() + 0.5 for each in bins]
            binned = np.stack([rows[:, each].mean(axis=1) for each in bins], axis=1)
            mean, half = binned.mean(axis=0), margin(binned)
            axes.fill_between(episodes, mean - half, mean + half, color=colour, alpha=0.15, linewidth=0)
            axes.plot(episodes, mean, color=colour, label=name)
        axes.axvline(returns["DAC"].first.shape[1], color="0.6", linewidth=1)
        axes.set(title=PAIRS[pair], xlabel="episode", ylabel="training return", xlim=(0, rows.shape[1]), ylim=(0, None))
        axes.legend(frameon=False)
    figure.savefig(path)


def main() -> None:
    parser = make_parser(__doc__, seeds=5)
    parser.add_argument(
        "--pairs", nargs="+", choices=PAIRS, default=["Cheetah", "Cartpole"], help="(default: Cheetah Cartpole)"
    )
    arguments, extra = parser.parse_known_args()
    if len(arguments.seeds) < 2:
        parser.error("an interval needs two seeds or more")
    configs, results = [config for config, _ in METHODS.values()], {}
    for pair in arguments.pairs:
        options = [f"--data.env=lightning_rl/{pair}Transfer-v0", *OWN_BUDGETS.get(pair, []), *extra]
        runs = train(configs, arguments.out / pair, arguments, options)
        results[pair] = {name: read_returns(runs[config]) for name, config in zip(METHODS, configs, strict=True)}
        print_table(pair, results[pair], runs["dac/transfer"])
    draw(results, arguments.out / "transfer.png")


if __name__ == "__main__":
    main()
