"""Offline algorithms on D4RL subsets: normalised score of the final checkpoint over 10 episodes. It resumes.

    python benchmarks/offline.py FOLDER_OF_HDF5_FILES --out runs/offline [--methods tsrl bc] [fit options]

Files are named as D4RL names its datasets, such as hopper-medium-v2-10k.hdf5. A method is a folder of shipped configs,
one for each task, or one config for all, such as rebrac/small_log. The first method is compared with the others.
"""

import argparse
import statistics
import sys
from pathlib import Path

from lightning import Trainer
from scipy import stats

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.score_parts.commands import make_parser, train
from lightning_rl import OfflineData, load
from lightning_rl.configs import find_config
from lightning_rl.data.datasets import read_dataset
from lightning_rl.envs.d4rl_scores import normalized_score
from lightning_rl.utils.config_files import read_yaml

SHORTEST_TIMED_OUT = 998  # D4RL's export drops a step or two of a 1000-step episode


def task_of(file: Path) -> str:
    return file.name.partition("-")[0]


def env_of(file: Path) -> str:
    return read_yaml(find_config(f"bc/{task_of(file)}"))["data"]["init_args"]["env"]


def own_score(file: Path) -> float | None:
    """Over the episodes that fell or ran to the time limit; the other stretches were cut short by sub-sampling."""
    dataset = read_dataset(file)
    complete = dataset.terminals[dataset.ends] | (dataset.episode_lengths() >= SHORTEST_TIMED_OUT)
    return normalized_score(env_of(file), float(dataset.episode_returns()[complete].mean()))


def scores_of(method: str, file: Path, arguments: argparse.Namespace, options: list[str]) -> list[float]:
    config = method if "/" in method else f"{method}/{task_of(file)}"
    source = [f"--data.dataset={file}", f"--data.env={env_of(file)}"]
    runs = train([config], arguments.out / file.stem, arguments, [*source, *options])[config]
    trainer, data = Trainer(accelerator="cpu", logger=False, enable_progress_bar=False), OfflineData(env=env_of(file))
    results = [trainer.test(load(run / "checkpoints/last.ckpt"), data, verbose=False) for run in runs]
    return [tested["test/normalized_score"] for [tested] in results]


def cell(scores: list[float]) -> str:
    """The mean ± the sample standard deviation over seeds. One seed has no deviation."""
    mean = f"{statistics.fmean(scores):.1f}"
    return f"{mean} ± {statistics.stdev(scores):.1f}" if len(scores) > 1 else mean


def lead(ours: list[float], theirs: list[float]) -> str:
    """The difference of two means over seeds, with Welch's 95% interval."""
    low, high = stats.ttest_ind(ours, theirs, equal_var=False).confidence_interval()
    return f"{statistics.fmean(ours) - statistics.fmean(theirs):+.1f} ({low:+.1f} to {high:+.1f})"


def main() -> None:
    parser = make_parser(__doc__, seeds=3)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--methods", nargs="+", default=["tsrl", "td3bc", "iql", "bc"])
    arguments, options = parser.parse_known_args()
    files, methods = sorted(arguments.folder.glob("*.hdf5")), arguments.methods
    if not files:
        parser.error(f"{arguments.folder} holds no .hdf5 file")
    scores = {(method, file): scores_of(method, file, arguments, options) for method in methods for file in files}
    print(f"| Dataset | The data | {' | '.join(methods)} |\n|{'---|' * (2 + len(methods))}")
    for file in files:
        cells = (cell(scores[each, file]) for each in methods)
        print(f"| {file.stem} | {own_score(file):.1f} | {' | '.join(cells)} |")
    by_seed = [
        [statistics.fmean(row) for row in zip(*(scores[each, file] for file in files), strict=True)] for each in methods
    ]
    cells = (cell(means) for means in by_seed)
    print(f"| Mean | {statistics.fmean(own_score(file) or 0 for file in files):.1f} | {' | '.join(cells)} |")
    if len(arguments.seeds) > 1:
        for method, means in zip(methods[1:], by_seed[1:], strict=True):
            print(f"\n{methods[0]} minus {method}, with a 95% interval: {lead(by_seed[0], means)}")


if __name__ == "__main__":
    main()
