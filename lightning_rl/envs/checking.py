"""Holding the observations that an env returns to the space that it declares."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from torch import Tensor

from lightning_rl.compiler.tracing import is_at_hand
from lightning_rl.envs.failures import EnvFailure, brief
from lightning_rl.spaces.observations import Leaf, Observations
from lightning_rl.utils.arrays import Array, library_of, place_of, to_host, to_place

SAMPLED_STEPS, CYCLES_BETWEEN_SAMPLES = 64, 1000  # for what an env's own float32 loses
MOST_BOUNDED_ROWS = 4096
SLACK = 1e-5  # a bound and a value may have been rounded differently


class ObservationCheck:
    """Shapes, keys and number types are checked at every step, and values once a cycle.

    A fault that would spoil training raises `EnvFailure`. One that may be harmless gets one warning.
    """

    def __init__(self, observations: Observations, env_name: str) -> None:
        self.observations, self.env_name = observations, env_name
        self.on_first: Callable[[list[Array]], None] | None = None  # sees the first observation before it is packed
        # An array of this type and shape needs no further look. The type is None until one has passed.
        self.plain_type: np.dtype[Any] | None = None
        self.plain_shape = observations.leaves[0].shape
        self._plain_keys: list[tuple[Any, ...]] = []  # the same for a Dict: each key's type, shape and columns
        self._warned: set[str] = set()
        self._samples: list[np.ndarray] | None = []
        self._cycles, self._has_bright_floats = 0, False
        self._is_image = [leaf.image_shape is not None for leaf in observations.leaves]
        self._is_choice = [bool(leaf.choices) for leaf in observations.leaves]
        self._has_bounds = bool(np.isfinite(observations.low).any() or np.isfinite(observations.high).any())
        slack = SLACK * (1 + np.abs(np.nan_to_num([observations.low, observations.high], posinf=0, neginf=0)))
        with np.errstate(over="ignore"):  # some envs write the largest float for "no bound"
            self._bounds = observations.low - slack[0], observations.high + slack[1]

    def single(self, obs: Any) -> list[np.ndarray]:
        """One array for each leaf."""
        return self._parts(obs, ())

    def batch(self, obs: Any, count: int) -> list[Array]:
        if type(obs) is np.ndarray and obs.dtype is self.plain_type and obs.shape == (count, *self.plain_shape):
            return [obs]
        parts = self._parts(obs, (count,))
        self._note_plain_type(parts[0])
        if self._samples is not None and is_at_hand(parts[0]):
            self._sample([to_host(part[0]) for part in parts])
        return parts

    def write(self, obs: Any, index: int, vector: np.ndarray, pixels: np.ndarray) -> None:
        """Check one env's observation, and pack it into that env's row."""
        if type(obs) is dict and self._plain_keys and self._samples is None and self._wrote_plain(obs, vector[index]):
            return
        parts, observations = self._parts(obs, ()), self.observations
        if self._samples is not None and index == 0:
            self._sample(parts)
        if observations.is_one_array:
            vector[index] = parts[0].ravel()
            self._note_plain_type(parts[0])
        elif observations.images or observations.origins:
            vector[index : index + 1], pixels[index : index + 1] = observations.join([part[None] for part in parts], np)
        else:
            for leaf, columns in observations.vector_columns:
                vector[index, columns] = parts[leaf].ravel()
            if not self._plain_keys and all(
                len(leaf.path) == 1 and np.can_cast(part.dtype, leaf.space.dtype, "same_kind")
                for leaf, part in zip(observations.leaves, parts, strict=True)
            ):
                self._plain_keys = [
                    (observations.leaves[leaf].path[0], parts[leaf].dtype, parts[leaf].shape, columns)
                    for leaf, columns in observations.vector_columns
                ]

    def _wrote_plain(self, obs: dict[Any, Any], row: np.ndarray) -> bool:
        """Whether each part is as one that has passed."""
        for key, dtype, shape, columns in self._plain_keys:
            if type(part := obs.get(key)) is np.ndarray and part.dtype is dtype and part.shape == shape:
                row[columns] = part.ravel()
            elif type(part) is int and not shape:
                row[columns] = part
            else:
                return False
        return True

    def next_cycle(self) -> None:
        self._cycles += 1
        if self._cycles % CYCLES_BETWEEN_SAMPLES == 0 and "precision" not in self._warned:
            self._samples, self.plain_type = [], None

    def wrong_choice(self, vectors: Array) -> tuple[int, EnvFailure] | None:
        """The first of these packed rows that holds a choice outside its space."""
        if not self.observations.choices:
            return None
        first = len(self.observations.low)
        values = vectors[:, self.observations.choice_columns]
        start, stop = to_place(self.observations.choice_bounds, place_of(vectors))
        wrong = (values < start) | (values >= stop) | (values % 1 != 0)
        if not wrong.any():
            return None
        row, column = np.argwhere(to_host(wrong))[0].tolist()
        leaf, name = self.observations.describe_column(first + column)
        return row, self._failure(leaf, f"the value {float(values[row, column]):g}", name)

    def require_usable(self, vectors: Array) -> None:
        if not library_of(vectors).isfinite(vectors[:, self.observations.shown_columns]).all():
            raise EnvFailure("returned an observation that is NaN or infinite")
        if fault := self.wrong_choice(vectors):
            raise fault[1]

    def warn_of_bounds(self, vectors: Array) -> None:
        if not self._has_bounds or "bounds" in self._warned:
            return
        low, high = self._bounds
        values = to_host(vectors[:: len(vectors) // MOST_BOUNDED_ROWS | 1, : len(low)])
        values = values + self.observations.origin[: len(low)] if self.observations.origins else values
        outside = (values < low) | (values > high)
        if outside.any():
            row, column = np.argwhere(outside)[0].tolist()
            low, high = self.observations.low[column], self.observations.high[column]
            self._warn(
                "bounds",
                f"returned {values[row, column]:g} as {self.observations.describe_column(column)[1]}, outside its "
                f"declared bounds of {low:g} to {high:g}. The value is used as it is.",
            )

    def _note_plain_type(self, part: Array) -> None:
        if self._samples is None and self.observations.is_one_array and isinstance(part, np.ndarray):
            fits = np.can_cast(part.dtype, self.observations.leaves[0].space.dtype, "same_kind")
            self.plain_type = part.dtype if fits else None

    def _parts(self, obs: Any, batch: tuple[int, ...]) -> list[Array]:
        parts = []
        for index, leaf in enumerate(self.observations.leaves):
            part = self._take(obs, leaf) if leaf.path else obs
            if isinstance(part, Tensor):
                kind = "f" if part.is_floating_point() else "i"
                part = part if batch else to_host(part)
            else:
                try:
                    part = np.asarray(part)
                except ValueError as error:
                    raise self._failure(leaf, brief(part)) from error
                kind = part.dtype.kind
            if kind not in "biuf":
                raise self._failure(leaf, brief(part.tolist()))
            if tuple(part.shape) != batch + leaf.shape:
                # One number is the same number in any shape.
                if (
                    leaf.size != 1
                    or tuple(part.shape[: len(batch)]) != batch
                    or any(each != 1 for each in part.shape[len(batch) :])
                ):
                    wanted = f", for each of {batch[0]} envs" if batch else ""
                    raise self._failure(leaf, f"the shape {tuple(part.shape)}", addition=wanted)
                part = part.reshape(batch + leaf.shape)
            if self._is_image[index]:
                self._require_pixels(leaf, part)
            elif kind == "f" and leaf.space.dtype.kind != "f" and not self._is_choice[index]:
                self._warn_of_fractions(leaf, part)
            parts.append(part)
        if self._samples is not None:
            self._warn_of_other_keys(obs, self.observations.space, "obs")
            if (on_first := self.on_first) is not None:
                self.on_first = None
                on_first(parts)
        return parts

    def _take(self, obs: Any, leaf: Leaf) -> Any:
        try:
            return leaf.take(obs)
        except (KeyError, IndexError, TypeError) as error:
            came = f"the keys {list(obs)}" if isinstance(obs, Mapping) else brief(obs)
            raise EnvFailure(
                f"left its observation space ({leaf.name} is missing from {came}, but it declares {leaf.space})"
            ) from error

    def _require_pixels(self, leaf: Leaf, part: Array) -> None:
        if str(part.dtype).endswith("uint8"):
            return
        values = to_host(part)
        low, high = float(values.min()), float(values.max())
        self._has_bright_floats |= high > 1  # after which a dark frame is just that
        is_scaled = values.dtype.kind in "fb" and high > 0 and not self._has_bright_floats
        if is_scaled or not 0 <= low <= high <= 255:
            raise self._failure(
                leaf,
                f"{values.dtype} values from {low:g} to {high:g}",
                remedy="Return whole numbers from 0 to 255 as uint8, or declare a Box of floats",
            )
        if (values % 1).any():
            self._warn(
                "pixels", f"returned fractions as {leaf.name}, but declares {leaf.space}. They are rounded down."
            )

    def _warn_of_fractions(self, leaf: Leaf, part: Array) -> None:
        if "fractions" not in self._warned and is_at_hand(part) and (part % 1).any():
            self._warn(
                "fractions", f"returned fractions as {leaf.name}, but declares {leaf.space}. They are used as they are."
            )

    def _warn_of_other_keys(self, obs: Any, space: Any, name: str) -> None:
        declared = getattr(space, "spaces", None)
        if declared is None:
            return
        keys = list(declared) if isinstance(declared, Mapping) else list(range(len(declared)))
        for key in obs if isinstance(obs, Mapping) else range(len(obs) if isinstance(obs, tuple | list) else 0):
            if key in keys:
                self._warn_of_other_keys(obs[key], declared[key], f"{name}[{key!r}]")
            else:
                self._warn(
                    "keys",
                    f"returned {name}[{key!r}], which its observation space lacks, so the agent does not see it.",
                )

    def _sample(self, parts: list[np.ndarray]) -> None:
        assert self._samples is not None
        self._samples.append(self.observations.continuous(parts))
        if len(self._samples) < SAMPLED_STEPS:
            return
        samples, self._samples = np.array(self._samples), None
        # An env that rounds to float32 itself leaves only a sign: a huge number that mostly stands still.
        size = np.abs(samples).min(axis=0)
        still = np.flatnonzero((size > 2**24) & (np.median(np.abs(np.diff(samples, axis=0)), axis=0) == 0))
        for column in still.tolist():
            leaf, name = self.observations.describe_column(column)
            if leaf.space.dtype == np.float32 and not self.observations.origin[column]:
                self._warn(
                    "precision",
                    f"returns {name} near {samples[-1, column]:g} as float32, which cannot tell such values apart. "
                    "Return float64, and declare that in its space.",
                )

    def _failure(self, leaf: Leaf, came: str, name: str = "", addition: str = "", remedy: str = "") -> EnvFailure:
        return EnvFailure(
            f"left its observation space ({name or leaf.name} has {came}, but it declares {leaf.space}{addition})",
            remedy,
        )

    def _warn(self, kind: str, what: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            warnings.warn(f"The env {self.env_name} {what}", stacklevel=2)
