"""The settings of prioritised replay, and how errors get from an update back to the chooser."""

from collections.abc import Iterable
from typing import Any, ClassVar

import torch
from torch import Tensor

from lightning_rl.agent.agent import Agent
from lightning_rl.data.batches import Rows
from lightning_rl.data.replay.pipeline import Pipeline, Uniform
from lightning_rl.data.replay.priorities import NOT_IN_REPLAY, Prioritized
from lightning_rl.model.network_settings import asked, watched
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.settings import Share, ShareSchedule

PRIORITY_SETTINGS = ("prioritized", "priority_correction")
UNWRITTEN = -1.0
STAND_INS = {"replay_position": NOT_IN_REPLAY, "replay_odds": 1.0}


class WithPriorities(Agent):
    _new_priorities: ClassVar[Tensor]  # a buffer; any other annotation would declare a setting
    former_defaults: ClassVar[dict[str, Any]] = {"priority_correction": 0.4}

    prioritized: Share = watched(0.0)
    """Replay a row in proportion to its latest TD error, raised to this power. 0 draws uniformly; 0.6 is usual."""
    priority_correction: ShareSchedule = 1.0
    """For `prioritized`: β, the power of the weights that undo its bias. Below 1, large errors count for more."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._prioritizer: Prioritized | None = None
        self._awaits_priorities = False

    def replay_priority(self, error: Tensor) -> Tensor:
        return (error + 1e-6) ** self.prioritized

    def prioritized_mean(self, batch: Any, losses: Tensor, errors: Tensor) -> Tensor:
        if not hasattr(batch, "replay_odds"):
            return super().prioritized_mean(batch, losses, errors)
        sizes = errors.detach().float().abs().reshape(-1, errors.shape[-1])
        self._new_priorities.copy_(self.replay_priority(sizes.amax(dim=0)))
        weights = (batch.replay_odds.amin() / batch.replay_odds) ** self.current("priority_correction")
        return (weights * losses).mean(dim=-1)

    def optimize(self, batch: Any, **flags: bool) -> None:
        super().optimize(batch, **flags)
        if self._prioritizer is None:
            return
        if self._awaits_priorities and (not hasattr(batch, "replay_odds") or self._new_priorities[0] == UNWRITTEN):
            raise InputError(
                f"prioritized has no effect on {type(self).__name__}, whose update gives no TD errors. "
                "Average its value loss with `self.prioritized_mean(batch, losses, errors)`."
            )
        self._awaits_priorities = False
        self._prioritizer.note(batch.replay_position, self._new_priorities.clone())

    def with_extra_columns(self, batch: Any, rows: Rows, noted: Iterable[str] = ()) -> Any:
        added = () if self._prioritizer is None else STAND_INS
        return super().with_extra_columns(batch, rows, (*noted, *added))

    def _add_priorities(self, pipeline: Pipeline, batch_size: int) -> None:
        self._prioritizer = None
        if not ("prioritized" in self.setting_types and asked(self, "prioritized")):
            return
        if type(pipeline.chooser) is not Uniform:
            raise InputError(f"prioritized cannot choose the rows of {type(pipeline.chooser).__name__}.")
        pipeline.chooser = self._prioritizer = Prioritized()
        pipeline.stand_ins |= STAND_INS
        # A compiled update can hand values out only through a tensor that stays in place.
        self.register_buffer("_new_priorities", torch.full((batch_size,), UNWRITTEN, device=self.device), False)
        self._awaits_priorities = True
