"""Returns, losses and speed: sent to the loggers against the run's own steps, and awaited by stock monitors."""

import time
import warnings
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
from tensorboard.compat.proto.event_pb2 import Event, SessionLog

from lightning_rl.callbacks.loggers import MetricsTable
from lightning_rl.callbacks.protocol import AgentView
from lightning_rl.runs.episodes import FEWEST_SAVED
from lightning_rl.utils.errors import RunError, suggest
from lightning_rl.utils.paths import is_remote
from lightning_rl.utils.settings import Count, checked

Monitor = EarlyStopping | ModelCheckpoint


def tensorboard_writers(trainer: Trainer) -> list[Any]:
    loggers = trainer.loggers if trainer.is_global_zero else []
    return [logger.experiment for logger in loggers if isinstance(logger, TensorBoardLogger)]


class Curves(Callback):
    """Logs the means since the previous point. The latest are in `trainer.callback_metrics`, for callbacks to monitor.

    Args:
        every: Steps between points. By default a hundredth of the budget, and at most 1000.
    """

    def __init__(self, every: int | None = None) -> None:
        self.every = checked("every", every, Count | None)

    def on_train_start(self, trainer: Trainer, pl_module: AgentView) -> None:
        progress = pl_module.progress
        self._interval = self.every or max(1, min(1000, progress.budget // 100))
        self._episodes, self._step, self._time = len(progress.episodes), progress.position, time.perf_counter()
        self._unchecked_keys = pl_module.run.data.log_info
        self._sparse_keys: set[str] = set()
        self._is_monitored = any(not str(each.monitor).startswith("eval/") for each in monitors(trainer))
        writers = [each.experiment for each in trainer.loggers if isinstance(each, CSVLogger)]
        self._tables = [each for each in writers if isinstance(each, MetricsTable)]
        for table in self._tables:
            table.go_on_from(progress)
        if self._step:
            # A killed run logged beyond its checkpoint. This event makes TensorBoard drop those points.
            for writer in tensorboard_writers(trainer):
                writer._get_file_writer().add_event(
                    Event(session_log=SessionLog(status=SessionLog.START)), self._step + 1
                )

    def on_train_batch_end(self, trainer: Trainer, pl_module: AgentView, *_: Any) -> None:
        if pl_module.progress.position // self._interval != self._step // self._interval or trainer.should_stop:
            self._flush(trainer, pl_module)

    def on_validation_start(self, trainer: Trainer, pl_module: AgentView) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self.on_train_epoch_end(trainer, pl_module)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: AgentView) -> None:
        if self._is_monitored:  # the monitors look next, and must not see one point twice
            self._flush(trainer, pl_module)

    def on_validation_batch_end(self, trainer: Trainer, pl_module: AgentView, outputs: Any, *_: Any, **__: Any) -> None:
        if trainer.state.fn == "fit":
            self._write(trainer, outputs, pl_module.progress.position)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: AgentView, checkpoint: dict[str, Any]) -> None:
        if trainer.state.status == "running" and trainer.state.fn == "fit":  # so that a resumed curve has no gap
            self._flush(trainer, pl_module)
            for logger in trainer.loggers:
                logger.save()

    def on_train_end(self, trainer: Trainer, pl_module: AgentView) -> None:
        self._flush(trainer, pl_module)
        for table in self._tables:
            table.forget_repeats()

    def _flush(self, trainer: Trainer, agent: AgentView) -> None:
        progress, now = agent.progress, time.perf_counter()
        step = progress.position
        if step == self._step:
            return
        episodes, values = progress.episodes, agent.metrics.take()
        if ended := len(episodes) - self._episodes:
            means = episodes.recent(ended if episodes.envs == 1 else min(ended, FEWEST_SAVED))
            values |= {f"train/{name}": mean for name, mean in means.items()}
            for key in (key for key in self._unchecked_keys if key not in episodes.is_flag):
                warnings.warn(
                    f"log_info names {key!r}, but the first episodes ended without it in `info`.", stacklevel=2
                )
            self._unchecked_keys = ()
        for key in set(progress.episodes.partly_absent(self._episodes)) - self._sparse_keys:
            self._sparse_keys.add(key)
            warnings.warn(f"Only some episodes end with {key!r} in `info`. Its curve is their mean.", stacklevel=2)
        values |= {f"schedule/{name}": value for name, value in agent.run.moving_settings().items()}
        if progress.steps and step > self._step:
            values["time/steps_per_second"] = (step - self._step) / (now - self._time)
        self._write(trainer, values, step)
        if recent := episodes.recent():  # one point may stand for a single episode, or for none
            values = values | {f"train/{name}": recent[name] for name in ("return", "length")}
        trainer.callback_metrics.update(zip(values, torch.tensor([*values.values()]), strict=True))
        self._episodes, self._step, self._time = len(progress.episodes), step, now

    def _write(self, trainer: Trainer, values: dict[str, float], step: int) -> None:
        for logger in trainer.loggers if values else ():
            logger.log_metrics(values, step=step)
            if isinstance(logger, CSVLogger) and not is_remote(logger.save_dir):  # it would wait for a round step
                logger.save()


