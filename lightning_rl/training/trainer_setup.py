"""What an agent needs of its Trainer, and what it changes there for one `fit`, `validate` or `test`."""

import signal
import sys
import warnings
from itertools import pairwise
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger, WandbLogger
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch import nn

from lightning_rl.callbacks.checkpoint import RunCheckpoint
from lightning_rl.callbacks.curves import AwaitedCurves, monitors
from lightning_rl.callbacks.defaults import missing_callbacks
from lightning_rl.callbacks.device_placement import DevicePlacement
from lightning_rl.callbacks.loggers import MetricsTable
from lightning_rl.data.run_data import RunData
from lightning_rl.runs.folder import RunPaths
from lightning_rl.training import lightning_internals
from lightning_rl.utils.credentials import scrubbed
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.messages import log
from lightning_rl.utils.paths import is_remote
from lightning_rl.utils.plain_values import plain

# Lightning gives these for every run, and none of them can be true of one.
NEVER_TRUE = (
    r"The number of training batches \(\d+\) is smaller than the logging interval",  # that counts on across epochs
    "You're resuming from a checkpoint that ended before the epoch ended",  # the stream's state is in the checkpoint
    "Your `IterableDataset` has `__len__` defined",  # a stream has no workers
)
# torch gives these for lines of Lightning's: by message and module.
BETWEEN_LIBRARIES = {
    r"`isinstance\(treespec, LeafSpec\)` is deprecated": r"lightning\.pytorch\.utilities\._pytree",
    "To copy construct from a tensor": r"lightning\.pytorch\.callbacks\.lr_monitor",
}
EVAL_MODE = r"Found \d+ module\(s\) in eval mode"


def require_supported_trainer(trainer: Trainer, agent: Any) -> None:
    if trainer.world_size > 1 and not agent.runs_on_several_devices:
        raise InputError(
            f"{type(agent).__name__} cannot train on several devices. Use one, and `trials` for more seeds."
        )
    if trainer.gradient_clip_val or trainer.accumulate_grad_batches != 1:
        raise InputError(
            "The Trainer cannot clip or accumulate gradients here. Use the model's max_grad_norm or batch_size."
        )
    if trainer.precision not in ("32-true", "bf16-mixed"):
        raise InputError(f"The precision {trainer.precision} is not supported. Use 32-true or bf16-mixed.")
    if not isinstance(trainer.strategy, SingleDeviceStrategy | DDPStrategy):
        raise InputError(f"The strategy {type(trainer.strategy).__name__} is not supported. Use one device, or ddp.")
    if lightning_internals.trains_a_copy(trainer):
        raise InputError(
            "ddp_spawn, ddp_fork and ddp_notebook train a copy of the agent, and are not supported. "
            "Use ddp, from a script or the command line."
        )


def data_of(agent: Any) -> RunData:
    data, kind = agent.trainer.datamodule, agent.data_kind.__name__
    if not isinstance(data, RunData):
        raise InputError(f"Give the Trainer an {kind}: trainer.fit(agent, {kind}(...)).")
    return data


def callbacks_for(trainer: Trainer, agent: Any) -> list[Callback]:
    _give_writers(trainer)
    diagnostics = agent.default_callbacks() if trainer.state.fn == "fit" else []  # a test draws only if asked
    return missing_callbacks(trainer, [TrainerSetup(), *diagnostics])


def _give_writers(trainer: Trainer) -> None:
    """Before Lightning's `setup`, in which a CSVLogger deletes its table and TensorBoard opens a file."""
    for logger in trainer.loggers if trainer.is_global_zero else ():
        if isinstance(logger, CSVLogger):
            lightning_internals.give_writer(logger, MetricsTable)
        elif isinstance(logger, TensorBoardLogger) and is_remote(logger.save_dir):
            from lightning_rl.runs.remote_events import RemoteEvents  # TensorBoard is slow to import

            lightning_internals.give_writer(logger, RemoteEvents)
        elif isinstance(logger, WandbLogger):
            _start_without_credentials(logger)


def _start_without_credentials(logger: WandbLogger) -> None:
    """W&B records the command line as its run starts."""
    typed = sys.argv
    sys.argv = [scrubbed(plain(word, before * before.startswith("--"))) for before, word in pairwise(["", *typed])]
    try:
        _ = logger.experiment
    finally:
        sys.argv = typed


def _keep_a_runs_table(logger: CSVLogger) -> None:
    """A call such as `log_hyperparams` before a resumed `fit` would delete it. Other folders are Lightning's affair."""
    if RunPaths(logger.log_dir).episodes.is_file():
        lightning_internals.give_writer(logger, MetricsTable)


lightning_internals.before_csv_writers(_keep_a_runs_table)


class TrainerSetup(Callback):
    def __init__(self) -> None:
        self._filters: list[Any] = []

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        for message in NEVER_TRUE:
            self._silence(message)
        for message, module in BETWEEN_LIBRARIES.items():
            self._silence(message, module)

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        resting = (module for module in pl_module.modules() if not module.training)
        if not any(each.requires_grad for module in resting for each in module.parameters(recurse=False)):
            self._silence(EVAL_MODE)  # they are targets, or frozen
        callbacks: list[Callback] = trainer.callbacks  # type: ignore[attr-defined]
        awaited = next(each for each in callbacks if isinstance(each, AwaitedCurves))
        for monitor in monitors(trainer):
            lightning_internals.guard_monitor(monitor, awaited.may_check)
        lightning_internals.honour_time_intervals(trainer)
        saver = next((each for each in callbacks if isinstance(each, RunCheckpoint)), None)
        if saver is not None:
            saver.signals.requeue_on = lightning_internals.requeue_signal(trainer)
        lightning_internals.handle_requeue_signal(trainer, saver.signals.note if saver else _decline_requeue)

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        for monitor in monitors(trainer):
            lightning_internals.guard_monitor(monitor, None)
        lightning_internals.handle_requeue_signal(trainer, None)
        warnings.filters[:] = [each for each in warnings.filters if each not in self._filters]  # type: ignore[index]
        self._filters = []

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        if isinstance(exception, SIGTERMException):  # without checkpointing; its own status is 0
            exception.code = 128 + signal.SIGTERM
        self.teardown(trainer, pl_module, "fit")

    def _silence(self, message: str, module: str = r"lightning\.") -> None:
        warnings.filterwarnings("ignore", message, module=module)
        self._filters.append(warnings.filters[0])


def _decline_requeue(number: int, frame: object) -> None:
    warnings.warn("The job is not requeued, because checkpointing is off and the run could not resume.", stacklevel=1)


def keep_small_networks_on_cpu(trainer: Trainer, agent: nn.Module) -> None:
    """Lightning picks a Mac's GPU unasked, and only convolutions are large enough to gain from it.

    A Trainer does not remember whether it was told `mps` or `auto`, so `DevicePlacement` has the last word.
    """
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    if (
        trainer.strategy.root_device.type != "mps"
        or any(isinstance(each, DevicePlacement) and each.learning == "device" for each in callbacks)
        or any(isinstance(each, nn.Conv2d) for each in agent.modules())
    ):
        return
    lightning_internals.move_to_cpu(trainer)
    if trainer.state.fn == "fit":
        log.info(
            "Small networks learn on the CPU, not on this Mac's GPU. To use the GPU, give --trainer.accelerator mps, "
            'or in Python the callback DevicePlacement(learning="device").'
        )
