"""What the online and the offline DataModule share: a budget, and an env to evaluate in."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from gymnasium import Space
from lightning.pytorch import LightningDataModule

from lightning_rl.data.streams.base import Stream
from lightning_rl.envs.batched.pool import EnvPool
from lightning_rl.envs.making import EnvRecipe, WrapperChoice
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.settings import Configurable, Count, CountOrZero


@dataclass(frozen=True)
class PlayPlan:
    """Which episodes `trainer.test` plays, and who watches."""

    episodes: int | None  # None goes on until `watch` stops
    seed: int | None = None
    explore: bool = False
    wants_frame: Callable[[int, int], bool] | None = None  # of the episode's number and the step's
    watch: Callable[[Iterator[Any]], Iterator[Any]] = iter


class RunData(Configurable, LightningDataModule):
    # A resumed run may change these, because what is learned does not depend on them.
    free_settings: ClassVar[tuple[str, ...]] = ("steps", "eval_every", "eval_episodes", "log_info")

    env: str | Callable[..., Any] | None = None
    """A Gymnasium id, `module:Id` for an env that a file of yours registers, or in Python a function that makes one."""
    steps: Count = 100_000
    """The budget: env steps of all envs and devices together, or updates when learning offline."""
    env_kwargs: dict[str, Any] | None = None
    """Arguments for the env."""
    wrappers: tuple[WrapperChoice, ...] = ()
    """Innermost first: names in `gymnasium.wrappers` or `module:Name`, each alone or as `{Name: {argument: value}}`."""
    max_episode_steps: Count | None = None
    """Replaces the env's time limit. Reaching it counts as truncation."""
    eval_every: Count = 10_000
    """Steps between evaluations, rounded up to whole cycles. This is one Lightning epoch."""
    eval_episodes: CountOrZero = 10
    """Episodes in each evaluation; 0 turns evaluation off."""
    log_info: tuple[str, ...] = ()
    """Keys of `info` to log at an episode's end. `is_success` is logged without asking."""

    def __post_init__(self) -> None:
        self.stream: Stream | None = None
        self.test_plan: PlayPlan | None = None
        self._spaces: tuple[Space[Any], Space[Any]] | None = None

    @property
    def recipe(self) -> EnvRecipe:
        if self.env is None:
            raise InputError("No env was given. Name one with --data.env.")
        return EnvRecipe(self.env, self.env_kwargs or {}, self.wrappers, self.max_episode_steps)

    @property
    def evaluation_recipe(self) -> EnvRecipe:
        return self.recipe

    @property
    def info_keys(self) -> tuple[str, ...]:
        return ("is_success", *self.log_info)

    def spaces(self) -> tuple[Space[Any], Space[Any]]:
        """The observation space and the action space."""
        if self._spaces is None:
            self._spaces = self.find_spaces()
        return self._spaces

    def find_spaces(self) -> tuple[Space[Any], Space[Any]]:
        return self.recipe.spaces()

    def evaluation_pool(self, episodes: int) -> EnvPool:
        return EnvPool(self.evaluation_recipe, 1, self.info_keys)

    def score(self, episode_return: float) -> float | None:
        """The return on a scale from random (0) to expert (100), where references exist."""
        return None

    def attach(self, stream: Stream, ranks: int) -> None:
        stream.epoch_length = math.ceil(self.eval_every / (stream.cycle_steps * ranks))
        self.stream = stream

    def train_dataloader(self) -> Stream:
        # No DataLoader around it: workers would step stale copies of the policy, and it batches by itself.
        assert self.stream is not None
        return self.stream

    def val_dataloader(self) -> range:
        return range(1)  # one validation step plays all the episodes

    def test_dataloader(self) -> range:
        return range(1)

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return batch  # the agent moves each block when its turn comes

    def teardown(self, stage: str) -> None:
        if self.stream is not None:
            self.stream.close()

    def on_exception(self, exception: BaseException) -> None:
        self.teardown("fit")
