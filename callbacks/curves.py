"""Returns, losses and speed, sent to the Trainer's loggers against the run's own steps."""

import time
import warnings
from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from tensorboard.compat.proto.event_pb2 import Event, SessionLog

from lightning_rl.callbacks.protocol import AgentView
from lightning_rl.runs.progress import Progress
from lightning_rl.utils.settings import Count, checked


def tensorboard_writers(trainer: Trainer) -> list[Any]:
    loggers = trainer.loggers if trainer.is_global_zero else []
    return [logger.experiment for logger in loggers if isinstance(logger, TensorBoardLogger)]


class Curves(Callback):
    """Logs the means since the previous point.

    Args:
        every: Steps between points. By default a hundredth of the budget, and at most 1000.
    """

    def __init__(self, every: int | None = None) -> None:
        self.every = checked("every", every, Count | None)

    def on_train_start(self, trainer: Trainer, pl_module: AgentView) -> None:
        progress = pl_module.progress
        self._interval = self.every or max(1, min(1000, progress.budget // 100))
        self._episodes, self._step, self._time = len(progress.episodes), _step_of(progress), time.perf_counter()
        self._unchecked_keys = pl_module.run.data.log_info
        self._sparse_keys: set[str] = set()
        if self._step:
            # A killed run logged beyond its checkpoint. This event makes TensorBoard drop those points.
            for writer in tensorboard_writers(trainer):
                writer._get_file_writer().add_event(
                    Event(session_log=SessionLog(status=SessionLog.START)), self._step + 1
                )

    def on_train_batch_end(self, trainer: Trainer, pl_module: AgentView, *_: Any) -> None:
        if _step_of(pl_module.progress) // self._interval != self._step // self._interval or trainer.should_stop:
            self._flush(trainer, pl_module)

    def on_validation_batch_end(self, trainer: Trainer, pl_module: AgentView, outputs: Any, *_: Any, **__: Any) -> None:
        if trainer.state.fn == "fit":
            self._write(trainer, outputs, _step_of(pl_module.progress))

    def on_save_checkpoint(self, trainer: Trainer, pl_module: AgentView, checkpoint: dict[str, Any]) -> None:
        if trainer.state.status == "running" and trainer.state.fn == "fit":  # so that a resumed curve has no gap
            self._flush(trainer, pl_module)
            for writer in tensorboard_writers(trainer):
                writer.flush()

    def on_train_end(self, trainer: Trainer, pl_module: AgentView) -> None:
        self._flush(trainer, pl_module)

    def _flush(self, trainer: Trainer, agent: AgentView) -> None:
        progress, now = agent.progress, time.perf_counter()
        step = _step_of(progress)
        if step == self._step:
            return
        values = agent.metrics.take() | progress.episodes.means("train", self._episodes)
        if self._unchecked_keys and len(progress.episodes) > self._episodes:
            for key in (key for key in self._unchecked_keys if f"train/{key}" not in values):
                warnings.warn(
                    f"log_info names {key!r}, but the first episodes ended without it in `info`.", stacklevel=2
                )
            self._unchecked_keys = ()
        for key in set(progress.episodes.partly_absent(self._episodes)) - self._sparse_keys:
            self._sparse_keys.add(key)
            warnings.warn(f"Only some episodes end with {key!r} in `info`. Its curve is their mean.", stacklevel=2)
        values |= {f"schedule/{name}": value for name, value in agent.moving_settings().items()}
        if progress.steps and step > self._step:
            values["time/steps_per_second"] = (step - self._step) / (now - self._time)
        self._write(trainer, values, step)
        self._episodes, self._step, self._time = len(progress.episodes), step, now

    def _write(self, trainer: Trainer, values: dict[str, float], step: int) -> None:
        for logger in trainer.loggers if values else ():
            logger.log_metrics(values, step=step)


def _step_of(progress: Progress) -> int:
    """Pretraining has tags of its own, and plots them against its own updates."""
    return int(progress.steps or progress.pretraining_updates)
