"""`episodes.csv` and `evaluations.csv`."""

import warnings
from pathlib import Path

import numpy as np
from lightning.pytorch import Trainer

from lightning_rl.callbacks.growing_tables import GrowingTables
from lightning_rl.callbacks.protocol import AgentView
from lightning_rl.runs.folder import EPISODE_COLUMNS, EVALUATION_COLUMNS, RunPaths
from lightning_rl.runs.tables import episode_lines, evaluation_lines, read_episodes
from lightning_rl.utils.files import set_aside
from lightning_rl.utils.growing_files import GrowingFile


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
