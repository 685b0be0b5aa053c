"""Checks that a Trainer suits an agent."""

from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy

from lightning_rl.training.lightning_internals import trains_a_copy
from lightning_rl.utils.errors import InputError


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
    if trains_a_copy(trainer):
        raise InputError(
            "ddp_spawn, ddp_fork and ddp_notebook train a copy of the agent, and are not supported. "
            "Use ddp, from a script or the command line."
        )