def monitors(trainer: Trainer) -> list[Monitor]:
    return [each for each in trainer.callbacks if isinstance(each, Monitor) and each.monitor]  # type: ignore[attr-defined]


class AwaitedCurves(Callback):
    """There is no loss during warm-up, and no return before an episode ends. A name that cannot come is an error."""

    def on_train_start(self, trainer: Trainer, pl_module: AgentView) -> None:
        progress = pl_module.progress
        self._agent, self._missed = pl_module, set[Monitor]()
        self._updates, self._episodes = progress.updates, len(progress.episodes)
        self._evaluations, self._cycles = len(progress.evaluations), progress.cycles

    def on_train_end(self, trainer: Trainer, pl_module: AgentView) -> None:
        for monitor in monitors(trainer):
            if pl_module.progress.cycles > self._cycles and _is_required(monitor) and _is_absent(trainer, monitor):
                warnings.warn(_complaint(trainer, monitor), stacklevel=1)

    def may_check(self, trainer: Trainer, monitor: Monitor) -> bool:
        """Asked each time that the callback is about to look at its value."""
        if not _is_absent(trainer, monitor):
            return True
        if self._may_yet_come(trainer, monitor):
            return False
        if isinstance(monitor, EarlyStopping) and monitor.strict:
            raise RunError(_complaint(trainer, monitor))
        return True  # ModelCheckpoint has an error of its own

    def _may_yet_come(self, trainer: Trainer, monitor: Monitor) -> bool:
        agent, name = self._agent, str(monitor.monitor)
        progress, data = agent.progress, agent.run.data
        if name.startswith("eval/"):
            evaluates = trainer.enable_validation and agent.has_policy and data.env is not None and data.eval_episodes
            return bool(evaluates) and len(progress.evaluations) == self._evaluations
        if name.startswith("train/"):
            return len(progress.episodes) == self._episodes
        if not progress.steps or progress.updates == self._updates:
            return True
        # Delayed updates and diagnostics can be one check late.
        is_first_miss = monitor not in self._missed
        self._missed.add(monitor)
        return is_first_miss and not trainer.should_stop


def _is_required(monitor: Monitor) -> bool:
    return monitor.strict if isinstance(monitor, EarlyStopping) else monitor.save_top_k != 0


def _is_absent(trainer: Trainer, monitor: Monitor) -> bool:
    is_counter = isinstance(monitor, ModelCheckpoint) and monitor.monitor in ("step", "epoch")
    return not (is_counter or trainer.fast_dev_run or monitor.monitor in trainer.callback_metrics)  # type: ignore[attr-defined]


def _complaint(trainer: Trainer, monitor: Monitor) -> str:
    known = sorted(trainer.callback_metrics)
    return (
        f"{type(monitor).__name__} monitors {monitor.monitor}, which is not available in this run."
        f"{suggest(str(monitor.monitor), known)} It has logged: {', '.join(known) or 'nothing'}."
    )
