"""Minibatches from two sources: replay, and a log."""

import numpy as np
import torch

from lightning_rl.data.batches import Rows, rows_at
from lightning_rl.data.replay.samplers import Around, Sampler, Source
from lightning_rl.utils.errors import InputError


class Mixed(Around):
    """Each minibatch has the same number of logged rows, which `log_sampler` draws. `sampler` draws the others."""

    def __init__(self, sampler: Sampler, log: Source, log_sampler: Sampler, *, share: float, batch_size: int) -> None:
        super().__init__(sampler)
        self.log, self.log_sampler = log, log_sampler
        self.batch_size, self.logged = batch_size, round(share * batch_size)
        if 0 < share < 1 and self.logged in (0, batch_size):
            raise InputError(
                f"A dataset_share of {share:g} leaves no row for {'replay' if self.logged else 'the log'} in a "
                f"minibatch of {batch_size}. Change it, or raise batch_size."
            )

    def sample(self, source: Source, count: int, random: np.random.Generator) -> Rows:
        batches = count // self.batch_size
        logged = batches * self.logged
        if not logged:
            return self.sampler.sample(source, count, random)
        theirs = self.log_sampler.sample(self.log, logged, random)
        theirs |= {name: torch.full((logged,), value) for name, value in self.stand_ins.items()}
        if logged == count:
            return theirs
        ours = self.sampler.sample(source, count - logged, random)
        ours = ours.only(name for name in ours if name not in self.sampler.stored_columns)
        if lacking := sorted(ours.keys() - theirs.keys()):
            raise InputError(f"{type(self.sampler).__name__} adds the columns {lacking}, which a dataset lacks.")
        rows = Rows({name: torch.cat([theirs[name].to(column.device), column]) for name, column in ours.items()})
        places = np.hstack([part.reshape(batches, -1) for part in np.split(np.arange(count), [logged])])
        # Shuffled within each minibatch, because ALH takes neighbouring rows for a random subset.
        order = torch.from_numpy(random.permuted(places, axis=1).ravel())
        return rows.map(lambda column: rows_at(column, order.to(column.device)))
