"""The log that an online run mixes into its minibatches."""

from typing import Any, cast

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor

from lightning_rl.data.batches import Rows
from lightning_rl.data.collection.recorders import RunningReturn
from lightning_rl.data.offline_data import OfflineData
from lightning_rl.data.run_data import RunData
from lightning_rl.data.streams.dataset import LoggedRows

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


class MixedLog(LoggedRows):
    """All rows of a dataset, which a sampler can also follow through their episodes."""

    device = torch.device("cpu")

    def take(self, name: str, positions: Tensor) -> Tensor:
        """The column `reward` or `discount`."""
        if name == "reward":
            return torch.from_numpy(self.dataset.rewards[positions.numpy()])
        return self.gamma * torch.from_numpy(~self.dataset.terminals[positions.numpy()])

    def running_returns(self) -> Tensor:
        """R ← γR + r within each episode, as an online run records it."""
        steps = Rows(reward=torch.tensor(self.dataset.rewards)[:, None], end=torch.tensor(self.dataset.ends)[:, None])
        return RunningReturn(1, self.gamma).record(steps)["running_return"]

    def successors(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        going = torch.from_numpy(~self.dataset.ends[positions.numpy()])
        return positions + going, going

    def gather(self, positions: np.ndarray, last: Tensor | None = None) -> Rows:
        rows = super().gather(positions)
        if last is not None:
            rows |= super().gather(last.numpy()).only(("next_vector", "next_pixels"))
        return rows
