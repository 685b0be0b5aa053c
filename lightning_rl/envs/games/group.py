"""Games to open, and who takes the seats that are not the learner's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gymnasium import Space

from lightning_rl.envs.teams.slots import TeamGroup

PAST = "past"


def is_past(opponent: Any) -> bool:
    return isinstance(opponent, str) and opponent == PAST


@dataclass(frozen=True, kw_only=True)
class GameGroup(TeamGroup):
    """Its players take turns, or some are `opponents`. Without those, the learner plays every seat."""

    takes_turns: bool
    spaces: tuple[Space[Any], Space[Any]]  # of all teams
    opponents: Mapping[str, Any]  # by name, as the user gave them
    opened: dict[Any, Any]  # those of them that have been read, which the data keeps

    @property
    def rows_per_step(self) -> int:
        return self.count if self.takes_turns else self.rows

    @property
    def sides(self) -> Mapping[str, Sequence[int]]:
        """What the learner may play against opponents: a team, or one seat where all share a policy."""
        return self.teams if len(self.teams) > 1 else {name: [slot] for slot, name in enumerate(self.agents)}

    @property
    def pairings(self) -> list[tuple[str, str]]:
        """Each deal is played against each opponent, from each side. Episodes are numbered in this order."""
        return [(opponent, side) for opponent in self.opponents for side in self.sides]
