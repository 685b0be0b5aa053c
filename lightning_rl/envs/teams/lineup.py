"""Who plays in which team, and with which spaces."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from lightning_rl.spaces.actions import Actions, actions_of
from lightning_rl.spaces.kinds import Slot, Teams
from lightning_rl.utils.errors import InputError, suggest

Rosters = Mapping[str, Sequence[str]]  # each team's agents, under its name
SPACES = ("observation_space", "action_space")


class Side(NamedTuple):
    name: str
    slots: list[int]  # its agents' places in `possible_agents`
    space: Slot
    actions: Actions


class Lineup:
    """The `sides` of a PettingZoo env, one for each policy.

    They are the `teams`, or else the agents whose spaces agree. A `trained` policy's own go before those, if they are
    for the same agents. Returns are reported for the `teams` in any case.
    """

    def __init__(self, env: Any, teams: Rosters | None, *, numbered: bool, trained: Rosters | None = None) -> None:
        self.agents = list(env.possible_agents)
        names = list(map(str, self.agents))
        own = {str(agent): [getattr(env, method)(agent) for method in SPACES] for agent in self.agents}
        if teams is not None:
            _require_one_team_each(teams, names)
        is_trained = trained is not None and sorted(name for each in trained.values() for name in each) == sorted(names)
        rosters = (trained if is_trained else teams) or _by_spaces(own)
        self.sides: list[Side] = []
        for team, slots in _slots_of(rosters, names).items():
            members = [names[slot] for slot in slots]
            _require_same_spaces(team, members, own)
            observed, acted = own[members[0]]
            space = Slot(observed, members, numbered=numbered and (len(slots) > 1 or len(rosters) == 1))
            self.sides.append(Side(team, slots, space, actions_of(acted)))
        self.side_of = {slot: side for side in self.sides for slot in side.slots}
        self._numbers = {slot: number for side in self.sides for number, slot in enumerate(side.slots)}
        self._scored = _slots_of(teams or rosters, names) if len(teams or rosters) > 1 else {}

    @property
    def observation_space(self) -> Space[Any]:
        return self.joined([side.space for side in self.sides])

    @property
    def action_space(self) -> Space[Any]:
        parts = [(side.name, side.actions.space) for side in self.sides]
        return spaces.Dict(parts) if parts[1:] else parts[0][1]

    @property
    def batch_actions(self) -> Space[Any]:
        """A row for each agent. Those of several teams are flat, and as wide as the widest."""
        shape = (max(side.actions.size for side in self.sides),) if self.sides[1:] else self.sides[0].actions.shape
        return spaces.Box(-np.inf, np.inf, (len(self.agents), *shape))

    def joined(self, observed: Sequence[Space[Any]]) -> Space[Any]:
        """From an observation space for each side."""
        parts = [(side.name, space) for side, space in zip(self.sides, observed, strict=True)]
        return Teams(parts, list(map(str, self.agents))) if parts[1:] else observed[0]

    def shown(self, slot: int, obs: Any) -> dict[str, Any]:
        return self.side_of[slot].space.join(obs, self._numbers[slot])

    def action(self, slot: int, row: np.ndarray) -> Any:
        """In the env's form, from the agent's row of `batch_actions`."""
        actions = self.side_of[slot].actions
        if self.sides[1:]:
            row = row[: actions.size]
            row = row if actions.space.shape is None else row.reshape(actions.space.shape).astype(actions.space.dtype)
        return actions.for_caller(row[None], batched=False)

    def returns(self, earned: Mapping[int, float]) -> dict[str, float]:
        """Each team's mean, as entries of `info`, from the returns of the agents that took part."""
        found = {team: [earned[slot] for slot in slots if slot in earned] for team, slots in self._scored.items()}
        return {return_key(team): math.fsum(each) / len(each) for team, each in found.items() if each}


def return_key(team: str) -> str:
    return f"{team}/return"


def _slots_of(teams: Rosters, names: list[str]) -> dict[str, list[int]]:
    return {team: sorted(map(names.index, members)) for team, members in teams.items()}


def _by_spaces(own: Mapping[str, list[Space[Any]]]) -> Rosters:
    """A team is named after its agents without their numbers, as `hunter` for hunter_0 and hunter_1."""
    groups: list[list[str]] = []
    for name in own:
        if (group := next((group for group in groups if own[group[0]] == own[name]), None)) is None:
            groups.append(group := [])
        group.append(name)
    stems = ["-".join(dict.fromkeys(name.rstrip("0123456789_- ") for name in group)) for group in groups]
    for words in (stems, [group[0] for group in groups]):
        if all(re.fullmatch(r"\w[\w-]{0,40}", word) for word in words) and len(set(words)) == len(groups):
            return dict(zip(words, groups, strict=True))
    return {f"team_{number}": group for number, group in enumerate(groups)}


def _require_one_team_each(teams: Rosters, names: list[str]) -> None:
    team_of: dict[str, str] = {}
    for team, name in ((team, name) for team, members in teams.items() for name in members):
        if name not in names:
            hint = suggest(name, names) or f" The agents are {', '.join(names):.200}."
            raise InputError(f"The team {team} lists {name!r}, which is not among the env's possible_agents.{hint}")
        if name in team_of:
            where = (
                f"twice in the team {team}" if team_of[name] == team else f"in two teams, {team_of[name]} and {team}"
            )
            raise InputError(f"The agent {name} is {where}. List each agent once in `teams`.")
        team_of[name] = team
    if missing := [name for name in names if name not in team_of]:
        who = f"agents {', '.join(missing):.200} are" if missing[1:] else f"agent {missing[0]} is"
        raise InputError(f"The {who} in no team. List each of the env's possible_agents once in `teams`.")


def _require_same_spaces(team: str, members: list[str], own: Mapping[str, list[Space[Any]]]) -> None:
    for name in members[1:]:
        for method, first, other in zip(SPACES, own[members[0]], own[name], strict=True):
            if first != other:
                raise InputError(
                    f"The agents of the team {team} cannot share a policy: the {method} of {members[0]} is {first}, "
                    f"but that of {name} is {other}. Put them in different teams."
                )
