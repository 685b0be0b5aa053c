"""The settings of prioritised replay, and how errors get from an update back to the chooser."""

from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor

from lightning_rl.agent.parts.part import Optimize, Part
from lightning_rl.data.columns import ColumnSpec
from lightning_rl.data.env_data import EnvData
from lightning_rl.data.replay.pipeline import Pipeline, Uniform
from lightning_rl.data.replay.priorities import NOT_IN_REPLAY, Prioritized
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.settings import Share, ShareSchedule

UNWRITTEN = -1.0


class Priorities(Part):
    switch = "prioritized"
    former_defaults: ClassVar[dict[str, Any]] = {"priority_correction": 0.4}

    prioritized: Share = 0.0
    """Replay a row in proportion to its latest TD error, raised to this power. 0 draws uniformly; 0.6 is usual."""
    priority_correction: ShareSchedule = 1.0
    """For `prioritized`: β, the power of the weights that undo its bias. Below 1, large errors count for more."""

    def __init__(self, agent: Any) -> None:
        super().__init__(agent)
        self.chooser: Prioritized | None = None  # each run has its own

    def columns(self, data: EnvData) -> list[ColumnSpec]:
        self.chooser = Prioritized()
        return [
            ColumnSpec("replay_position", self.chooser, dtype="int64", fill=NOT_IN_REPLAY),
            ColumnSpec("replay_odds", self.chooser, fill=1.0),
        ]

    def extend(self, pipeline: Pipeline) -> None:
        assert self.chooser is not None
        if type(pipeline.chooser) is not Uniform:
            raise InputError(f"prioritized cannot choose the rows of {type(pipeline.chooser).__name__}.")
        pipeline.chooser, agent = self.chooser, self.agent
        # A compiled update can hand values out only through a tensor that stays in place.
        agent.register_buffer("_new_priorities", torch.full((agent.batch_size,), UNWRITTEN, device=agent.device), False)
        self._awaits_priorities = True

    def weights(self, batch: Any, errors: Tensor) -> Tensor:
        """Those of the rows' losses. The largest of each row's errors makes its new priority."""
        agent, sizes = self.agent, errors.detach().float().abs().reshape(-1, errors.shape[-1])
        agent._new_priorities.copy_(agent.replay_priority(sizes.amax(dim=0)))
        return (batch.replay_odds.amin() / batch.replay_odds) ** agent.current("priority_correction")

    def wrap_optimize(self, step: Optimize) -> Optimize:
        return step if self.chooser is None else partial(self._optimize, self.chooser, step)

    def _optimize(self, chooser: Prioritized, step: Optimize, batch: Any, **flags: bool) -> None:
        step(batch, **flags)
        priorities = self.agent._new_priorities
        if self._awaits_priorities and (not hasattr(batch, "replay_odds") or priorities[0] == UNWRITTEN):
            raise InputError(
                f"prioritized has no effect on {type(self.agent).__name__}, whose update gives no TD errors. "
                "Average its value loss with `self.prioritized_mean(batch, losses, errors)`."
            )
        self._awaits_priorities = False
        chooser.note(batch.replay_position, priorities.clone())
