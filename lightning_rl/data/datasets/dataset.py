"""Checked transitions, whatever they were read from."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, Space
from numpy.typing import ArrayLike

from lightning_rl.envs.spaces.actions import Choices
from lightning_rl.utils.errors import InputError

_ROUNDING = 1e-3  # share of an action's range by which a logged value may pass a bound


@dataclass(frozen=True, eq=False)
class Dataset:
    """N transitions in logged order: i leads from `observations[rows[i]]` to `successors[successor_rows[i]]`.

    A terminal transition's successor is finite but means nothing. An "episode" is an unbroken stretch of the log.
    """

    observations: np.ndarray  # [M, ...] float32, or uint8 images
    rows: np.ndarray  # [N] int64
    successors: np.ndarray  # [K, ...]; `observations` itself, unless the source lists next observations
    successor_rows: np.ndarray  # [N] int64
    actions: np.ndarray  # [N, ...] float32 in the data's own units; [N] int64 if `action_space` is Discrete
    rewards: np.ndarray  # [N] float32
    terminals: np.ndarray  # [N] bool
    ends: np.ndarray  # [N] bool: the last transition of an episode, for any reason
    observation_space: Space | None = None
    action_space: Space | None = None
    reference_scores: tuple[float, float] | None = None  # returns of a random policy and of an expert
    env_spec: dict[str, Any] | None = None  # what a Minari dataset says of its env; never to be trusted with an import

    @property
    def env_id(self) -> str | None:
        """The id of the env that the source says it was recorded in."""
        return self.env_spec["id"] if self.env_spec else None

    def __len__(self) -> int:
        return len(self.rows)

    def episode_lengths(self) -> np.ndarray:
        """The number of transitions in each episode."""
        return np.diff(np.flatnonzero(self.ends), prepend=-1)

    def episode_returns(self) -> np.ndarray:
        """The sum of rewards in each episode, including those that the log cuts short."""
        lengths = self.episode_lengths()
        return np.add.reduceat(self.rewards, lengths.cumsum() - lengths, dtype=np.float64)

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
            needed, positions = np.unique(np.r_[self.rows[keep], self.successor_rows[keep]], return_inverse=True)
            observations = successors = self.observations[needed]
            rows, successor_rows = np.split(positions.astype(np.int64), 2)
        else:
            observations, successors = self.observations[self.rows[keep]], self.successors[self.successor_rows[keep]]
            rows = successor_rows = np.arange(len(observations), dtype=np.int64)
        return replace(
            self,
            observations=observations,
            rows=rows,
            successors=successors,
            successor_rows=successor_rows,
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
            action_space = Box(low - margin, high + margin)
        return observation_space, action_space

    def check_against(self, observation_space: Space, action_space: Space) -> None:
        """Raise InputError unless an env with these spaces could have produced the data."""
        for key, values, stated, space in (
            ("observations", self.observations, self.observation_space, observation_space),
            ("actions", self.actions, self.action_space, action_space),
        ):
            if space.shape is None or (isinstance(stated, Discrete) and stated != space):
                raise InputError(f"The dataset's {key} ({stated or 'arrays'}) do not match the env's {space}.")
            if (values.shape[1:] or (1,)) != (space.shape or (1,)):
                raise InputError(f"Each row of {key} has shape {values.shape[1:]}, but the env's space is {space}.")
        # Only discrete observations are bounded here: envs often leave the Box that they declare.
        if isinstance(observation_space, Discrete):
            for values, rows, key in (
                (self.observations, self.rows, "observations"),
                (self.successors, self.successor_rows, "next_observations"),
            ):
                used = values[rows]
                self._refuse(key, used, _outside(used, observation_space), f"the env's {observation_space}")
        self._check_actions(action_space, f"the env's {action_space}")

    def numbered_as(self, space: Space) -> "Dataset":
        """With the first choice as the first action of an env's Discrete space, the second as its second, and so on."""
        own = self.action_space
        if not (isinstance(own, Discrete) and isinstance(space, Discrete) and own.n == space.n):
            raise InputError(f"The dataset's actions ({own}) do not match the env's {space}.")
        return replace(self, actions=self.actions - int(own.start) + int(space.start), action_space=space)

    def fingerprint(self) -> str:
        """A hash of the transitions, to notice that the data has changed."""
        arrays = [self.observations, self.rows, self.successor_rows, self.actions, self.rewards]
        arrays += [self.terminals, self.ends] + ([] if self.successors is self.observations else [self.successors])
        digest = hashlib.sha256()
        for array in arrays:
            digest.update(f"{array.dtype}{array.shape}".encode())
            digest.update(np.ascontiguousarray(array).data)
        if isinstance(self.action_space, Choices):
            digest.update(repr(self.action_space.labels).encode())
        return digest.hexdigest()

    def _box_from(self, action_range: tuple[ArrayLike, ArrayLike]) -> Box:
        if isinstance(self.action_space, Discrete):
            raise InputError("The dataset's actions are discrete, so they take no action range.")
        shape = self.actions.shape[1:]
        advice = f"An action range is finite (low, high) with low < high, each a number or of shape {shape}"
        try:
            low, high = (np.full(shape, bound, dtype=np.float32) for bound in action_range)
        except (TypeError, ValueError) as error:
            raise InputError(f"{advice}; got {action_range!r}.") from error
        if not np.all(np.isfinite(low) & np.isfinite(high) & (low < high)):
            raise InputError(f"{advice}; got {action_range!r}.")
        return Box(low, high)

    def _check_actions(self, space: Space, limit: str) -> None:
        if isinstance(space, Box | Discrete):
            self._refuse("actions", self.actions, _outside(self.actions, space), limit)

    def _refuse(self, key: str, values: np.ndarray, outside: np.ndarray, limit: str) -> None:
        if outside.any():
            index = int(outside.argmax())
            raise InputError(
                f"{key}, row {self.rows[index]} (counting data rows from 0): {values[index]} is outside {limit}. "
                f"Rows like it: {outside.sum()} of {len(self)}."
            )


def _outside(values: np.ndarray, space: Box | Discrete) -> np.ndarray:
    """Which rows the space does not contain."""
    if isinstance(space, Discrete):
        outside = (values < space.start) | (values >= space.start + space.n) | (values % 1 != 0)
    else:
        slack = _ROUNDING * np.nan_to_num(space.high.astype(float) - space.low, posinf=1)
        outside = (values < space.low - slack) | (values > space.high + slack)
    return outside.reshape(len(values), -1).any(axis=1)
