"""All that touches Lightning's private names or its loop's counters."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.accelerators import CPUAccelerator
from lightning.pytorch.loggers import CSVLogger, Logger, MLFlowLogger, TensorBoardLogger, WandbLogger
from lightning.pytorch.loops import _TrainingEpochLoop
from lightning.pytorch.plugins import MixedPrecision
from lightning.pytorch.plugins.environments import SLURMEnvironment
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.trainer.connectors.checkpoint_connector import _CheckpointConnector
from lightning.pytorch.trainer.connectors.logger_connector import _LoggerConnector
from lightning.pytorch.utilities import rank_zero_only

from lightning_rl.utils.errors import failing_on_quit

MONITOR_CHECKS = ("_run_early_stopping_check", "_save_topk_checkpoint")

CheckpointFinder = Callable[[Trainer, Any], Any]


class _StepAxisLoop(_TrainingEpochLoop):
    """`log` and the stock monitors plot against this counter."""

    @property
    def _batches_that_stepped(self) -> int:
        return int(self.trainer.lightning_module.progress.position)  # type: ignore[union-attr,arg-type]

    @_batches_that_stepped.setter
    def _batches_that_stepped(self, value: int) -> None:
        pass


class _StepAxisLogging(_LoggerConnector):
    @property
    def should_update_logs(self) -> bool:
        """`log_every_n_steps` still counts cycles."""
        trainer, every = self.trainer, self.trainer.log_every_n_steps  # type: ignore[attr-defined]
        if not (trainer.training and every):
            return super().should_update_logs
        return (trainer.fit_loop.total_batch_idx + 1) % every == 0 or trainer.should_stop

    def on_batch_start(self, batch: Any, dataloader_idx: int | None = None) -> None:
        """In a mean over an epoch each cycle counts once. Lightning would look in it for a batch size, and fail."""
        super().on_batch_start(batch, dataloader_idx)
        self.trainer._results.batch_size = 1  # type: ignore[union-attr]

    def update_eval_step_metrics(self, step: int) -> None:
        self.log_metrics(self.metrics["log"])


class _OwnCheckpoints(_CheckpointConnector):
    find: CheckpointFinder
    wants_hpc = False
    chosen: Any = None

    @property
    def _hpc_resume_path(self) -> str | None:
        """Under SLURM, Lightning would resume whatever hpc_ckpt_N.ckpt lies in the working folder."""
        return super()._hpc_resume_path if self.wants_hpc else None

    def _parse_ckpt_path(self, state_fn: Any, ckpt_path: Any, *args: Any, **kwargs: Any) -> Any:
        self.wants_hpc = ckpt_path == "hpc"
        self.chosen = super()._parse_ckpt_path(state_fn, self.find(self.trainer, ckpt_path), *args, **kwargs)
        return self.chosen


def checkpoint_to_load(trainer: Trainer) -> Any:
    """Its path, which Lightning tells only after `setup`."""
    return getattr(trainer._checkpoint_connector, "chosen", None)


def adapt_trainer(trainer: Trainer, find_checkpoint: CheckpointFinder) -> None:
    """Lightning has no hook for any of this, and reads `ckpt_path` and `max_epochs` before it calls the first."""
    trainer.fit_loop.epoch_loop.__class__ = _StepAxisLoop
    trainer._logger_connector.__class__ = _StepAxisLogging
    trainer._checkpoint_connector.__class__ = _OwnCheckpoints
    trainer._checkpoint_connector.find = find_checkpoint  # type: ignore[attr-defined]
    if trainer.max_epochs is None:  # it would become 1000, and could end a run before its budget
        trainer.fit_loop.max_epochs = -1
    _fail_on_quit(trainer)


def _fail_on_quit(trainer: Trainer) -> None:
    """Each of Lightning's loops takes any StopIteration from within for its own end."""
    fit, epoch = trainer.fit_loop, trainer.fit_loop.epoch_loop
    methods = [(trainer, "_run"), (fit, "on_advance_start"), (fit, "advance"), (fit, "on_advance_end")]
    methods += [(epoch, "advance"), (epoch, "on_advance_end"), (epoch.manual_optimization, "advance")]
    methods += [(loop, "_evaluation_step") for loop in (epoch.val_loop, trainer.validate_loop, trainer.test_loop)]
    for owner, name in methods:
        vars(owner)[name] = partial(failing_on_quit, getattr(type(owner), name), owner)


def guard_monitor(monitor: Callback, may_check: Callable[[Trainer, Any], bool] | None) -> None:
    """Have an EarlyStopping or ModelCheckpoint ask before each check; with None, no longer."""
    for name in (name for name in MONITOR_CHECKS if hasattr(monitor, name)):
        vars(monitor).pop(name, None)
        if may_check is not None:
            setattr(monitor, name, partial(_check_if_allowed, monitor, getattr(monitor, name), may_check))


def _check_if_allowed(monitor: Callback, check: Any, may_check: Any, trainer: Trainer, *more: Any) -> None:
    if may_check(trainer, monitor):
        check(trainer, *more)


@dataclass
class _AsIfAutomatic:
    module: Any
    automatic_optimization = True

    def __getattr__(self, name: str) -> Any:
        return getattr(self.module, name)


