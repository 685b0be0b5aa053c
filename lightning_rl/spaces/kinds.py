"""The spaces that the library adds to Gymnasium's: labelled choices, observations with a mask, agents and teams."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from gymnasium import Space, spaces

from lightning_rl.utils.errors import InputError

MASK, WRAPPED = "action_mask", "observation"  # the keys that PettingZoo uses
NUMBER = "agent_number"
Utility = Literal["zero_sum", "opposed", "general_sum", "identical"]


class Choices(spaces.Discrete):
    """A Discrete space whose actions 0, 1, ... stand for labels, which are all text or all numbers."""

    def __init__(self, labels: Sequence[str | float]) -> None:
        super().__init__(len(labels))
        self.labels = tuple(labels)

    def __repr__(self) -> str:
        return f"Choices({list(self.labels)})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Choices) and self.labels == other.labels


class Masked(spaces.Dict):
    """The parts of the env's `own` space, and then `size` truth values: one for each value of each choice.

    As part of the observation, the mask goes wherever that goes.
    """

    def __init__(self, own: Space[Any], size: int) -> None:
        is_dict = isinstance(own, spaces.Dict)
        parts = [(key, part) for key, part in own.items() if key != MASK] if is_dict else [(WRAPPED, own)]  # type: ignore[attr-defined]
        super().__init__([*parts, (MASK, spaces.MultiBinary(size))])
        self.own, self.size, self._is_dict = own, size, is_dict
        self.without_mask = spaces.Dict(parts) if is_dict else own

    def join(self, obs: Any, mask: Any) -> dict[str, Any]:
        return {**obs, MASK: mask} if isinstance(obs, Mapping) else {WRAPPED: obs, MASK: mask}

    def own_observation(self, obs: Mapping[str, Any]) -> Any:
        return {key: obs[key] for key in self.own} if self._is_dict else obs[WRAPPED]  # type: ignore[attr-defined]


def own_space(space: Space[Any]) -> Space[Any]:
    return space.own if isinstance(space, Masked) else space


class Nature(NamedTuple):
    """What kind of game several agents are in."""

    takes_turns: bool = False
    utility: Utility = "general_sum"
    hides: bool = False  # something from a player, so that a policy must be free to mix its moves


class Slot(spaces.Dict):
    """The parts of an agent's `own` space and, if `numbered`, its place among `agents`.

    `state_size` counts the numbers in the env's global state. That is no part of it, since only a critic reads it.
    `state_origin` has those of a first state that are too large for float32.
    """

    def __init__(self, own: Space[Any], agents: Sequence[str], *, numbered: bool, state_size: int = 0) -> None:
        parts = dict(own.items()) if isinstance(own, spaces.Dict) else {WRAPPED: own}
        if numbered and NUMBER in parts:
            raise InputError(f"The observations have a key {NUMBER} of their own. Set agent_ids to false.")
        super().__init__([*parts.items(), *([(NUMBER, spaces.Discrete(len(agents)))] if numbered else [])])
        self.own, self.agents, self.numbered, self.state_size = own, list(agents), numbered, state_size
        self.state_origin: list[float] = []
        self.nature = Nature()

    def join(self, obs: Any, number: Any) -> dict[str, Any]:
        is_dict = isinstance(self.own, spaces.Dict) and isinstance(obs, Mapping)
        return {**(obs if is_dict else {WRAPPED: obs}), **({NUMBER: number} if self.numbered else {})}

    def own_observation(self, obs: Mapping[str, Any]) -> Any:
        return {key: obs[key] for key in self.own} if isinstance(self.own, spaces.Dict) else obs[WRAPPED]


class Teams(spaces.Dict):
    """The `Slot` of each of several teams, perhaps `Masked`, under its name. `agents` are in the env's order."""

    def __init__(self, parts: Sequence[tuple[str, Space[Any]]], agents: Sequence[str]) -> None:
        super().__init__(list(parts))
        self.agents = list(agents)


def teams_in(space: Space[Any]) -> dict[str, Space[Any]]:
    """An only team has no name."""
    return dict(space.items()) if isinstance(space, Teams) else {"": space}


def has_slots(space: Space[Any]) -> bool:
    return isinstance(own_space(space), Slot)


def nature_in(space: Space[Any]) -> Nature:
    first = next(iter(teams_in(space).values()))
    return slot_in(first).nature if has_slots(first) else Nature()


def slot_in(space: Space[Any]) -> Slot:
    if not isinstance(slot := own_space(space), Slot):
        raise InputError(f"Several agents need a MultiAgentData, but these observations are of one: {space}.")
    return slot
