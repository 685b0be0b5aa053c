"""Dict and Tuple actions. Inside they are one row: all the choices, and then all the continuous values."""

from itertools import accumulate
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from lightning_rl.spaces.actions import Actions
from lightning_rl.spaces.observations import leaves_of, nested
from lightning_rl.utils.arrays import Array, library_of, place_of, to_place
from lightning_rl.utils.errors import InputError


def actions_of(space: Space[Any]) -> Actions:
    return NestedActions(space) if isinstance(space, spaces.Dict | spaces.Tuple) else Actions(space)


class NestedActions(Actions):
    """A mapped action is still such a row, in the env's units. `nest` gives it the env's form."""

    def __init__(self, space: Space[Any]) -> None:
        nn.Module.__init__(self)
        self.space, self.leaves = space, list(leaves_of(space, of="action"))
        if not self.leaves:
            raise InputError(f"The action space {space} is empty.")
        own = [Actions(leaf.space) for leaf in self.leaves]
        self.order = sorted(range(len(own)), key=lambda index: not own[index].choices)
        self.parts = [own[index] for index in self.order]
        self._with_buffers = nn.ModuleList(self.parts)
        stops = list(accumulate(part.size for part in self.parts))
        self.spans = list(map(slice, [0, *stops[:-1]], stops))
        self.choices = tuple(count for part in self.parts for count in part.choices)
        self.kind = "Dict" if isinstance(space, spaces.Dict) else "Tuple"
        self.size, self.labels, self.is_widened = stops[-1], (), False
        self.shape, self.bounded = (self.size,), all(part.bounded for part in own)
        self.dtype = torch.long if self.size == len(self.choices) else torch.float32
        self.register_buffer("center", torch.cat([part.center.float() for part in self.parts]), persistent=False)

    def forward(self, action: Tensor) -> Tensor:
        mapped = (
            part(action[:, span].reshape(-1, *part.shape)).reshape(-1, part.size)
            for part, span in zip(self.parts, self.spans, strict=True)
        )
        is_wide = any(part.center.dtype is torch.float64 for part in self.parts)
        return torch.cat([each.to(torch.float64 if is_wide else self.dtype) for each in mapped], dim=-1)

    def cast(self, mapped: np.ndarray) -> np.ndarray:
        return mapped

    def leaf_values(self, mapped: Array) -> list[Array]:
        found = {}
        for index, part, span in zip(self.order, self.parts, self.spans, strict=True):
            values = mapped[:, span].reshape(-1, *part.space.shape)
            is_numpy = isinstance(values, np.ndarray)
            found[index] = part.cast(values.copy()) if is_numpy else values.to(getattr(torch, str(part.space.dtype)))
        return [found[index] for index in range(len(found))]

    def nest(self, mapped: Array) -> Any:
        return nested(self.space, self.leaf_values(mapped))

    def for_caller(self, actions: np.ndarray, *, batched: bool) -> Any:
        if batched:
            return self.nest(actions)
        pairs = zip(self.leaves, self.leaf_values(actions), strict=True)
        own = [each.item() if isinstance(leaf.space, spaces.Discrete) else each[0, ...] for leaf, each in pairs]
        return nested(self.space, own)

    def flat(self, action: Any) -> np.ndarray:
        """The row of one action in the env's form."""
        return np.concatenate([np.ravel(self.leaves[index].take(action)) for index in self.order], dtype=float)

    def chosen(self, actions: Any) -> Array:
        pairs = zip(self.order, self.parts, strict=True)
        found = [part.chosen(self.leaves[index].take(actions)) for index, part in pairs if part.choices]
        return library_of(found[0]).concatenate([to_place(each, place_of(found[0])) for each in found], axis=1)

    def spread(self, deviations: Tensor) -> Tensor:
        return deviations * torch.cat([part.radius for part in self.parts if not part.choices])

    def continuous_in_env_units(self, values: Tensor) -> Tensor:
        choices = values.new_zeros(values.shape[0], len(self.choices))
        return self(torch.cat([choices, values], dim=-1))[:, len(self.choices) :]
