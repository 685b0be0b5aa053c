"""The log that an online run mixes into its minibatches."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from gymnasium import Space

from lightning_rl.data.batches import Rows, rows_at
from lightning_rl.data.columns import ColumnSpec
from lightning_rl.data.offline_data import OfflineData
from lightning_rl.data.replay.pipeline import Pipeline, Source
from lightning_rl.data.run_data import RunData
from lightning_rl.utils.errors import InputError

READING_SETTINGS = ("dataset", "columns", "csv", "action_choices", "strict_reading")
_OF_THE_ENV = ("env", "env_kwargs", "wrappers", "max_episode_steps", "action_masks")


class LogOfEnv(OfflineData):
    """Reads and checks a log as offline learning does, against the spaces of the online run."""

    online = cast(RunData, None)  # an annotation would make it a setting

    @classmethod
    def of(cls, data: RunData) -> "LogOfEnv":
        log = cls(**{name: getattr(data, name) for name in (*READING_SETTINGS, *_OF_THE_ENV)})
        log.online = data
        return log

    @property
    def uses_masks(self) -> bool | None:
        return self.online.uses_masks

    def find_spaces(self) -> tuple[Space[Any], Space[Any]]:
        return self.online.spaces()


class Mixed(Pipeline):
    """Each minibatch has the same share of logged rows, which `log_pipeline` draws. `replay` draws the others."""

    needs_host = True

    def __init__(
        self,
        replay: Pipeline,
        log: Source,
        log_pipeline: Pipeline,
        columns: Sequence[ColumnSpec],
        *,
        share: float,
        batch_size: int,
    ) -> None:
        super().__init__(replay.chooser, replay.stages)
        self.fills = [(column, column.fill) for column in columns if column.fill is not None]
        self.log, self.log_pipeline, self.share = log, log_pipeline, share
        if 0 < share < 1 and (logged := round(share * batch_size)) in (0, batch_size):
            raise InputError(
                f"A dataset_share of {share:g} leaves no row for {'replay' if logged else 'the log'} in a "
                f"minibatch of {batch_size}. Change it, or raise batch_size."
            )

    def sample(self, source: Source, batches: int, size: int, random: np.random.Generator) -> Rows:
        if not (logged := round(self.share * size)):
            return super().sample(source, batches, size, random)
        theirs = self.log_pipeline.sample(self.log, batches, logged, random)
        for column, fill in self.fills:
            theirs[column.name] = torch.full((theirs.count, *column.shape), fill, dtype=getattr(torch, column.dtype))
        if logged == size:
            return theirs
        ours = super().sample(source, batches, size - logged, random)
        rows = Rows(
            {name: torch.cat([theirs[name].to(ours[name].device), ours[name]]) for name in ours if name in theirs}
        )
        places = np.hstack([part.reshape(batches, -1) for part in np.split(np.arange(rows.count), [theirs.count])])
        # Shuffled within each minibatch, because ALH takes neighbouring rows for a random subset.
        order = torch.from_numpy(random.permuted(places, axis=1).ravel())
        return rows.map(lambda column: rows_at(column, order.to(column.device)))
