"""From one array per role to transitions: find where episodes end, and pair each row with its successor."""

import warnings
from collections.abc import Mapping

import numpy as np

from lightning_rl.data.datasets.dataset import Dataset
from lightning_rl.utils.errors import InputError

BLOCK_ROWS = 16_384  # whole-table checks go block by block, so that their temporaries stay small


def build_dataset(arrays: Mapping[str, np.ndarray], max_episode_steps: int | None = None) -> Dataset:
    """Assemble checked arrays of equal length. A row is dropped if it needs a successor and none is known."""
    observations = arrays["observations"]
    terminals = arrays.get("terminals", np.zeros(len(observations), dtype=bool))
    ends = _find_ends(arrays, terminals, max_episode_steps)
    actions, rewards = arrays["actions"], arrays["rewards"]
    if "next_observations" in arrays:
        rows = np.arange(len(observations), dtype=np.int64)
        return Dataset(observations, rows, arrays["next_observations"], rows, actions, rewards, terminals, ends)

    usable = terminals | ~ends
    rows = np.flatnonzero(usable).astype(np.int64, copy=False)
    if not len(rows):
        raise InputError("No row has a successor: each one ends an episode, and there are no next_observations.")
    ends[:-1] |= ~usable[1:]  # the row before a dropped one now closes the episode
    successor_rows = rows + ~terminals[rows]  # a terminal row points at itself, never at the next episode
    return Dataset(
        observations, rows, observations, successor_rows, actions[rows], rewards[rows], terminals[rows], ends[rows]
    )


def warn_of_hidden_ends(roles: Mapping[str, list[str]], max_episode_steps: int | None) -> None:
    """Warn if nothing in the source could show an episode that stops without terminating."""
    if max_episode_steps or "timeouts" in roles or roles.get("episode") or roles.get("next_observations"):
        return
    warnings.warn(
        "The dataset has no timeouts, episode or next_observations, so every row that is not terminal is taken to "
        "lead to the next one. If episodes were also cut off, name such a column or set max_episode_steps. "
        "If not, add 'timeouts: []' to the columns option.",
        stacklevel=2,
    )


def _find_ends(arrays: Mapping[str, np.ndarray], terminals: np.ndarray, max_episode_steps: int | None) -> np.ndarray:
    ends = terminals | arrays.get("timeouts", False)
    ends[-1] = True
    if "episode" in arrays:
        ends[:-1] |= _episode_changes(arrays["episode"])
    if "next_observations" in arrays:
        expected, following = arrays["next_observations"][:-1], arrays["observations"][1:]
        for start in range(0, len(expected), BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            ends[:-1][block] |= (expected[block] != following[block]).any(axis=tuple(range(1, expected.ndim)))
    if max_episode_steps is not None:
        lengths = np.diff(np.flatnonzero(ends), prepend=-1)
        steps_taken = np.arange(1, len(ends) + 1) - np.repeat(lengths.cumsum() - lengths, lengths)
        ends |= steps_taken % max_episode_steps == 0
    return ends


def _episode_changes(ids: np.ndarray) -> np.ndarray:
    """Where the next row has another id. An id may come back, as when a counter restarts, but not row by row."""
    changes = (ids[1:] != ids[:-1]).any(axis=1)
    if changes.sum() > len(ids) / 2 and len(np.unique(ids, axis=0)) <= changes.sum():
        raise InputError("The rows of different episodes are interleaved. Sort them by episode, then by time.")
    return changes
