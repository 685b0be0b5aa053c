"""From rows in time order to the [time, env] layout of a rollout."""

from collections.abc import Callable

import numpy as np
import torch

from lightning_rl.data.batches import Rows, places_of, sort_by_env
from lightning_rl.utils.arrays import Array, library_of, quickest


def as_rollout(rows: Rows, envs: int, *, even: bool) -> Rows:
    """`even` says that each env took every step, as it does unless it spends steps on resetting."""
    ordered = rows if even else _evened_out(rows, envs)
    length = rows.count // envs
    return ordered.map(lambda column: column.view(length, envs, *column.shape[1:]))


def filled_up(rows: Rows, envs: int, length: int, random: np.random.Generator) -> Rows:
    """Too few rows as `length` for each env, so that every rollout has one shape and the same number of updates.

    Rows are repeated in turn from a random one on, which gives each the same expected weight.
    """
    repeated = (random.integers(rows.count) + np.arange(length * envs - rows.count)) % rows.count
    return _in_columns(rows, envs, length, lambda _: repeated)


def _evened_out(rows: Rows, envs: int) -> Rows:
    """The surplus of the long columns fills the short ones."""
    length = rows.count // envs

    def surplus(owner: Array) -> Array:
        return quickest(places_of(torch.as_tensor(owner[length:] == owner[:-length]))) + length

    return _in_columns(rows, envs, length, surplus)


def _in_columns(rows: Rows, envs: int, length: int, filler: Callable[[Array], Array]) -> Rows:
    """Each env's rows go down its own column. `filler` picks, among rows sorted by env, those for the columns' feet.

    Where a column passes from one env to another it gets an `end`, so values bootstrap there as at a time limit.
    """
    owner, by_env = map(quickest, sort_by_env(rows.env))
    library = library_of(owner)
    counts, time = library.bincount(owner, minlength=envs), library.arange(length, device=owner.device)
    place = (counts.cumsum(0) - counts)[:, None] + time  # [env, time]: each cell's place among the sorted rows
    place[time >= counts[:, None]] = filler(owner)
    place = place.T.flatten()
    evened = rows.select(torch.as_tensor(by_env[place]))
    env, end = quickest(evened.env), quickest(evened.end)
    end[:-envs] |= (place[envs:] != place[:-envs] + 1) | (env[envs:] != env[:-envs])
    return evened
