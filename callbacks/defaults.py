"""The callbacks that make a bare Trainer leave a whole run folder."""

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint, ProgressBar, RichProgressBar, TQDMProgressBar

from lightning_rl.callbacks.checkpoint import RunCheckpoint
from lightning_rl.callbacks.curves import Curves
from lightning_rl.callbacks.device_placement import DevicePlacement
from lightning_rl.callbacks.episode_tables import EpisodeTables
from lightning_rl.callbacks.idle_networks import IdleNetworks
from lightning_rl.callbacks.monitors import AwaitedCurves
from lightning_rl.callbacks.progress_bar import StepProgressBar
from lightning_rl.callbacks.run_folder import RunFolder


def missing_callbacks(trainer: Trainer, further: list[Callback]) -> list[Callback]:
    """Remove the Trainer's own defaults, and return ours where the user gave none of the same kind."""
    given: list[Callback] = trainer.callbacks  # type: ignore[attr-defined]
    wanted = [DevicePlacement(), Curves(), AwaitedCurves(), IdleNetworks(), *further]
    if not trainer.fast_dev_run:  # type: ignore[attr-defined]
        wanted = [RunFolder(), EpisodeTables(), *wanted]
        if trainer.checkpoint_callbacks:
            wanted.append(RunCheckpoint())
    had_bar = trainer.progress_bar_callback is not None
    given[:] = [callback for callback in given if not is_stock_default(callback)]
    if had_bar and not any(isinstance(callback, ProgressBar) for callback in given):
        wanted.insert(0, StepProgressBar())
    return [ours for ours in wanted if not any(isinstance(theirs, type(ours)) for theirs in given)]


def is_stock_default(callback: Callback) -> bool:
    """The stock bars count batches, and the unasked-for ModelCheckpoint would save the buffer every epoch."""
    if type(callback) is ModelCheckpoint:
        return callback.state_key == ModelCheckpoint().state_key and not (
            callback.dirpath or callback.filename or callback.save_last or callback.save_top_k != 1
        )
    return type(callback) in (RichProgressBar, TQDMProgressBar)
