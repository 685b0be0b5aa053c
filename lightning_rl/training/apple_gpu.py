"""Lightning picks a Mac's GPU unasked, and only convolutions are large enough to gain from it."""

from lightning.pytorch import Trainer
from torch import nn

from lightning_rl.callbacks.device_placement import DevicePlacement
from lightning_rl.training.lightning_internals import move_to_cpu
from lightning_rl.utils.messages import log


def keep_small_networks_on_cpu(trainer: Trainer, agent: nn.Module) -> None:
    """A Trainer does not remember whether it was told `mps` or `auto`, so `DevicePlacement` has the last word."""
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    if (
        trainer.strategy.root_device.type != "mps"
        or any(isinstance(each, DevicePlacement) and each.learning == "device" for each in callbacks)
        or any(isinstance(each, nn.Conv2d) for each in agent.modules())
    ):
        return
    move_to_cpu(trainer)
    if trainer.state.fn == "fit":
        log.info(
            "Small networks learn on the CPU, not on this Mac's GPU. To use the GPU, give --trainer.accelerator mps, "
            'or in Python the callback DevicePlacement(learning="device").'
        )
