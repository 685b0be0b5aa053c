"""`episodes.csv` and `evaluations.csv`."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from lightning.pytorch import Callback, Trainer

from lightning_rl.callbacks.protocol import AgentView
from lightning_rl.runs.folder import EPISODE_COLUMNS, EVALUATION_COLUMNS, RunPaths
from lightning_rl.runs.tables import episode_lines, evaluation_lines, listed, read_episodes
from lightning_rl.utils.errors import RunError
from lightning_rl.utils.files import set_aside
from lightning_rl.utils.growing_files import GrowingFile


class EpisodeTables(Callback):
    """Appends each finished episode and evaluation. A resumed run first cuts the tables back to its checkpoint."""

    _paths: RunPaths | None = None  # on the rank that writes, while it trains

    def on_train_start(self, trainer: Trainer, pl_module: AgentView) -> None:
        progress, episodes = pl_module.progress, pl_module.progress.episodes
        assert pl_module.run.folder is not None
        paths, self._thinned = RunPaths(pl_module.run.folder), pl_module.run.data.is_batched
        self._episode_table, self._evaluation_table = GrowingFile(paths.episodes), GrowingFile(paths.evaluations)
        self._paths = paths if trainer.is_global_zero else None
        self._episodes, self._evaluations = len(episodes), len(progress.evaluations)
        rows = listed(episodes, 0, thinned=self._thinned)
        if episodes.first:
            rows = pl_module.ranks.gather(self._earlier_rows(trainer, pl_module) if self._paths else rows)[0]
            if len(rows) == len(episodes):
                episodes.recall(rows)
        if self._paths:
            self._episode_table.write(f"{','.join(EPISODE_COLUMNS)}\n{episode_lines(rows)}")
            self._evaluation_table.write(f"{','.join(EVALUATION_COLUMNS)}\n{evaluation_lines(progress.evaluations)}")

    def on_train_batch_end(self, trainer: Trainer, pl_module: AgentView, *_: Any) -> None:
        self._append_episodes(pl_module)

    def on_validation_end(self, trainer: Trainer, pl_module: AgentView) -> None:
        evaluations = pl_module.progress.evaluations
        if self._paths and len(evaluations) > self._evaluations:
            self._evaluation_table.append(evaluation_lines(evaluations[self._evaluations :]))
            self._evaluations = len(evaluations)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: AgentView, checkpoint: dict[str, Any]) -> None:
        if self._paths:  # the checkpoint relies on the table, so that must reach the disk first
            self._append_episodes(pl_module)
            self._flush(sync=True)

    def on_train_end(self, trainer: Trainer, pl_module: AgentView) -> None:
        self._flush()

    def on_exception(self, trainer: Trainer, pl_module: AgentView, exception: BaseException) -> None:
        with suppress(RunError):  # the disk may be the cause
            self._flush()

    def teardown(self, trainer: Trainer, pl_module: AgentView, stage: str) -> None:
        self._paths = None

    def _flush(self, *, sync: bool = False) -> None:
        if self._paths:
            self._episode_table.flush(sync=sync)
            self._evaluation_table.flush()

    def _append_episodes(self, agent: AgentView) -> None:
        episodes = agent.progress.episodes
        if self._paths and len(episodes) > self._episodes:
            self._episode_table.append(episode_lines(listed(episodes, self._episodes, thinned=self._thinned)))
            self._episodes = len(episodes)

    def _earlier_rows(self, trainer: Trainer, agent: AgentView) -> np.ndarray:
        """From the table beside the checkpoint, or else the one that is here."""
        assert self._paths is not None
        source, own = trainer.ckpt_path and RunPaths.around(trainer.ckpt_path), self._paths.episodes
        for path in [source.episodes, own] if source else [own]:
            if (rows := read_episodes(path, agent.progress, thinned=self._thinned)) is not None:
                return rows
        kept = ""
        if own.exists():
            kept = f" The one that was here is now {set_aside(own).name}."
        warnings.warn(
            f"The run's {own.name} is missing or does not match the checkpoint, so the new one starts at "
            f"episode {agent.progress.episodes.first + 1:,}. What is learned is not affected.{kept}",
            stacklevel=2,
        )
        return listed(agent.progress.episodes, 0, thinned=self._thinned)
