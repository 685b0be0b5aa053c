"""When a run's tables reach the disk."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from lightning.pytorch import Callback, Trainer

from lightning_rl.callbacks.protocol import AgentView
from lightning_rl.utils.errors import RunError
from lightning_rl.utils.growing_files import GrowingFile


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
