"""The ALH paper's toy experiment, with its settings, stopped after 5,000 updates. It resumes.

    python benchmarks/multi_norm.py --out runs/multi_norm

It prints a table and writes multi-norm.png. Other options go to `fit`: the whole experiment is --data.steps 2e6.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.score_parts.commands import make_parser, train
from lightning_rl.callbacks.diagnostics.scene import new_figure
from lightning_rl.envs.multi_norm import HARD_STARTS, HIGH, LOW, reward
from lightning_rl.runs.folder import read_summary

STEPS = 30_000
CONFIGS = {
    "TD3": "td3/multinorm_{}",
    "DDPG": "ddpg/multinorm_{}",
    "ALH-g": "alh/multinorm_{}_g",
    "ALH-a": "alh/multinorm_{}_a",
}
YARDSTICKS = {"optimum": 36.05, "always right": -6.27, "always left": -11.27}  # expected returns from uniform starts

Results = dict[str, np.ndarray]  # one row for each seed


def read(runs: list[Path]) -> Results:
    """The last evaluation's return, and the arrays of multi_norm.npz."""
    arrays = [dict(np.load(run / "multi_norm.npz")) for run in runs]
    returns = np.array([read_summary(run)["last_evaluation"]["mean"] for run in runs])
    return {name: np.stack([each[name] for each in arrays]) for name in arrays[0]} | {"return": returns}


def row(mode: str, method: str, results: dict[str, Results]) -> str:
    returns, last = results[method]["return"], results[method]["last_states"][:, -1]
    left, right = (int(exits.all(axis=1).sum()) for exits in (last < LOW, last > HIGH))
    chance = "" if method == "TD3" else f"{stats.ttest_ind(returns, results['TD3']['return'], equal_var=False)[1]:.2f}"
    spread = f"{returns.mean():.1f} ± {returns.std(ddof=1):.1f}"
    sides = f"{left}, {right}, {len(last) - left - right}"
    return f"| {mode} | {method} | {spread} | {returns.max():.1f} | {chance} | {sides} |"


def draw_returns(axes: Axes, results: dict[str, Results]) -> None:
    for place, each in enumerate(results.values()):
        axes.plot(place + np.linspace(-0.25, 0.25, len(each["return"])), each["return"], "o", markersize=4)
    for name, value in YARDSTICKS.items():
        axes.axhline(value, color="0.6", linestyle=":")
        axes.annotate(name, (len(results) + 0.25, value), ha="right", va="bottom", fontsize="small", color="0.35")
    axes.set_xticks(range(len(results)), list(results))
    axes.set(ylabel="return of each seed", xlim=(-0.5, len(results) + 0.3))
    axes.margins(y=0.1)


def draw_states(axes: Any, results: dict[str, Results]) -> None:
    """The diagnostics of the last evaluation, averaged over seeds."""
    value, visited, stored = axes
    for method, each in results.items():
        value.plot(each["sweep_states"][0], each["value_sweep"][:, -1].mean(axis=0), label=method)
        visited.stairs(each["state_histogram"][:, -1].mean(axis=0), each["histogram_edges"][0])
        stored.stairs(each["buffer_density"].mean(axis=0), each["buffer_edges"][0])
    states = np.arange(LOW, HIGH + 1)
    rewards = reward(states)
    value.plot(states, (rewards - rewards.min()) / np.ptp(rewards), "k--", linewidth=1, label="reward")
    stored.axvspan(*HARD_STARTS, color="0.9", zorder=0)
    value.set(ylabel="learned value, scaled")
    visited.set(ylabel="density in evaluation")
    stored.set(ylabel="density in replay", xlabel="state; grey marks the hard starts", yscale="log")


def main() -> None:
    parser = make_parser(__doc__, seeds=10)
    arguments, options = parser.parse_known_args()
    if len(arguments.seeds) < 2:
        parser.error("A comparison needs two seeds or more.")
    names = {mode: {method: config.format(mode) for method, config in CONFIGS.items()} for mode in ("hard", "easy")}
    configs = [config for each in names.values() for config in each.values()]
    runs = train(configs, arguments.out, arguments, [f"--data.steps={STEPS}", *options])
    figure = new_figure(10, 9)
    grid = figure.subplots(4, 2, sharey="row", height_ratios=(3, 2, 2, 2))
    print("| Mode | Method | Return | Best seed | p against TD3 | Seeds that leave left, right, neither |")
    print("|---|---|---|---|---|---|")
    for (mode, configs_of), column in zip(names.items(), grid.T, strict=True):
        results = {method: read(runs[config]) for method, config in configs_of.items()}
        print("\n".join(row(mode, method, results) for method in results))
        column[0].set_title(f"MultiNorm, {mode}")
        draw_returns(column[0], results)
        draw_states(column[1:], results)
    figure.legend(*grid[1, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(arguments.out / "multi-norm.png")


if __name__ == "__main__":
    main()