def honour_time_intervals(trainer: Trainer) -> None:
    """ModelCheckpoint looks at its `train_time_interval` only under automatic optimisation."""
    for saver in trainer.checkpoint_callbacks:
        if getattr(saver, "_train_time_interval", None) is not None:
            vars(saver)["on_train_batch_end"] = partial(_end_batch_as_if_automatic, saver)


def _end_batch_as_if_automatic(saver: Callback, trainer: Trainer, module: Any, *more: Any) -> None:
    type(saver).on_train_batch_end(saver, trainer, cast(Any, _AsIfAutomatic(module)), *more)


def give_writer(logger: CSVLogger | TensorBoardLogger, kind: type) -> None:
    """The new writer takes over from one that the user's own call has made."""
    if not isinstance(logger._experiment, kind):
        logger._experiment = kind(logger.log_dir, logger._experiment, **getattr(logger, "_kwargs", {}))


def before_csv_writers(call: Callable[[CSVLogger], None]) -> None:
    """For every CSVLogger that is about to make its writer, which may be before any Trainer has met an agent."""
    stock = vars(CSVLogger)["experiment"].fget

    def experiment(logger: CSVLogger) -> Any:
        if logger._experiment is None and getattr(rank_zero_only, "rank", 0) == 0:
            call(logger)
        return stock(logger)

    CSVLogger.experiment = property(experiment)  # type: ignore[method-assign,assignment]


def continue_tracked_run(logger: Logger, run_id: str) -> None:
    """Unless the user named a run, or has opened one."""
    if isinstance(logger, WandbLogger) and logger._id is None and logger._experiment is None:
        logger._id = logger._wandb_init["id"] = run_id
    if isinstance(logger, MLFlowLogger) and logger._run_id is None:
        from mlflow.exceptions import MlflowException

        with suppress(MlflowException):  # it was deleted, or lies in another store
            client = logger._mlflow_client
            if client.get_experiment(client.get_run(run_id).info.experiment_id).name == logger._experiment_name:
                client.update_run(run_id, "RUNNING")
                logger._run_id = run_id


def chosen_version(logger: TensorBoardLogger | CSVLogger) -> int | str | None:
    """`version` would settle on a new one."""
    return logger._version


def choose_version(logger: TensorBoardLogger | CSVLogger, version: int | str) -> None:
    logger._version = version


def requeue_signal(trainer: Trainer) -> int | None:
    cluster = trainer._accelerator_connector.cluster_environment
    return cluster.requeue_signal if isinstance(cluster, SLURMEnvironment) and cluster.auto_requeue else None


def handle_requeue_signal(trainer: Trainer, handler: Callable[[int, Any], None] | None) -> None:
    """In place of Lightning's handler, which saves in the middle of a cycle; with None, that one again."""
    vars(trainer._signal_connector).pop("_slurm_sigusr_handler_fn", None)
    if handler is not None:
        trainer._signal_connector._slurm_sigusr_handler_fn = handler  # type: ignore[method-assign,assignment]


def trains_a_copy(trainer: Trainer) -> bool:
    return isinstance(trainer.strategy, DDPStrategy) and trainer.strategy._start_method != "popen"


def move_to_cpu(trainer: Trainer) -> None:
    """Make a Trainer with one device use the CPU instead, before it has moved the module."""
    strategy: Any = trainer.strategy
    strategy.accelerator, strategy._root_device = CPUAccelerator(), torch.device("cpu")
    if isinstance(strategy.precision_plugin, MixedPrecision):
        strategy.precision_plugin.device = "cpu"


def counts_batches(trainer: Trainer) -> bool:
    """Whether the user set a limit or an interval in batches."""
    intervals = trainer.limit_train_batches, trainer.val_check_interval
    saves = any(getattr(callback, "_every_n_train_steps", 0) for callback in trainer.checkpoint_callbacks)
    return saves or trainer.max_steps > 0 or bool(trainer.min_steps) or any(isinstance(each, int) for each in intervals)


def advance_global_step(trainer: Trainer) -> None:
    """An empty optimiser step would do the same, at the cost of a small update."""
    counter = trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress
    counter.increment_ready()
    counter.increment_completed()


def align_loop(loop: dict[str, Any], cycles: int, position: int) -> None:
    """Rewrite Lightning's saved counters as if it had just finished `position` cycles of an epoch.

    Left alone, they would skip or repeat an evaluation, depending on the hook in which the checkpoint was saved.
    """
    stages = ("ready", "started", "processed", "completed")
    loop["epoch_loop.batch_progress"] = {
        "total": dict.fromkeys(stages, cycles),
        "current": dict.fromkeys(stages, position),
        "is_last_batch": False,
    }
    batches = loop["epoch_loop.val_loop.batch_progress"]
    batches.update(total=dict.fromkeys(stages, 0), current=dict.fromkeys(stages, 0), is_last_batch=False)
    begun = loop["epoch_progress"]["total"]["started"]
    done = max(0, begun - bool(position))
    counts = dict(zip(stages, (done + bool(position),) * 2 + (done,) * 2, strict=True))
    loop["epoch_progress"] = {"total": counts, "current": dict(counts)}
