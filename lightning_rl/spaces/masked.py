"""Observations that carry a mask of the allowed actions. As part of them, it goes wherever they go."""

from collections.abc import Mapping
from typing import Any

from gymnasium import Space, spaces

MASK, WRAPPED = "action_mask", "observation"  # the keys that PettingZoo uses


class Masked(spaces.Dict):
    """The parts of the env's `own` space, and then `size` truth values: one for each value of each choice."""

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
