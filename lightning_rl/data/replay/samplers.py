"""A sampler decides which rows make a batch. Replay and logged data are both sources for one."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor

from lightning_rl.data.batches import Rows
from lightning_rl.utils.arrays import Array


class Source(Protocol):
    def __len__(self) -> int: ...
    def gather(self, positions: np.ndarray) -> Rows: ...


@runtime_checkable
class LinkedSource(Protocol):
    """One whose rows can be followed through their episodes."""

    device: torch.device

    def take(self, name: str, positions: Tensor) -> Tensor: ...
    def successors(self, positions: Tensor) -> tuple[Tensor, Tensor]: ...
    def gather(self, positions: np.ndarray, last: Tensor | None = None) -> Rows: ...


class Sampler:
    """Draws rows uniformly, with replacement. Override `choose` to draw otherwise, or `assemble` to change the rows."""

    follows_episodes = False  # whether replay must link each row to its successor
    follows_episodes_back = False  # and to its predecessor
    stored_columns: tuple[str, ...] = ()  # collected ones that replay must hold for it, and that batches need not
    stand_ins: Mapping[str, float] = {}  # the columns that it adds, each with its value for a row from elsewhere
    most_batches: int | None = None  # that may be drawn at once

    def sample(self, source: Source, count: int, random: np.random.Generator) -> Rows:
        return self.assemble(source, self.choose(source, count, random))

    def choose(self, source: Source, count: int, random: np.random.Generator) -> np.ndarray:
        return random.integers(len(source), size=count)

    def assemble(self, source: Source, positions: np.ndarray) -> Rows:
        return source.gather(positions)

    def state(self) -> Any:
        """Saved with the replay buffer. If it is not None, `restore` gets it back."""
        return None

    def restore(self, state: Any) -> None:
        pass


class Around(Sampler):
    """Builds on another sampler, and so has its needs and its state."""

    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler
        for name in ("follows_episodes", "follows_episodes_back", "stored_columns", "stand_ins", "most_batches"):
            setattr(self, name, getattr(sampler, name))

    def state(self) -> Any:
        return self.sampler.state()

    def restore(self, state: Any) -> None:
        self.sampler.restore(state)


class NStep(Sampler):
    """A row sums up to `steps` rewards of its episode. Its discount is their product, and its successor the last's."""

    follows_episodes = True

    def __init__(self, steps: int) -> None:
        self.steps = steps

    def assemble(self, source: Source, positions: Array) -> Rows:
        assert isinstance(source, LinkedSource)
        last = torch.as_tensor(positions).to(source.device)
        reward, discount = source.take("reward", last), source.take("discount", last)
        for _ in range(self.steps - 1):
            last, going = source.successors(last)
            reward = reward + going * discount * source.take("reward", last)
            discount = torch.where(going, discount * source.take("discount", last), discount)
        return Rows(source.gather(positions, last), reward=reward, discount=discount)
