"""From one array per role to transitions: find where episodes end, and pair each row with its successor."""

import warnings
from collections.abc import Mapping

import numpy as np

from lightning_rl.data.datasets.blocks import blocks, select, true_rows
from lightning_rl.data.datasets.dataset import Dataset
from lightning_rl.utils.errors import InputError


def build_dataset(
    arrays: Mapping[str, np.ndarray], max_episode_steps: int | None = None, *, in_place: bool = False
) -> Dataset:
    """Assemble checked arrays of equal length. A row is dropped if it needs a successor and none is known.

    Besides the roles, `gaps` marks the rows after which time jumps, and `unreadable` those to drop.
    With `in_place`, the arrays may be overwritten.
    """
    observations, lists_successors = arrays["observations"], "next_observations" in arrays
    terminals = arrays["terminals"] if "terminals" in arrays else np.zeros(len(observations), dtype=bool)
    ends = _find_ends(arrays, terminals, max_episode_steps)
    if "unreadable" in arrays:  # only now, since a dropped row still counts towards a time limit
        ends[:-1] |= arrays["unreadable"][1:]
    usable = np.ones_like(ends) if lists_successors else terminals | ~ends
    if "unreadable" in arrays:
        usable[arrays["unreadable"]] = False
    ends[:-1] |= ~usable[1:]  # the row before a dropped one now closes the episode
    rows = true_rows(usable)
    del usable
    if not len(rows):
        raise InputError("No row has a successor: each one ends an episode, and there are no next_observations.")
    ends = select(ends, rows, in_place=True)
    actions, rewards, terminals = (
        select(values, rows, in_place=in_place) for values in (arrays["actions"], arrays["rewards"], terminals)
    )
    successors = arrays.get("next_observations", observations)
    return Dataset(observations, rows, successors, lists_successors, actions, rewards, terminals, ends)


def shows_cuts(roles: Mapping[str, list[str]], max_episode_steps: int | None) -> bool:
    """Whether anything could show an episode that stops without terminating."""
    return (
        bool(max_episode_steps) or "timeouts" in roles or any(map(roles.get, ("episode", "next_observations", "time")))
    )


def warn_of_hidden_ends() -> None:
    warnings.warn(
        "The dataset has no timeouts, episode, time or next_observations, so every row that is not terminal is taken "
        "to lead to the next one. If episodes were also cut off, name such a column or set max_episode_steps. "
        "If not, add 'timeouts: []' to the columns option.",
        stacklevel=2,
    )


def _find_ends(arrays: Mapping[str, np.ndarray], terminals: np.ndarray, max_episode_steps: int | None) -> np.ndarray:
    ends = terminals | arrays.get("timeouts", False)
    ends |= arrays.get("gaps", False)
    ends[-1] = True
    if "episode" in arrays:
        ends[:-1] |= _episode_changes(arrays["episode"])
    if "next_observations" in arrays:
        expected, following = arrays["next_observations"][:-1], arrays["observations"][1:]
        for block in blocks(len(expected)):
            ends[block] |= (expected[block] != following[block]).any(axis=tuple(range(1, expected.ndim)))
    if max_episode_steps is not None:
        start = 0  # of the episode that is open as a block begins
        for block in blocks(len(ends)):
            rows = np.arange(block.start, block.stop)
            starts = np.maximum.accumulate(np.r_[start, np.where(ends[block], rows + 1, 0)])
            ends[block] |= (rows + 1 - starts[:-1]) % max_episode_steps == 0
            start = starts[-1]
    return ends


def _episode_changes(ids: np.ndarray) -> np.ndarray:
    """Where the next row has another id. An id may come back, as when a counter restarts, but not row by row."""
    changes = (ids[1:] != ids[:-1]).any(axis=1)
    if changes.sum() > len(ids) / 2 and len(np.unique(ids, axis=0)) <= changes.sum():
        raise InputError(
            "The rows of different episodes are interleaved. Sort them by episode, then by time, "
            "or name a time column in the columns option."
        )
    return changes
