"""Letting EarlyStopping and ModelCheckpoint wait for the first point of the curve that they monitor."""

import warnings

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint

from lightning_rl.callbacks.protocol import AgentView
from lightning_rl.utils.errors import RunError, suggest

Monitor = EarlyStopping | ModelCheckpoint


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
