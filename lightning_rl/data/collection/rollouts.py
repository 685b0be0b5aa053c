"""From rows in time order to the [time, env] layout of a rollout."""

import torch

from lightning_rl.data.batches import Rows


def as_rollout(rows: Rows, envs: int, *, even: bool) -> Rows:
    """`even` says that each env took every step, as it does unless it spends steps on resetting."""
    return (rows if even else _evened_out(rows, envs)).map(
        lambda column: column.unflatten(0, (len(column) // envs, envs))
    )


def _evened_out(rows: Rows, envs: int) -> Rows:
    """Each env's rows go down its own column. The surplus of the long columns fills the foot of the short ones.

    Where a column passes from one env to another it gets an `end`, so values bootstrap there as at a time limit.
    """
    length, device = rows.count // envs, rows.env.device
    owner, by_env = rows.env.sort(stable=True)
    counts = torch.bincount(owner, minlength=envs)
    firsts = counts.cumsum(0) - counts
    time = torch.arange(length, device=device)
    place = firsts[:, None] + time  # [env, time]: each cell's place among the sorted rows
    surplus = (torch.arange(rows.count, device=device) - firsts[owner] >= length).nonzero()[:, 0]
    place = place.masked_scatter(time >= counts[:, None], surplus).T
    follows = (place[1:] == place[:-1] + 1) & (owner[place[1:]] == owner[place[:-1]])
    evened = rows.select(by_env[place.flatten()])
    evened.end[:-envs] |= ~follows.flatten()
    return evened
