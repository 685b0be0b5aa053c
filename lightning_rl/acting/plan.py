"""Which episodes to play."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

FEW_ENVS = 16


@dataclass(frozen=True)
class PlayPlan:
    """Which episodes to play, and who watches."""

    episodes: int | None  # None goes on until `watch` stops
    seed: int | None = None
    explore: bool = False
    wants_frame: Callable[[int, int], bool] | None = None  # of the episode's number and the step's
    watch: Callable[[Iterator[Any]], Iterator[Any]] = iter
    wants_observations: bool = False  # in its steps; a batched env's are otherwise left out
    renews_envs: bool = True  # for each episode
    wants_details: bool = False  # in its steps: observations, all of `info`, and what the policy thinks
    wants_steps: bool = True  # else it is played only for `finished_episodes`, which is quicker
    only: int | None = None  # one of the episodes, as it goes when all are played

    @property
    def is_watched(self) -> bool:
        return self.watch is not iter or self.wants_frame is not None or self.wants_observations

    @property
    def envs_wanted(self) -> int:
        """Episodes wait in memory for those before them, so few are played at once where that could be many."""
        return min(self.episodes or FEW_ENVS, FEW_ENVS) if self.wants_observations else self.episodes or FEW_ENVS
