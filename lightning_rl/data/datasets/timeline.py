"""Putting a log's rows in the order of their times, and ending episodes where time jumps."""

import warnings
from datetime import timedelta

import numpy as np

from lightning_rl.data.datasets.timestamps import Clock
from lightning_rl.data.datasets.unreadable import Unreadable
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.messages import log

USUAL_STEPS = 1.5  # between a step that jitters and one that skips a row
MANY_GAPS = 0.2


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
    own, first_time, first_row = (
        episodes[rows],
        np.full(episodes.max() + 1, np.inf),
        np.full(episodes.max() + 1, np.inf),
    )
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
