"""The text of `episodes.csv` and `evaluations.csv`, and reading the first back when a run resumes."""

import io
import warnings
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from lightning_rl.runs.folder import RunPaths
from lightning_rl.runs.progress import Evaluation, Progress
from lightning_rl.utils.files import latest

THINNED_FROM = 1_000_000  # beyond so many episodes, a batched run's table of format 2 lists only a sample


def episode_lines(rows: np.ndarray) -> str:
    steps, lengths = rows[:, ::2].astype(np.int64).T.tolist()
    values = tuple(chain.from_iterable(zip(steps, rows[:, 1].tolist(), lengths, strict=True)))
    return "%d,%r,%d\n" * len(rows) % values  # at once, which takes half the time of a line at a time


def evaluation_lines(evaluations: Sequence[Evaluation]) -> str:
    return "".join(f"{step},{mean!r},{std!r}\n" for step, mean, std in evaluations)


def read_episodes(path: Path, progress: Progress) -> np.ndarray | None:
    """The table's rows up to the run's step; None unless they lead up to the episodes that the run remembers."""
    try:
        text = latest(path).read_text(encoding="utf-8-sig")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "loadtxt: input contained no data")
            # A killed run may have left half a line.
            whole = io.StringIO(text if text.count(",", text.rfind("\n") + 1) == 2 else text[: text.rfind("\n") + 1])
            rows = np.loadtxt(whole, delimiter=",", skiprows=1, ndmin=2).reshape(-1, 3)
    except (OSError, ValueError):
        return None
    rows, episodes = rows[: np.searchsorted(rows[:, 0], progress.steps, side="right")], progress.episodes
    newest = episodes.since(0)
    shared = rows[np.searchsorted(rows[:, 0], newest[0, 0]) :]
    is_sample = len(episodes) > THINNED_FROM and np.isin(shared[:, 0], newest[:, 0]).all()
    if not (is_sample or np.array_equal(shared[:, ::2], newest[-len(shared) :, ::2])):
        return None
    return np.concatenate([rows[: len(rows) - len(shared)], newest])  # whose returns no spreadsheet has rounded


def recall_episodes(checkpoint: Path, progress: Progress) -> None:
    """Give a loaded run the episodes that its checkpoint lacks, if the table beside that has them all."""
    paths = RunPaths.around(checkpoint)
    rows = read_episodes(paths.episodes, progress) if paths and progress.episodes.first else None
    if rows is not None and len(rows) == len(progress.episodes):
        progress.episodes.recall(rows)
