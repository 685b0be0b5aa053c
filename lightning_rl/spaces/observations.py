"""How any supported observation is packed into one float vector and one row of pixels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from torch import Tensor

from lightning_rl.spaces.kinds import Masked, Teams
from lightning_rl.spaces.labelled import by_name, labels_of, numbered
from lightning_rl.spaces.layout import Layout
from lightning_rl.utils.arrays import Array, library_of, place_of, to_place
from lightning_rl.utils.errors import InputError

SMALLEST_IMAGE = 8
# Float32 loses numbers that lie far from 0 and close together: of Unix seconds, it has only every 128th.
LARGE = 128  # below this, float32 is finer than any difference that a normaliser magnifies
NARROW = 1e-4  # in a range under this share of its numbers' size, float32 has no more than about a thousand values


@dataclass(frozen=True)
class Leaf:
    """One array in an observation, reached by the keys and positions in `path`."""

    path: tuple[str | int, ...]
    space: Any

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.space.shape)

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def name(self) -> str:
        return "obs" + "".join(f"[{key!r}]" for key in self.path)

    @cached_property
    def channels_last(self) -> bool:
        return len(self.shape) > 2 and self.shape[-1] < min(self.shape[-3:-1])

    @property
    def image_shape(self) -> tuple[int, int, int] | None:
        """Channels, height and width, if this is an image. Stacked frames count as channels."""
        space = self.space
        if not (isinstance(space, spaces.Box) and space.dtype == np.uint8 and 2 <= len(self.shape) <= 4):
            return None
        height, width = self.shape[-3:-1] if self.channels_last else self.shape[-2:]
        if min(height, width) < SMALLEST_IMAGE or space.high.max() != 255:
            return None
        return math.prod(self.shape) // (height * width), height, width

    @property
    def choices(self) -> list[range]:
        if not isinstance(self.space, spaces.Discrete | spaces.MultiDiscrete):
            return []
        counts = self.space.n if isinstance(self.space, spaces.Discrete) else self.space.nvec
        return [
            range(a, a + n) for a, n in zip(np.ravel(self.space.start).tolist(), np.ravel(counts).tolist(), strict=True)
        ]

    def take(self, obs: Any) -> Any:
        for key in self.path:
            obs = obs[key]
        return obs


def leaves_of(space: Space[Any], path: tuple[str | int, ...] = (), *, of: str = "observation") -> Iterator[Leaf]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves_of(part, (*path, key), of=of)
    elif isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        yield Leaf(path, space)
    else:
        where = f" at {'.'.join(map(str, path))}" if path else ""
        remedy = (
            ' Keep the other parts with a wrapper: --data.wrappers "[{FilterObservation: {filter_keys: [KEY, ...]}}]".'
        )
        raise InputError(
            f"The {of} space has a {type(space).__name__}{where}. "
            "Supported: Box, Discrete, MultiDiscrete, MultiBinary, and Dict or Tuple of those."
            + (remedy if path and of == "observation" else "")
        )


def nested(space: Space[Any], parts: Sequence[Any]) -> Any:
    """The member of a space that has these leaves."""
    remaining = iter(parts)

    def build(space: Space[Any]) -> Any:
        if isinstance(space, spaces.Dict):
            return {key: build(part) for key, part in space.items()}
        return tuple(map(build, space)) if isinstance(space, spaces.Tuple) else next(remaining)

    return build(space)


class Observations:
    """The vector holds the continuous parts, the discrete ones and any action mask. Images go channels first.

    `layout` is the vector's. The tensor that networks read has its own, in the `Preprocessor`.
    """

    privileged: tuple[str, ...] = ()  # the keys that the policy never reads
    shown_columns: Any = slice(None)  # the vector's others

    def __init__(self, space: Space[Any]) -> None:
        self.space = space
        self.leaves = list(leaves_of(space))
        self.has_labels = any(labels_of(leaf.space) for leaf in self.leaves)
        self.images = [shape for leaf in self.leaves if (shape := leaf.image_shape)]
        self.choices = [choice for leaf in self.leaves for choice in leaf.choices]
        for choice in (each for each in self.choices if max(-each.start, each.stop) > 2**24):
            raise InputError(
                f"An observed choice counts from {choice.start} to {choice.stop - 1}, but float32 tells whole numbers "
                "apart only up to 2²⁴. Let it start at 0."
            )
        self._image_parts = [index for index, leaf in enumerate(self.leaves) if leaf.image_shape]
        others = [index for index in range(len(self.leaves)) if index not in self._image_parts]
        mask = [others.pop()] if isinstance(space, Masked) else []
        self._continuous_parts = [index for index in others if not self.leaves[index].choices]
        self._vector_parts = [*sorted(others, key=lambda index: bool(self.leaves[index].choices)), *mask]
        self.vector_leaves = [self.leaves[index] for index in self._vector_parts]
        edges = pairwise(accumulate((leaf.size for leaf in self.vector_leaves), initial=0))
        self.vector_columns = [(index, slice(*edge)) for index, edge in zip(self._vector_parts, edges, strict=True)]
        self.continuous_columns = self.vector_columns[: len(self._continuous_parts)]
        boxes = [spaces.flatten_space(self.leaves[index].space) for index in self._continuous_parts]
        self.low, self.high = (
            np.concatenate([np.zeros(0), *(getattr(box, side) for box in boxes)]) for side in ("low", "high")
        )
        self.choice_columns = slice(len(self.low), len(self.low) + len(self.choices))
        self.choice_bounds = np.array([(each.start, each.stop) for each in self.choices], np.float32).reshape(-1, 2).T
        self.layout = Layout(own=self.choice_columns.stop, mask=space.size if isinstance(space, Masked) else 0)
        self.vector_size = self.layout.width
        self.pixel_size = sum(map(math.prod, self.images))
        self.transition_bytes = 2 * (4 * self.vector_size + self.pixel_size)
        if not self.transition_bytes:
            raise InputError(f"The observation space {space} is empty.")
        self.read_as([], [])
        first, *rest = self.leaves
        is_grid = len(first.shape) == 3 and self._continuous_parts == [0] and len(rest) == len(mask)
        self.grid = first.shape if is_grid else None  # [height, width, planes], if that is all but for a mask

    @property
    def shown(self) -> "Observations":
        """What the policy reads: all but the privileged keys."""
        return self

    @cached_property
    def unmasked(self) -> "Observations":
        assert isinstance(self.space, Masked)
        own = Observations(self.space.without_mask)
        own.read_as(self.origin[: len(self.low)].tolist(), self.names)
        return own

    def of_team(self, name: str) -> "Observations":
        return self._teams[name] if isinstance(self.space, Teams) else self

    @cached_property
    def _teams(self) -> dict[str, "Observations"]:
        assert isinstance(self.space, Teams)
        return {name: Observations(part) for name, part in self.space.items()}

    def read_as(self, origin: Sequence[float], names: Sequence[str]) -> None:
        """Subtract `origin` from the continuous numbers. `names` are those of a log's observed columns."""
        self.origin, self.names = np.zeros(self.vector_size), names
        if len(origin) == len(self.low):  # else there is none, or it is for another space
            self.origin[: len(origin)] = origin
        self.origins = {index: self.origin[span] for index, span in self.continuous_columns if self.origin[span].any()}
        # Such an observation can be written into a vector as it is.
        self.is_one_array = not (self.leaves[0].path or self.images or self.origins)
        self.is_flat = self.is_one_array and len(self.leaves[0].shape) <= 1
        vars(self).pop("unmasked", None)

    def centred(self, vectors: np.ndarray) -> np.ndarray:
        """From vectors that hold the observed numbers themselves, in any type."""
        return (shifted(vectors, self.origin) if self.origins else vectors).astype(np.float32, copy=False)

    def pack(self, obs: Any) -> tuple[np.ndarray, np.ndarray, bool]:
        """One raw observation or a batch, as [batch, vector] and [batch, pixels]; and whether it was a batch."""
        is_logged = self.has_labels or self.names
        try:
            named = by_name(self.space, self.names, obs) if is_logged else obs
            parts = [np.asarray(leaf.take(named)) for leaf in self.leaves]
        except InputError:
            raise
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise InputError(f"The observation does not have the parts of {self.space}: {error!r}") from error
        if is_logged:
            parts = [numbered(part, leaf.space, leaf.name) for leaf, part in zip(self.leaves, parts, strict=True)]
        batched = parts[0].ndim > len(self.leaves[0].shape)
        batch = parts[0].shape[:1] if batched else ()
        for leaf, part in zip(self.leaves, parts, strict=True):
            if part.shape != batch + leaf.shape or part.dtype.kind not in "biuf":
                raise InputError(
                    f"An observation of shape {part.shape} and type {part.dtype} does not fit {leaf.space}."
                )
        vector, pixels = self.join(parts if batched else [part[None] for part in parts], np)
        return vector, pixels, batched

    def placeholder(self) -> np.ndarray:
        """A vector that any policy can act on."""
        parts = np.zeros(len(self.low)), self.choice_bounds[0], np.ones(self.layout.mask)
        return np.concatenate(parts, dtype=np.float32)

    def allowed(self, obs: Tensor) -> Tensor | None:
        """The action mask that a network's observations, or an encoder's features of them, end in; if there is one."""
        return self.layout.allowed(obs)

    def continuous(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """The continuous numbers of one observation, in the vector's order but in float64."""
        return np.concatenate([np.zeros(0), *(parts[index].ravel() for index in self._continuous_parts)])

    def describe_column(self, column: int) -> tuple[Leaf, str]:
        """The leaf that a column of the vector comes from, and how Python code would reach that number."""
        for leaf in self.vector_leaves:
            if column < leaf.size:
                place = ", ".join(map(str, np.unravel_index(column, leaf.shape))) if leaf.shape else ""
                return leaf, leaf.name + (place and f"[{place}]")
            column -= leaf.size
        raise IndexError(column)

    def nest(self, parts: Sequence[Any]) -> Any:
        """The observation that has these leaves."""
        return nested(self.space, parts)

    def join(self, parts: Sequence[Any], library: Any, vector_type: Any = None) -> tuple[Any, Any]:
        """Pack one batched array for each leaf. `library` is NumPy, or torch for an exported policy."""

        def joined(indexes: list[int], dtype: Any) -> Any:
            rows = []
            for index in indexes:
                leaf, part = self.leaves[index], parts[index]
                if indexes is self._image_parts and leaf.channels_last:
                    part = library.moveaxis(part, -1, -3)
                row = part.reshape(-1, leaf.size)
                rows.append(shifted(row, self.origins[index]) if index in self.origins else row)
            rows = rows or [parts[0].reshape(-1, self.leaves[0].size)[:, :0]]
            if library is np:
                packed = np.empty((len(rows[0]), sum(row.shape[1] for row in rows)), dtype)  # in rows, whatever came
                return np.concatenate(rows, axis=1, out=packed, casting="unsafe")
            return library.concatenate([row.to(dtype) for row in rows], axis=1)

        return joined(self._vector_parts, vector_type or library.float32), joined(self._image_parts, library.uint8)


def lost_offsets(values: np.ndarray, *, if_constant: bool = False) -> np.ndarray:
    """For each column, a whole number to subtract so that float32 keeps the rows' differences; 0 where it does anyway.

    `if_constant` is for a part of a log, whose other rows may differ. Zeros are passed over, as they fill gaps.
    """
    rows = values.reshape(len(values), -1)
    offsets = np.zeros(rows.shape[1])
    if np.can_cast(rows.dtype, np.float32):
        return offsets
    with np.errstate(all="ignore"):  # values that are not finite are left to other checks
        for column in np.flatnonzero((rows.max(axis=0) >= LARGE) | (rows.min(axis=0) <= -LARGE)):
            given = rows[:, column][rows[:, column] != 0]
            level, spread = float(given[0]), float(np.ptp(given))
            is_narrow = spread < NARROW * abs(level) and (spread or if_constant)
            if is_narrow and (given.astype(np.float32).astype(given.dtype) != given).any():
                offsets[column] = round(level)
    return offsets


def shifted(values: Array, origin: np.ndarray) -> Array:
    """Less an origin of whole numbers. Integers are subtracted as such, since even float64 loses Unix nanoseconds."""
    place, dtype = place_of(values), "float64"
    if not (values.dtype.kind == "f" if library_of(values) is np else values.is_floating_point()):
        origin, dtype = np.where(origin < 2.0**63, origin, origin - 2.0**64), "int64"  # uint64 wraps around alike
    return to_place(values, place, dtype) - to_place(origin.astype(dtype), place, dtype)
