"""The callbacks that every run gets, so that a bare Trainer leaves a whole run folder."""

import warnings

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint, ProgressBar, RichProgressBar, TQDMProgressBar

from lightning_rl.callbacks.checkpoint import RunCheckpoint
from lightning_rl.callbacks.curves import AwaitedCurves, Curves
from lightning_rl.callbacks.device_placement import DevicePlacement
from lightning_rl.callbacks.episode_tables import EpisodeTables, InfoTables
from lightning_rl.callbacks.progress_bar import StepProgressBar
from lightning_rl.callbacks.protocol import AgentView
from lightning_rl.callbacks.run_folder import RunFolder


def missing_callbacks(trainer: Trainer, further: list[Callback]) -> list[Callback]:
    """Remove the Trainer's own defaults, and return ours where the user gave none of the same kind."""
    given: list[Callback] = trainer.callbacks  # type: ignore[attr-defined]
    wanted = [DevicePlacement(), Curves(), AwaitedCurves(), IdleNetworks(), *further]
    if not trainer.fast_dev_run:  # type: ignore[attr-defined]
        wanted = [RunFolder(), EpisodeTables(), InfoTables(), *wanted]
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


class IdleNetworks(Callback):
    """Being in no optimiser is not enough, as TRPO's actor shows. The weights must also have stayed as they were."""

    def on_train_start(self, trainer: Trainer, pl_module: AgentView) -> None:
        self._updates = pl_module.progress.updates
        self._weights = {name: each.detach().clone() for name, each in pl_module.unoptimized_parameters().items()}

    def on_train_epoch_end(self, trainer: Trainer, pl_module: AgentView) -> None:
        if not self._weights or pl_module.progress.updates == self._updates:
            return
        now, before, self._weights = pl_module.unoptimized_parameters(), self._weights, {}
        still = {name: torch.equal(now[name], weights) for name, weights in before.items() if name in now}
        # In a network that is moved by hand, some weights may still stay put.
        idle = [name for name in still if all(still[other] for other in still if _network(other) == _network(name))]
        if idle and trainer.is_global_zero:
            more = f" and {len(idle) - 1} more parameters of {', '.join(dict.fromkeys(map(_network, idle)))}"
            warnings.warn(
                f"Nothing trains {idle[0]}{more if idle[1:] else ''}. They are in no optimiser. "
                "Add them to one, or freeze them with requires_grad_(False) if that is meant.",
                stacklevel=2,
            )


def _network(name: str) -> str:
    return name.partition(".")[0]
