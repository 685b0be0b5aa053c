"""Which method gets furthest on HalfCheetah for its env steps, and which for its CPU time? It resumes.

    python benchmarks/few_steps.py --out runs/few_steps

It prints each config's row of the score table, and writes few-steps.png. Other options go to `fit`.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.ticker import EngFormatter

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.score_parts.commands import make_parser, train
from benchmarks.scores import print_table
from lightning_rl.callbacks.diagnostics.scene import new_figure
from lightning_rl.runs.folder import RunPaths, read_summary

CONFIGS = {
    "TD3": "td3/halfcheetah",
    "SAC": "sac/halfcheetah",
    "TD7": "td7/small",
    "XQC": "xqc/small",
    "FlashSAC": "flash_sac/small",
}


def draw(runs: dict[str, list[Path]], path: Path) -> None:
    """A line is the median of the seeds' evaluations, and a band their range."""
    figure = new_figure(10, 3.8)
    by_steps, by_seconds = figure.subplots(1, 2, sharey=True)
    for index, (name, config) in enumerate(CONFIGS.items()):
        tables = [pd.read_csv(RunPaths(run).evaluations) for run in runs[config]]
        steps, returns = tables[0]["step"].to_numpy(), np.stack([table["mean"] for table in tables])
        pace = np.median([summary["cpu_seconds"] / summary["steps"] for summary in map(read_summary, runs[config])])
        for axes, places in ((by_steps, steps), (by_seconds, steps * pace)):
            axes.fill_between(places, returns.min(axis=0), returns.max(axis=0), color=f"C{index}", alpha=0.12, lw=0)
            axes.plot(places, np.median(returns, axis=0), color=f"C{index}", label=name)
    by_steps.set(xlabel="env steps", ylabel="evaluation return on HalfCheetah", xlim=(0, None))
    by_steps.xaxis.set_major_formatter(EngFormatter(sep=""))
    by_seconds.set(xlabel="CPU seconds", xlim=(0, None))
    by_seconds.legend(frameon=False, loc="lower right", ncols=2)
    figure.savefig(path)


def main() -> None:
    arguments, options = make_parser(__doc__, seeds=3).parse_known_args()
    runs = train(list(CONFIGS.values()), arguments.out, arguments, options)
    print_table(runs)
    draw(runs, arguments.out / "few-steps.png")


if __name__ == "__main__":
    main()
