"""Checks that a trainer, its data and an agent's spaces fit together."""

from typing import Any

from gymnasium import Space
from lightning.pytorch import Trainer
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy

from lightning_rl.core.lightning_internals import trains_a_copy
from lightning_rl.data.datasets.nested import layout
from lightning_rl.envs.spaces.actions import Actions
from lightning_rl.envs.spaces.description import rebuild_space
from lightning_rl.envs.spaces.masked import Masked
from lightning_rl.envs.spaces.observations import Observations, leaves_of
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


def require_matching_spaces(
    description: dict[str, Any], observation_space: Space[Any], action_space: Space[Any]
) -> None:
    """Bounds may differ, as they do between related tasks; shapes and choices may not."""

    def chosen(space: Space[Any]) -> object:
        parts = ((leaf.path, Actions(leaf.space)) for leaf in leaves_of(space, of="action"))
        return [(path, part.kind, part.space.shape, part.choices, part.labels) for path, part in parts]

    trained_on, acted_in = rebuild_space(description["observation_space"]), rebuild_space(description["action_space"])
    if (is_masked := isinstance(trained_on, Masked)) != isinstance(observation_space, Masked):
        raise InputError(
            f"The agent was trained with{'' if is_masked else 'out'} action masks. "
            f"Give it data with action_masks={is_masked} (--data.action_masks {str(is_masked).lower()})."
        )
    if layout(Observations(trained_on)) != layout(Observations(observation_space)):
        raise InputError(f"The agent was trained to observe {trained_on}, but is given {observation_space}.")
    if chosen(acted_in) != chosen(action_space):
        raise InputError(f"The agent was trained to act in {acted_in}, but is given {action_space}.")
