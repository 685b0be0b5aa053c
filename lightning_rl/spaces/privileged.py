"""Keys of a Dict observation that only critics and teachers read. Rows hold them, and a policy needs none."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from gymnasium import Space, spaces

from lightning_rl.spaces.kinds import MASK, Masked, Slot, own_space, teams_in
from lightning_rl.spaces.observations import Leaf, Observations
from lightning_rl.utils.arrays import Array, Column, library_of, place_of
from lightning_rl.utils.errors import InputError, suggest

USUAL_KEYS = ("critic", "privileged", "privileged_state")  # as mjlab and Isaac Lab, we, and Playground name them


def privileged_keys(space: Space[Any], named: Sequence[str] | None = None) -> list[str]:
    """Those that were `named`, or else the usual ones, in the space's order."""
    owns = [own.own if isinstance(own, Slot) else own for own in map(own_space, teams_in(space).values())]
    keys = list(dict.fromkeys(key for own in owns if isinstance(own, spaces.Dict) for key in own if key != MASK))
    for key in (key for key in named or () if key not in keys):
        hint = suggest(key, map(str, keys)) or (f" Its keys are {keys}." if keys else " Only a Dict has keys.")
        raise InputError(f"privileged names the key {key!r}, which the observation lacks.{hint}")
    found = [key for key in keys if key in (USUAL_KEYS if named is None else named)]
    if named and found == keys:
        raise InputError(f"privileged names all of the observation's keys, {keys}, which leaves the policy none.")
    return [] if found == keys else found


def observations_of(space: Space[Any], privileged: Sequence[str]) -> Observations:
    return SplitObservations(space, privileged) if privileged else Observations(space)


class SplitObservations(Observations):
    """They are packed as without privileged keys. `shown` and `hidden` each pack one side alone."""

    def __init__(self, space: Any, privileged: Sequence[str]) -> None:
        self.privileged = tuple(privileged)
        is_masked = isinstance(space, Masked)
        kept = spaces.Dict([(key, part) for key, part in space.items() if key not in self.privileged])
        self._shown = Observations(Masked(kept, space.size) if is_masked else kept)
        self.hidden = Observations(spaces.Dict([(key, part) for key, part in space.items() if key in self.privileged]))
        super().__init__(space)
        self.image_leaves = [leaf for leaf in self.leaves if leaf.image_shape]
        spans = (span for index, span in self.vector_columns if self._side_of(index) is self.shown)
        self.shown_columns = [column for span in spans for column in range(span.start, span.stop)]

    @property
    def shown(self) -> Observations:
        return self._shown

    def is_hidden(self, leaf: Leaf) -> bool:
        return leaf.path[0] in self.privileged

    def read_as(self, origin: Sequence[float], names: Sequence[str]) -> None:
        super().read_as(origin, names)
        for side in (self.shown, self.hidden):
            spans = (span for index, span in self.continuous_columns if self._side_of(index) is side)
            side.read_as([value for span in spans for value in self.origin[span]], names)

    def for_policy(self, obs: Any) -> Any:
        """Where one key is left, its array stands for the observation."""
        first, *others = (key for key in self.shown.space if key != MASK)  # type: ignore[attr-defined]
        return obs if others or isinstance(obs, Mapping) or self.names else {first: obs}

    def for_env(self, space: Space[Any]) -> Observations:
        """For an env to play in, which may lack the privileged keys, or give the only other one bare."""
        parts: Any = self.shown.space
        if isinstance(space, spaces.Dict):
            return self if any(key in space.spaces for key in self.privileged) else self.shown
        if len(parts) > 1:
            return self
        bare = Observations(*parts.values())
        bare.read_as(self.shown.origin[: len(bare.low)].tolist(), [])
        return bare

    def is_whole(self, vector: Array, pixels: Array) -> bool:
        return (vector.shape[-1], pixels.shape[-1]) == (self.vector_size, self.pixel_size)

    def merged(self, shown: Sequence[Array], hidden: Sequence[Array] = (None, None)) -> tuple[Array, Array]:
        """The whole vector and pixels, from each side's. Without the hidden side, its columns hold zeros."""
        vector, pixels = map(self._interleaved, (self.vector_leaves, self.image_leaves), shown, hidden)
        return vector, pixels

    def _interleaved(self, leaves: list[Leaf], shown: Array, hidden: Array | None) -> Array:
        pieces, used = [], [0, 0]
        for is_hidden, run in groupby(leaves, self.is_hidden):
            source, start = hidden if is_hidden else shown, used[is_hidden]
            width = sum(leaf.size for leaf in run)
            used[is_hidden] += width
            if source is None:
                column = Column((width,), str(shown.dtype).removeprefix("torch."))
                pieces.append(column.allocate(place_of(shown), shown.shape[0]))
            else:
                pieces.append(source[:, start : start + width])
        return library_of(shown).concatenate(pieces, axis=1) if used[True] else shown

    def _side_of(self, index: int) -> Observations:
        return self.hidden if self.is_hidden(self.leaves[index]) else self.shown
