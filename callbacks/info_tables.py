"""`episodes_info.csv` and `evaluations_info.csv`, for a run with `log_info`."""

import csv
import io
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from lightning.pytorch import Trainer

from lightning_rl.callbacks.growing_tables import GrowingTables
from lightning_rl.callbacks.protocol import AgentView
from lightning_rl.envs.batched.base import INFO
from lightning_rl.runs.folder import EPISODE_COLUMNS, EVALUATION_COLUMNS, RunPaths
from lightning_rl.utils.growing_files import GrowingFile
from lightning_rl.utils.messages import spreadsheet_text


class InfoTables(GrowingTables):
    """The run's two tables again, with a column for each logged key. Those keep their three, which programs rely on."""

    def on_train_start(self, trainer: Trainer, pl_module: AgentView) -> None:
        run, progress = pl_module.run, pl_module.progress
        self._keys, self._episodes = run.data.log_info, len(progress.episodes)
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
