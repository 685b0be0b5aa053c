"""The Option-Critic paper's experiment: do options recover sooner when Four Rooms' goal moves? It resumes.

    python benchmarks/moved_goal.py --out runs/moved_goal

It prints two tables, and writes moved-goal.png and the first seed's option maps. Other options go to `fit`.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.score_parts.commands import make_parser, train
from lightning_rl import Agent
from lightning_rl.callbacks.diagnostics.four_rooms_maps import measure_maps
from lightning_rl.callbacks.diagnostics.scene import new_figure
from lightning_rl.envs.four_rooms import CELLS, DOORWAYS
from lightning_rl.experiments.report.statistics import Estimate, interquartile_mean
from lightning_rl.runs.checkpoint import read_checkpoint
from lightning_rl.runs.folder import RunPaths

MOVE, EPISODES, BIN = 1000, 2000, 20
BEFORE, RECOVERY, AFTER = slice(900, MOVE), slice(MOVE, 1200), slice(1900, EPISODES)
# name: config, options (None for PPO), colour
METHODS = {
    "Option-Critic": ("option_critic/fourrooms_moved", 4, "tab:blue"),
    "Option-Critic, one option": ("option_critic/fourrooms_moved", 1, "tab:blue"),
    "DAC": ("dac/fourrooms_moved", 4, "tab:orange"),
    "DAC, one option": ("dac/fourrooms_moved", 1, "tab:orange"),
    "PPO": ("ppo/fourrooms_moved", None, "0.3"),
}
WITH_OPTIONS = ("Option-Critic", "DAC")
COMPARISONS = {
    "Steps saved against one option": "+.1f",
    "Steps saved against PPO": "+.1f",
    "Share of the busiest option": ".2f",
    "Steps between switches": ".1f",
    "β at doorways, less β elsewhere": "+.3f",
}


def episode_lengths(run: Path) -> np.ndarray:
    lengths = pd.read_csv(RunPaths(run).episodes)["length"].to_numpy()
    if len(lengths) < EPISODES:
        sys.exit(f"error: {run} finished {len(lengths):,} of {EPISODES:,} episodes. Give a larger --data.steps.")
    return lengths[:EPISODES]


def cell(estimate: Estimate, style: str) -> str:
    interval = " ({} to {})".format(*(format(end, style) for end in estimate.interval)) if estimate.interval else ""
    return f"{estimate.value:{style}}{interval}"


def print_lengths(lengths: dict[str, np.ndarray]) -> None:
    windows = (BEFORE, RECOVERY, AFTER)
    titles = " | ".join(f"{window.start + 1:,} to {window.stop:,}" for window in windows)
    print(f"| Steps an episode, in episodes | {titles} |\n|---|---|---|---|")
    for name, rows in lengths.items():
        print(f"| {name} | {' | '.join(cell(interquartile_mean(rows[:, each].mean(1)), '.1f') for each in windows)} |")


def option_use(run: Path) -> tuple[float, float, float]:
    """At the run's end: the busiest option's share, steps between switches, and β at doorways less β elsewhere."""
    checkpoint = read_checkpoint(RunPaths(run).last)
    usage = checkpoint["callbacks"]["OptionUsage"]["history"][-1]
    termination = measure_maps(Agent.from_checkpoint(checkpoint)).termination
    near = np.abs(CELLS[:, None] - CELLS[list(DOORWAYS.values())]).sum(axis=-1).min(axis=-1) <= 1
    largest = max(usage[f"share_{option}"] for option in range(len(termination)))
    return largest, usage["steps_per_switch"], termination[:, near].mean() - termination[:, ~near].mean()


def print_comparisons(lengths: dict[str, np.ndarray], runs: dict[str, list[Path]]) -> None:
    columns = []
    for name in WITH_OPTIONS:
        # Seed by seed, since the seed decides where the goal goes.
        saved = [(lengths[rival] - lengths[name])[:, RECOVERY].mean(1) for rival in (f"{name}, one option", "PPO")]
        columns.append([*saved, *zip(*map(option_use, runs[name]), strict=True)])
    print(f"\n| | {' | '.join(WITH_OPTIONS)} |\n|---|---|---|")
    for (title, style), *values in zip(COMPARISONS.items(), *columns, strict=True):
        print(f"| {title} | {' | '.join(cell(interquartile_mean(each), style) for each in values)} |")


def draw(lengths: dict[str, np.ndarray], path: Path) -> None:
    figure = new_figure(8, 4)
    axes, episodes = figure.subplots(), np.arange(BIN / 2, EPISODES, BIN)
    for name, rows in lengths.items():
        _, options, colour = METHODS[name]
        binned = rows.reshape(len(rows), -1, BIN).mean(axis=-1)
        axes.fill_between(episodes, *np.percentile(binned, [25, 75], axis=0), color=colour, alpha=0.1, linewidth=0)
        axes.plot(episodes, np.median(binned, axis=0), "--" if options == 1 else "-", color=colour, label=name)
    axes.axvline(MOVE, color="0.6", linewidth=1)
    axes.set(yscale="log", xlabel=f"episode; the goal moves after {MOVE:,}", ylabel="steps to the goal")
    axes.set(xlim=(0, EPISODES), title=f"Four Rooms: median and quartiles of {len(lengths['PPO'])} seeds")
    axes.legend(frameon=False)
    figure.savefig(path)


def main() -> None:
    arguments, extra = make_parser(__doc__, seeds=10).parse_known_args()
    runs = {}
    for name, (config, options, _) in METHODS.items():
        out = arguments.out / "one_option" if options == 1 else arguments.out
        runs[name] = train([config], out, arguments, [f"--model.options={options}"] * bool(options) + extra)[config]
    lengths = {name: np.stack([episode_lengths(run) for run in each]) for name, each in runs.items()}
    print_lengths(lengths)
    print_comparisons(lengths, runs)
    draw(lengths, arguments.out / "moved-goal.png")
    for name in WITH_OPTIONS:
        shutil.copy(runs[name][0] / "pictures/option_maps.png", arguments.out / f"{name.lower()}-maps.png")


if __name__ == "__main__":
    main()
