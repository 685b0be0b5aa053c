"""`episodes.csv` and `evaluations.csv`, and for a run with `log_info` their two `_info` tables."""

import csv
import io
import math
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from lightning.pytorch import Callback, Trainer

from lightning_rl.callbacks.protocol import AgentView
from lightning_rl.envs.batched.base import INFO
from lightning_rl.runs.folder import EPISODE_COLUMNS, EVALUATION_COLUMNS, RunPaths
from lightning_rl.runs.progress import Evaluation, Progress
from lightning_rl.utils.errors import RunError
from lightning_rl.utils.files import latest, set_aside
from lightning_rl.utils.growing_files import GrowingFile
from lightning_rl.utils.messages import spreadsheet_text

THINNED_FROM = 1_000_000  # beyond so many episodes, a batched run's table of format 2 lists only a sample


class GrowingTables(Callback):
    """A table of episodes and one of evaluations, which a subclass opens and appends to."""

    _tables: Sequence[GrowingFile] = ()  # on the rank that writes, while it trains

    def on_train_batch_end(self, trainer: Trainer, pl_module: AgentView, *_: Any) -> None:
        self._append_episodes(pl_module)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: AgentView, checkpoint: dict[str, Any]) -> None:
        self._append_episodes(pl_module)
        self._flush(sync=True)  # the checkpoint relies on the tables, so they must reach the disk first

    def on_train_end(self, trainer: Trainer, pl_module: AgentView) -> None:
        self._flush()

    def on_exception(self, trainer: Trainer, pl_module: AgentView, exception: BaseException) -> None:
        with suppress(RunError):  # the disk may be the cause
            self._flush()

    def teardown(self, trainer: Trainer, pl_module: AgentView, stage: str) -> None:
        self._tables = ()

    def _flush(self, *, sync: bool = False) -> None:
        for table in self._tables:
            table.flush(sync=sync)

    def _append_episodes(self, agent: AgentView) -> None:
        raise NotImplementedError


class EpisodeTables(GrowingTables):
    """Appends each finished episode and evaluation. A resumed run first cuts the tables back to its checkpoint."""

    def on_train_start(self, trainer: Trainer, pl_module: AgentView) -> None:
        progress, episodes = pl_module.progress, pl_module.progress.episodes
        assert pl_module.run.folder is not None
        paths = RunPaths(pl_module.run.folder)
        self._tables = (GrowingFile(paths.episodes), GrowingFile(paths.evaluations)) if trainer.is_global_zero else ()
        self._episodes, self._evaluations = len(episodes), len(progress.evaluations)
        rows = episodes.since(0)
        if episodes.first:
            rows = self._earlier_rows(trainer, pl_module, paths.episodes) if self._tables else rows
            rows = pl_module.ranks.gather(rows)[0]
            if len(rows) == len(episodes):
                episodes.recall(rows)
        if self._tables:
            self._tables[0].write(f"{','.join(EPISODE_COLUMNS)}\n{episode_lines(rows)}")
            self._tables[1].write(f"{','.join(EVALUATION_COLUMNS)}\n{evaluation_lines(progress.evaluations)}")

    def on_validation_end(self, trainer: Trainer, pl_module: AgentView) -> None:
        evaluations = pl_module.progress.evaluations
        if self._tables and len(evaluations) > self._evaluations:
            self._tables[1].append(evaluation_lines(evaluations[self._evaluations :]))
            self._evaluations = len(evaluations)

    def _append_episodes(self, agent: AgentView) -> None:
        episodes = agent.progress.episodes
        if self._tables and len(episodes) > self._episodes:
            self._tables[0].append(episode_lines(episodes.since(self._episodes)))
            self._episodes = len(episodes)

    def _earlier_rows(self, trainer: Trainer, agent: AgentView, own: Path) -> np.ndarray:
        """From the table beside the checkpoint, or else the one that is here."""
        source = trainer.ckpt_path and RunPaths.around(trainer.ckpt_path)
        for path in [source.episodes, own] if source else [own]:
            if (rows := read_episodes(path, agent.progress)) is not None:
                return rows
        kept = ""
        if own.exists():
            kept = f" The one that was here is now {set_aside(own).name}."
        warnings.warn(
            f"The run's {own.name} is missing or does not match the checkpoint, so the new one starts at "
            f"episode {agent.progress.episodes.first + 1:,}. What is learned is not affected.{kept}",
            stacklevel=2,
        )
        return agent.progress.episodes.since(0)


class InfoTables(GrowingTables):
    """The run's two tables again, with a column for each logged key. Those keep their three, which programs rely on."""

    def on_train_start(self, trainer: Trainer, pl_module: AgentView) -> None:
        run, progress = pl_module.run, pl_module.progress
        self._keys, self._episodes = run.data.logged_keys, len(progress.episodes)
        self._evaluations = len(progress.evaluations)
        if not (self._keys and run.folder and trainer.is_global_zero):
            return
        paths = RunPaths(run.folder)
        source = (trainer.ckpt_path and RunPaths.around(trainer.ckpt_path)) or paths
        names = [spreadsheet_text(INFO + key) for key in self._keys]
        self._tables = (
            _taken_up(paths.episodes_info, source.episodes_info, [*EPISODE_COLUMNS, *names], progress.steps),
            _taken_up(paths.evaluations_info, source.evaluations_info, [*EVALUATION_COLUMNS, *names], progress.steps),
        )

    def on_validation_batch_end(self, trainer: Trainer, pl_module: AgentView, outputs: Any, *_: Any, **__: Any) -> None:
        evaluations = pl_module.progress.evaluations
        if self._tables and len(evaluations) > self._evaluations:
            self._tables[1].append(_lines([[*evaluations[-1], *(outputs.get(f"eval/{key}") for key in self._keys)]]))
            self._evaluations = len(evaluations)

    def _append_episodes(self, agent: AgentView) -> None:
        episodes = agent.progress.episodes
        if not self._tables or len(episodes) == self._episodes:
            return
        rows = episodes.since(self._episodes)
        rows = np.column_stack([rows, *(episodes.given_since(self._episodes, key) for key in self._keys)])
        self._tables[0].append(
            _lines([int(step), total, int(length), *rest] for step, total, length, *rest in rows.tolist())
        )
        self._episodes = len(episodes)


def _taken_up(path: Path, earlier: Path, header: list[str], step: int) -> GrowingFile:
    """With the earlier table's rows up to this step, in the present columns."""
    text = GrowingFile(earlier).read() if step else ""
    rows = csv.DictReader(io.StringIO(text[: text.rfind("\n") + 1]))  # a killed run may have left half a line
    try:
        rows.fieldnames = [spreadsheet_text(name) for name in rows.fieldnames or ()]
        kept = [[row.get(name) for name in header] for row in rows if float(row["step"]) <= step]
    except (KeyError, TypeError, ValueError, csv.Error):
        kept = []
    table = GrowingFile(path)
    table.write(_lines([header, *kept]))
    return table


def _lines(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    cells = ([None if isinstance(cell, float) and math.isnan(cell) else cell for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue()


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
