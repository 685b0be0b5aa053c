"""The DataModule for learning from logged data."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from gymnasium import Space
from pydantic import Field

from lightning_rl.data.datasets import Dataset, read_dataset
from lightning_rl.data.run_data import RunData
from lightning_rl.data.streams.dataset import LoggedRows
from lightning_rl.envs.bundled.d4rl_scores import normalized_score
from lightning_rl.envs.spaces.actions import Actions
from lightning_rl.envs.spaces.observations import Observations
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.settings import Positive, Share, plain

MOST_HELD_OUT = 10_000


class OfflineData(RunData):
    """Learn from a dataset. An env is optional, and is used only to evaluate."""

    positional_settings = ("dataset", "steps")
    # The dataset may move; a resumed run checks its contents instead.
    free_settings = (*RunData.free_settings, "dataset", "columns", "csv")

    dataset: Any = None
    """An HDF5, .npz or CSV file, a Minari id or folder, or in Python a dict of arrays."""
    columns: dict[str, str | list[str]] | None = None
    """For a CSV table, the columns that hold `observations`, `actions`, `rewards` and the rest."""
    csv: dict[str, Any] | None = None
    """For a CSV table, how it is written, such as its separator."""
    action_range: tuple[float | list[float], float | list[float]] | None = None
    """`[low, high]`, each one number or one per action. Without it or an env, the range seen in the data."""
    subsample: Annotated[Positive, Field(ge=1)] = 1.0
    """Keep one whole episode in this many. The choice is the same for every seed."""
    held_out: Annotated[Share, Field(lt=1)] | None = None
    """The last share of the rows, used only for held-out losses. By default none with an env, else a tenth."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.env is not None and self.action_range is not None:
            raise InputError("Give action_range or an env, not both: the env's action space is the range.")

    @property
    def settings(self) -> dict[str, Any]:
        settings = {name: value for name, value in vars(self).items() if name in self.setting_types}
        if isinstance(self.dataset, str | Path):
            # A resumed run may start in another folder.
            settings["dataset"] = Path(self.dataset).resolve() if Path(self.dataset).exists() else self.dataset
        elif self.dataset is not None:
            settings["dataset"] = "<arrays>"
        return plain(settings)

    @cached_property
    def transitions(self) -> Dataset:
        if self.dataset is None:
            raise InputError("No dataset was given. Name one with --data.dataset.")
        whole = read_dataset(self.dataset, columns=self.columns, csv=self.csv, max_episode_steps=self.max_episode_steps)
        # Before sub-sampling, so that an error names the file's own row.
        if self.env is not None:
            whole.check_against(*self.spaces())
        elif self.action_range is not None:
            whole.infer_spaces(self.action_range)
        return whole.subsample(self.subsample, seed=0)

    def find_spaces(self) -> tuple[Space[Any], Space[Any]]:
        return self.transitions.infer_spaces(self.action_range) if self.env is None else self.recipe.spaces()

    def split(self, gamma: float) -> tuple[LoggedRows, LoggedRows]:
        """The rows to learn from, and the held-out ones."""
        count = len(self.transitions)
        by_default = 0 if self.env is not None else min(count // 10, MOST_HELD_OUT)
        kept = count - (by_default if self.held_out is None else int(self.held_out * count))
        observations, actions = Observations(self.spaces()[0]), Actions(self.spaces()[1])
        parts = np.split(np.arange(count), [kept])
        training, held_out = (LoggedRows(self.transitions, part, observations, actions, gamma) for part in parts)
        return training, held_out

    def score(self, episode_return: float) -> float | None:
        if self.dataset is not None and self.transitions.reference_scores:
            random, expert = self.transitions.reference_scores
            return 100 * (episode_return - random) / (expert - random)
        return normalized_score(self.env, episode_return) if isinstance(self.env, str) else None
