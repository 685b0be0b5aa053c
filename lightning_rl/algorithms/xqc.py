"""XQC (Palenicek et al., 2025; github.com/danielpalenicek/xqc)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, ClassVar

from pydantic import Field
from torch import Tensor

from lightning_rl.algorithms.flash_sac import FlashSAC
from lightning_rl.data.batches import Transitions
from lightning_rl.networks.mlp import ACTIVATIONS
from lightning_rl.networks.unit_layers import BatchNorm, Layers, Linear, Stack
from lightning_rl.utils.settings import Count, CountOrZero, Rate, Schedule, Width, Widths, auto


class XQC(FlashSAC):
    """FlashSAC's update on plain batch-normalised MLPs."""

    entropy_per_action = -0.5
    former_defaults: ClassVar[dict[str, Any]] = {"return_bound": None}
    _updates_per_step = 2

    hidden: Annotated[Widths, Field(min_length=1)] = (256, 256, 256, 256)
    """Widths of the actor's hidden layers. By default the critics' are twice as wide."""
    lr: Schedule = {"start": 3e-4, "end": 3e-5}  # noqa: RUF012
    batch_size: Annotated[Count, Field(ge=2)] = auto(256)
    warmup_steps: CountOrZero = auto(5000)
    updates: Count | None = auto(None)
    """Updates in each round. `null` is two for each env step, and `auto` counts the steps of at most 8 envs."""
    tau: Rate = 0.005
    policy_delay: Count = 3
    noise_hold: Width = 1

    def make_trunk(self, stack: Stack, inputs: int, widths: Sequence[int]) -> Layers:
        # The next BatchNorm cancels a shift, so its gradient would be rounding error, which Adam turns into steps.
        trunk = Layers([BatchNorm(stack, inputs, 1e-3, projected=False, shifted=False)])
        for before, after in pairwise([inputs, *widths]):
            trunk.extend([Linear(stack, before, after), BatchNorm(stack, after, 1e-3, projected=False)])
            trunk.append(ACTIVATIONS[self.activation_or("relu")]())
        return trunk

    def as_log_std(self, spread: Tensor) -> Tensor:
        return spread.clamp(-10, 2)

    def learning_outputs(self, batch: Transitions) -> Tensor:
        return self.actor.by_batch((batch.obs,))

    def update(self, batch: Transitions, *, actor_due: bool = True) -> None:
        self.train_critics(batch)
        if actor_due:
            self.train_actor(batch)
