"""From one array per role to transitions: order the rows by time, find where episodes end, and pair the rows."""

import warnings
from collections.abc import Mapping
from datetime import timedelta

import numpy as np

from lightning_rl.data.datasets.blocks import blocks, select, true_rows
from lightning_rl.data.datasets.dataset import Dataset
from lightning_rl.data.datasets.timestamps import Clock
from lightning_rl.data.datasets.unreadable import Unreadable
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.messages import log

USUAL_STEPS = 1.5  # between a step that jitters and one that skips a row
MANY_GAPS = 0.2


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


def follow_time(arrays: dict[str, np.ndarray], clock: Clock, unreadable: Unreadable) -> np.ndarray:
    """Sort the arrays by episode and time, without repeated rows, and add `gaps`: the rows that one follows.

    An episode id of -1 is unreadable. Returns the order of the rows.
    """
    times = clock.times()
    episodes: np.ndarray = np.zeros(len(times), dtype=np.int8)
    is_lost = np.isnan(times)
    if "episode" in arrays:
        episodes = np.unique(arrays["episode"], axis=0, return_inverse=True)[1].reshape(-1)
        if unreadable.drop:
            is_lost |= (arrays["episode"] < 0).any(axis=1)
    order = _in_order(times, episodes, np.flatnonzero(~is_lost))
    if not len(order):
        unreadable.report()
    order = _without_repeats(order, times, episodes, arrays, clock, unreadable)
    steps, moves, within = np.diff(times[order]), np.diff(order), np.diff(episodes[order]) == 0
    is_forward, is_backward = (moves[within] > 0).all(), (moves[within] < 0).all()
    if clock.lacks_dates and not is_forward:
        row = unreadable.locate(int(order[(within & (moves < 0)).argmax()]))
        raise InputError(
            f"{clock.name} has no dates, and goes back at {row}. Name the date's column too, as in time: [date, time]."
        )
    if not is_forward:
        log.info(f"{clock.name} is not in order, so the rows were sorted by it.")
    usual = float(np.median(steps[within & (steps > 0)])) if (within & (steps > 0)).any() else np.inf
    limit = USUAL_STEPS * usual if clock.options.max_gap is None else clock.options.gap_seconds
    gaps = within & (steps > limit * (1 + 1e-5))  # decimal fractions are not exact
    _tell_of_gaps(int(gaps.sum()), len(order), limit, clock)
    if is_lost.any():  # such a row lay between its neighbours in the file, or in a shuffled file in any longer step
        is_sorted = is_forward or is_backward
        gaps |= np.diff(is_lost.cumsum()[order]) != 0 if is_sorted else steps > USUAL_STEPS * usual
    unreadable.report()
    arrays["unreadable"] = unreadable.mask
    if len(order) < len(times) or (moves != 1).any():
        for role in arrays:
            arrays[role] = arrays[role][order]
    arrays["gaps"] = np.append(gaps, False)
    return order


def _in_order(times: np.ndarray, episodes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Episodes by their first time. Those that start together, as when each counts from 0, keep their order."""
    own, (first_time, first_row) = episodes[rows], np.full((2, episodes.max() + 1), np.inf)
    np.minimum.at(first_time, own, times[rows])
    np.minimum.at(first_row, own, rows)
    rank = np.lexsort((first_row, first_time)).argsort().astype(episodes.dtype)
    return np.asarray(rows[np.lexsort((times[rows], rank[own]))])


def _without_repeats(
    order: np.ndarray,
    times: np.ndarray,
    episodes: np.ndarray,
    arrays: dict[str, np.ndarray],
    clock: Clock,
    unreadable: Unreadable,
) -> np.ndarray:
    """A row that repeats the one before it is left out. If their values differ, neither can be trusted."""
    places = np.flatnonzero((np.diff(times[order]) == 0) & (np.diff(episodes[order]) == 0))
    if not len(places):
        return order
    earlier, later = order[places], order[places + 1]
    differs = np.zeros(len(places), dtype=bool)
    for values in arrays.values():
        differs |= (values[earlier] != values[later]).reshape(len(places), -1).any(axis=1)
    other = dict(zip(earlier[differs].tolist(), later[differs].tolist(), strict=True))

    def problem(row: int) -> str:
        return (
            f"{unreadable.locate(other[row])} has the same time, but other values. If the log holds several machines "
            "or runs, name their column as episode. If the clocks went back, set the csv option time_zone."
        )

    conflicts = np.zeros(len(times), dtype=bool)
    conflicts[earlier[differs]] = conflicts[later[differs]] = True
    unreadable.note(clock.name, conflicts, problem)
    if repeats := np.count_nonzero(~differs):
        warnings.warn(f"Left out {repeats:,} rows that repeat another row's time and values.", stacklevel=2)
    # An unreadable copy stays, as the mark that no transition may pass.
    return np.delete(order, places[~differs & ~unreadable.mask[later]] + 1)


def _tell_of_gaps(gaps: int, rows: int, limit: float, clock: Clock) -> None:
    if not gaps:
        return
    span = f"{limit:g}" if clock.holds_numbers else timedelta(seconds=round(limit, 3))
    line = f"{clock.name}: episodes end at each gap of more than {span}, which is {gaps:,} in {rows:,} rows."
    if clock.options.max_gap is None and gaps > MANY_GAPS * rows:
        warnings.warn(f"{line} If the steps are uneven, set the csv option max_gap.", stacklevel=2)
    else:
        log.info(line)
