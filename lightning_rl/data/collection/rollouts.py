"""From rows in time order to the [time, env] layout of a rollout."""

import torch

from lightning_rl.data.batches import Rows, places_of, sort_by_env
from lightning_rl.utils.arrays import library_of, quickest


def as_rollout(rows: Rows, envs: int, *, even: bool) -> Rows:
    """`even` says that each env took every step, as it does unless it spends steps on resetting."""
    ordered = rows if even else _evened_out(rows, envs)
    length = rows.count // envs
    return ordered.map(lambda column: column.view(length, envs, *column.shape[1:]))


def _evened_out(rows: Rows, envs: int) -> Rows:
    """Each env's rows go down its own column. The surplus of the long columns fills the foot of the short ones.

    Where a column passes from one env to another it gets an `end`, so values bootstrap there as at a time limit.
    """
    owner, by_env = map(quickest, sort_by_env(rows.env))
    library, length = library_of(owner), rows.count // envs
    counts, time = library.bincount(owner, minlength=envs), library.arange(length, device=owner.device)
    place = (counts.cumsum(0) - counts)[:, None] + time  # [env, time]: each cell's place among the sorted rows
    is_surplus = owner[length:] == owner[:-length]
    place[time >= counts[:, None]] = quickest(places_of(torch.as_tensor(is_surplus))) + length
    place = place.T.flatten()
    evened = rows.select(torch.as_tensor(by_env[place]))
    env, end = quickest(evened.env), quickest(evened.end)
    end[:-envs] |= (place[envs:] != place[:-envs] + 1) | (env[envs:] != env[:-envs])
    return evened
