"""Checked transitions, whatever they were read from."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Space
from numpy.typing import ArrayLike

from lightning_rl.data.datasets.blocks import blocks
from lightning_rl.data.datasets.nested import is_nested, layout, packed, records_of, repacked
from lightning_rl.spaces.kinds import MASK, WRAPPED, Choices, Masked
from lightning_rl.spaces.observations import Observations, lost_offsets
from lightning_rl.utils.errors import InputError

_ROUNDING = 1e-3  # share of an action's range by which a logged value may pass a bound


@dataclass(frozen=True, eq=False)
class Dataset:
    """N transitions in logged order: i leads from `observations[rows[i]]` to `successors[successor_rows[i]]`.

    A terminal transition's successor is finite but means nothing. An "episode" is an unbroken stretch of the log,
    however short, so filter by `episode_lengths()` before you compare its returns with a policy's.

    `actions`, `rewards`, `terminals` and `ends`, which marks each episode's last, have an entry for each transition.
    Where `action_space` has `labels`, `actions` holds positions in them. With categories or a nested space,
    `observation_space` describes the parts, and a row holds their numbers and then their discrete values. With images
    among the parts, a row is a record of `vector` and `pixels`.
    Observations and actions have a wider type than float32 where that would lose their differences.
    """

    observations: np.ndarray  # [M, ...] float32, or uint8 images; packed if `observation_space` is nested
    rows: np.ndarray  # [N] rising integers
    successors: np.ndarray  # [M, ...]; `observations` itself, unless the source lists next observations
    lists_successors: bool  # if so, a successor has the same row as its observation
    actions: np.ndarray  # [N, ...] float32 in the data's own units; [N] int64 if `action_space` is Discrete
    rewards: np.ndarray  # [N] float32
    terminals: np.ndarray  # [N] bool
    ends: np.ndarray  # [N] bool: the last transition of an episode, for any reason
    observation_space: Space | None = None
    action_space: Space | None = None
    reference_scores: tuple[float, float] | None = None  # returns of a random policy and of an expert
    env_spec: dict[str, Any] | None = None  # what a Minari dataset says of its env; never to be trusted with an import
    roles: dict[str, list[str]] = field(default_factory=dict)  # the source's columns or arrays

    @cached_property
    def successor_rows(self) -> np.ndarray:
        """For every transition. Learning uses `successor_rows_of`, and so never holds them all."""
        return self.successor_rows_of(slice(None))

    def successor_rows_of(self, index: np.ndarray | slice) -> np.ndarray:
        """A terminal row points at itself, never at the next episode."""
        return self.rows[index] if self.lists_successors else self.rows[index] + ~self.terminals[index]

    @property
    def env_id(self) -> str | None:
        """The id of the env that the source says it was recorded in."""
        return self.env_spec["id"] if self.env_spec else None

    @property
    def column_names(self) -> dict[str, list[str]]:
        """Of observations and actions, where those are made of named columns and not one array."""
        return {
            role: names
            for role, values in (("observations", self.observations), ("actions", self.actions))
            if (names := self.roles.get(role, [role])) != [role] and (names[1:] or values[0].size == 1)
        }

    def origin(self, observations: Observations) -> np.ndarray:
        """What to subtract from the continuous observations before they become float32."""
        vectors = self.observations["vector"] if self.observations.dtype.names else self.observations
        count = len(observations.low)
        return lost_offsets(vectors)[:count] if count else np.zeros(0)

    def __len__(self) -> int:
        return len(self.rows)

    def episode_lengths(self) -> np.ndarray:
        """The number of transitions in each episode."""
        return np.diff(np.flatnonzero(self.ends), prepend=-1)

    def episode_returns(self) -> np.ndarray:
        """The sum of rewards in each episode, including those that the log cuts short."""
        lengths = self.episode_lengths()
        bounds, returns = np.r_[0, lengths.cumsum()], np.empty(len(lengths))
        for block in blocks(len(lengths), 256):  # summing makes a float64 copy
            first, stop = bounds[block.start], bounds[block.stop]
            returns[block] = np.add.reduceat(self.rewards[first:stop], bounds[block] - first, dtype=np.float64)
        return returns

    def subsample(self, ratio: float, seed: int) -> "Dataset":
        """Keep floor(episodes / ratio) whole episodes, in their order, and only the observations that they need."""
        lengths = self.episode_lengths()
        if not 1 <= ratio <= len(lengths):
            raise InputError(
                f"The sub-sampling ratio must lie between 1 and the number of episodes, {len(lengths)}; got {ratio:g}."
            )
        if ratio == 1:
            return self
        count = int(round(len(lengths) / ratio, 6))  # 33 / 1.1 falls just short of 30
        keep = np.repeat(np.random.default_rng(seed).permutation(len(lengths)) < count, lengths)
        if self.successors is self.observations:
            needed = np.union1d(self.rows[keep], self.successor_rows_of(keep))
            observations = successors = self.observations[needed]
            rows = needed.searchsorted(self.rows[keep])
        else:
            observations, successors = self.observations[self.rows[keep]], self.successors[self.rows[keep]]
            rows = np.arange(len(observations))
        return replace(
            self,
            observations=observations,
            rows=rows,
            successors=successors,
            actions=self.actions[keep],
            rewards=self.rewards[keep],
            terminals=self.terminals[keep],
            ends=self.ends[keep],
        )

    def infer_spaces(self, action_range: tuple[ArrayLike, ArrayLike] | None = None) -> tuple[Space, Space]:
        """Observation and action spaces for learning without an env: as stated by the source, else from the data.

        `action_range` is (low, high), each one number or one per action dimension, and overrules both.
        """
        observation_space, action_space = self.observation_space, self.action_space
        if observation_space is None:
            shape, images = self.observations.shape[1:], self.observations.dtype == np.uint8
            observation_space = Box(0, 255, shape, np.uint8) if images else Box(-np.inf, np.inf, shape)
        if action_range is not None:
            action_space = self._box_from(action_range)
            self._check_actions(action_space, "the given action range")
        elif action_space is None or (isinstance(action_space, Box) and not action_space.is_bounded()):
            low, high = self.actions.min(axis=0), self.actions.max(axis=0)
            # An action that never varies still needs a range that can be mapped to [-1, 1].
            margin = (low == high) * np.maximum(np.abs(low), 1) * np.float32(_ROUNDING)
            action_space = Box(low - margin, high + margin, dtype=np.result_type(low, np.float32).type)
        return observation_space, action_space

    def observed_as(self, space: Space) -> "Dataset":
        """With the observations laid out for an env's or a trained agent's space, where either has named parts."""
        own = self.observation_space
        if not (is_nested(own) or is_nested(space)):
            return self
        if isinstance(own, Dict) and MASK in own.spaces and MASK not in getattr(space, "spaces", ()):
            return self._without_masks(own).observed_as(space)
        names = self.roles.get("observations", [])
        named = Dict([(name, Box(-np.inf, np.inf, ())) for name in names])
        if own is None:
            own = named if self.observations.shape[1:] == (len(names),) else self.infer_spaces()[0]
        elif isinstance(own, Masked) and own.own.shape == (len(names),) and isinstance(space, Masked):
            own = own if WRAPPED in space.spaces else Masked(named, own.size)
        ours, wanted = Observations(own), Observations(space)
        if layout(ours) == layout(wanted) and not (ours.choices and ours.layout.mask != wanted.layout.mask):
            return replace(self, observation_space=space)
        return self.observing(space, lambda rows: repacked(rows, ours, wanted))

    def observing(self, space: Space, change: Callable[[np.ndarray], np.ndarray]) -> "Dataset":
        """With its observations and successors changed alike, into those of this space."""
        observations = change(self.observations)
        successors = observations if self.successors is self.observations else change(self.successors)
        return replace(self, observations=observations, successors=successors, observation_space=space)

    def _without_masks(self, own: Dict) -> "Dataset":
        ours = Observations(own)
        is_kept = np.concatenate([np.full(leaf.size, leaf.path[0] != MASK) for leaf in ours.vector_leaves])

        def kept(rows: np.ndarray) -> np.ndarray:
            vector, pixels = packed(rows, ours)
            return records_of(vector.compress(is_kept, axis=1), pixels)

        return self.observing(Dict([(key, part) for key, part in own.items() if key != MASK]), kept)

    def check_against(self, observation_space: Space, action_space: Space) -> None:
        """Raise InputError unless an env with these spaces could have produced the data."""
        if is_nested(self.observation_space) or is_nested(observation_space):
            self.observed_as(observation_space)._check_parts(Observations(observation_space))
        else:
            _check_shape("observations", self.observations, self.observation_space, observation_space)
            if isinstance(observation_space, Discrete):
                self._check_parts(Observations(observation_space))
        _check_shape("actions", self.actions, self.action_space, action_space)
        self._check_actions(action_space, f"the env's {action_space}")

    def numbered_as(self, space: Space) -> "Dataset":
        """With the first choice as the first action of an env's Discrete space, the second as its second, and so on."""
        own = self.action_space
        if not (isinstance(own, Discrete) and isinstance(space, Discrete) and own.n == space.n):
            raise InputError(f"The dataset's actions ({own}) do not match the env's {space}.")
        return replace(self, actions=self.actions - int(own.start) + int(space.start), action_space=space)

    def fingerprint(self) -> str:
        """A hash of the transitions, to notice that the data has changed."""
        digest = hashlib.sha256()

        def add(read: Callable[[slice], np.ndarray], rows: int) -> None:
            digest.update(f"{read(slice(0)).dtype}{(rows, *read(slice(0)).shape[1:])}".encode())
            for block in blocks(rows):
                digest.update(np.ascontiguousarray(read(block)).data)

        def add_as_float32(array: np.ndarray) -> None:
            is_wide = array.ndim > 1 and array.dtype.kind in "iuf" and array.itemsize > 1
            add(lambda block: array[block].astype(np.float32) if is_wide else array[block], len(array))

        add_as_float32(self.observations)
        add(lambda block: self.rows[block].astype(np.int64), len(self))
        add(lambda block: self.successor_rows_of(block).astype(np.int64), len(self))
        arrays = [self.actions, self.rewards, self.terminals, self.ends]
        for array in arrays + ([] if self.successors is self.observations else [self.successors]):
            add_as_float32(array)
        if self.observation_space is not None and (
            is_nested(self.observation_space) or isinstance(self.observation_space, Choices)
        ):
            digest.update(repr(layout(Observations(self.observation_space))).encode())
        if isinstance(self.action_space, Choices):
            digest.update(repr(self.action_space.labels).encode())
        return digest.hexdigest()

    def _box_from(self, action_range: tuple[ArrayLike, ArrayLike]) -> Box:
        if isinstance(self.action_space, Discrete):
            raise InputError("The dataset's actions are discrete, so they take no action range.")
        shape = self.actions.shape[1:]
        advice = f"An action range is finite (low, high) with low < high, each a number or of shape {shape}"
        with suppress(TypeError, ValueError):
            low, high = (np.full(shape, bound, np.result_type(self.actions, np.float32)) for bound in action_range)
            if np.all(np.isfinite(low) & np.isfinite(high) & (low < high)):
                return Box(low, high, dtype=low.dtype.type)
        raise InputError(f"{advice}; got {action_range!r}.")

    def _check_parts(self, observations: Observations) -> None:
        """Only discrete observations are bounded here: envs often leave the Box that they declare."""
        for column, choice in enumerate(observations.choices, len(observations.low)):
            space = Discrete(len(choice), start=choice.start)
            for key, values, rows_of in (
                ("observations", self.observations, self.rows.__getitem__),
                ("next_observations", self.successors, self.successor_rows_of),
            ):
                vectors = values["vector"] if observations.images else values.reshape(len(values), -1)
                self._refuse(key, vectors[:, column : column + 1], rows_of, space, f"the env's {space}")

    def _check_actions(self, space: Space, limit: str) -> None:
        if isinstance(space, Box | Discrete):
            self._refuse("actions", self.actions, lambda block: block, space, limit)

    def _refuse(
        self, key: str, values: np.ndarray, rows_of: Callable[[slice], Any], space: Box | Discrete, limit: str
    ) -> None:
        outside = np.concatenate([_outside(values[rows_of(block)], space) for block in blocks(len(self))])
        if outside.any():
            index = int(outside.argmax())
            found = values[rows_of(slice(index, index + 1))][0]
            raise InputError(
                f"{key}, row {self.rows[index]} (counting data rows from 0): {found} is outside {limit}. "
                f"Rows like it: {outside.sum()} of {len(self)}."
            )


def _check_shape(key: str, values: np.ndarray, stated: Space | None, space: Space) -> None:
    if space.shape is None or (isinstance(stated, Discrete) and stated != space):
        raise InputError(f"The dataset's {key} ({stated or 'arrays'}) do not match the env's {space}.")
    if (values.shape[1:] or (1,)) != (space.shape or (1,)):
        raise InputError(f"Each row of {key} has shape {values.shape[1:]}, but the env's space is {space}.")


def _outside(values: np.ndarray, space: Box | Discrete) -> np.ndarray:
    """Which rows the space does not contain."""
    if isinstance(space, Discrete):
        outside = (values < space.start) | (values >= space.start + space.n) | (values % 1 != 0)
    else:
        slack = _ROUNDING * np.nan_to_num(space.high.astype(float) - space.low, posinf=1)
        outside = (values < space.low - slack) | (values > space.high + slack)
    return outside.reshape(len(values), -1).any(axis=1)
