"""What a trained agent met in training. It settles whatever a DataModule's settings leave open."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gymnasium import Space
from gymnasium.spaces import Box

from lightning_rl.spaces.description import rebuild_space
from lightning_rl.spaces.kinds import Masked, own_space


@dataclass(frozen=True)
class Origin:
    observations: Space[Any] | None = None  # None for an agent without networks
    action_masks: bool | str = "auto"  # the setting of its run
    allows_statistics: bool = False  # in wrappers, which runs of format 2 and earlier could have
    starts_run: bool = False
    columns: Mapping[str, list[str]] = field(default_factory=dict)  # a log's names for `observations` and `actions`

    @property
    def may_gain_masks(self) -> bool:
        """A new run obeys the masks that it is offered, also from weights that never met any."""
        return self.observations is None or (self.starts_run and not isinstance(self.observations, Masked))

    @classmethod
    def of(cls, section: Mapping[str, Any]) -> "Origin":
        """For playing or resuming a checkpoint."""
        data = section["data"] or {"settings": {}}
        masks = data["settings"].get("action_masks", False)
        observations, columns = rebuild_space(section["observation_space"]), section["input_form"]["columns"]
        return cls(observations, masks, data.get("allows_statistics", True), columns=columns)

    @property
    def joined_columns(self) -> Sequence[str]:
        """Those that the agent reads as one vector."""
        is_vector = self.observations is not None and isinstance(own_space(self.observations), Box)
        return self.columns.get("observations", ()) if is_vector else ()
