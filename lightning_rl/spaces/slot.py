"""What one of several agents shows to the policy that they share."""

from collections.abc import Mapping, Sequence
from typing import Any

from gymnasium import Space, spaces

from lightning_rl.spaces.masked import WRAPPED, own_space
from lightning_rl.utils.errors import InputError

NUMBER = "agent_number"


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

    def join(self, obs: Any, number: Any) -> dict[str, Any]:
        is_dict = isinstance(self.own, spaces.Dict) and isinstance(obs, Mapping)
        return {**(obs if is_dict else {WRAPPED: obs}), **({NUMBER: number} if self.numbered else {})}

    def own_observation(self, obs: Mapping[str, Any]) -> Any:
        return {key: obs[key] for key in self.own} if isinstance(self.own, spaces.Dict) else obs[WRAPPED]


def has_slots(space: Space[Any]) -> bool:
    return isinstance(own_space(space), Slot)


def slot_in(space: Space[Any]) -> Slot:
    if not isinstance(slot := own_space(space), Slot):
        raise InputError(f"Several agents need a MultiAgentData, but these observations are of one: {space}.")
    return slot
