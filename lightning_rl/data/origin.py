"""What a trained agent met in training. It settles whatever a DataModule's settings leave open."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gymnasium import Space

from lightning_rl.envs.spaces.description import rebuild_space


@dataclass(frozen=True)
class Origin:
    observations: Space[Any] | None = None  # None for an agent without networks
    action_masks: bool | str = "auto"  # the setting of its run
    allows_statistics: bool = False  # in wrappers, which runs of format 2 and earlier could have
    starts_run: bool = False

    @classmethod
    def of(cls, section: Mapping[str, Any]) -> "Origin":
        """For playing or resuming a checkpoint."""
        data = section["data"] or {"settings": {}}
        masks = data["settings"].get("action_masks", False)
        return cls(rebuild_space(section["observation_space"]), masks, data.get("allows_statistics", True))
