"""The seam between collection and whatever steps the envs."""

import math
from typing import Any

import numpy as np

from lightning_rl.envs.batched.requests import Request
from lightning_rl.envs.simulators.terms import Sums
from lightning_rl.spaces.observations import Observations
from lightning_rl.utils.arrays import Array, Column, Place

INFO = "info/"  # before the name of a column that holds a number from `info`


def observed_columns(observations: Observations) -> dict[str, Column]:
    """What a policy is shown. A row holds each of them twice: before the step, and as `next_<name>` after it."""
    return {"vector": Column((observations.vector_size,)), "pixels": Column((observations.pixel_size,), "uint8")}


def step_columns(observations: Observations, info_keys: tuple[str, ...]) -> dict[str, Column]:
    """All that `EnvBatch.step` may return."""
    return {
        **{f"next_{name}": column for name, column in observed_columns(observations).items()},
        "reward": Column(dtype="float64"),  # for recorders that add rewards up; rows hold it as float32
        "end": Column(dtype="bool"),  # the episode's last step, terminated or truncated
        "terminated": Column(dtype="bool"),
        # These count only at an end.
        "episode_return": Column(dtype="float64"),
        "episode_length": Column(dtype="int64"),  # not above 0 for an episode that stays out of statistics
        **{INFO + key: Column(dtype="float64", fill=math.nan) for key in info_keys},
    }


class EnvBatch:
    """Several envs behind arrays whose first dimension is the env. The arrays are valid until the next call."""

    why_lost: str  # what the env did, when `restore` had to start new episodes

    count: int
    place: Place = None
    observed: dict[str, Array]  # what to act on next
    skips_steps = False  # whether `step` returns the column `real`, which is false where a step only reset the env

    @property
    def is_disturbed(self) -> bool:
        """Whether evaluation has played in these very envs, so that they need another `start`."""
        return False

    def follow_run(self, seed: int, episodes: int) -> None:
        """Learn the run's seed and its count of finished episodes, for envs that want them."""
        raise NotImplementedError

    def start(self, seed: int) -> None:
        raise NotImplementedError

    def step(self, actions: Array) -> dict[str, Array]:
        """The step's columns, with true successors. `end` and those that go with it may be left out if none ended."""
        raise NotImplementedError

    def reset(self, mask: Array) -> None:
        """Call it with `end` whenever `step` returned that."""
        raise NotImplementedError

    def ask(self, request: Request) -> Any:
        """A tuple with each env's answer; or the one answer of an env that is a batch itself."""
        raise NotImplementedError

    def take_infos(self) -> list[Any]:
        """Those of the steps since the last call, in time order. None are kept before the first call."""
        raise NotImplementedError

    def take_terms(self) -> Sums:
        """What a simulator has logged since the last call. This reads from its device."""
        return {}

    def check(self) -> None:
        """Called once a cycle, for faults that would cost too much to look for at every step."""

    def state(self) -> dict[str, Any]:
        raise NotImplementedError

    def restore(self, state: dict[str, Any], seed: int) -> np.ndarray:
        """In place of `start`. Returns the mask of the envs that could not take up their episodes, and began anew."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError
