"""What the online and the offline DataModule share: a budget, and an env to evaluate in."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from gymnasium import Env, Space
from gymnasium.vector import VectorEnv
from lightning.pytorch import LightningDataModule

from lightning_rl.data.streams.base import Stream
from lightning_rl.envs.batched.group import EnvGroup
from lightning_rl.envs.batched.recipe import BatchRecipe, is_always_batched
from lightning_rl.envs.given import GivenEnv
from lightning_rl.envs.making import EnvRecipe, WrapperChoice
from lightning_rl.runs.progress import Progress
from lightning_rl.runs.ranks import Ranks
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.settings import Configurable, Count, CountOrZero, class_path, plain

FEW_ENVS = 16
EnvChoice = str | Env | VectorEnv | Callable[..., Any]


@dataclass(frozen=True)
class PlayPlan:
    """Which episodes to play, and who watches."""

    episodes: int | None  # None goes on until `watch` stops
    seed: int | None = None
    explore: bool = False
    wants_frame: Callable[[int, int], bool] | None = None  # of the episode's number and the step's
    watch: Callable[[Iterator[Any]], Iterator[Any]] = iter
    wants_observations: bool = False  # in its steps; a batched env's are otherwise left out
    renews_envs: bool = True  # for each episode

    @property
    def is_watched(self) -> bool:
        return self.watch is not iter or self.wants_frame is not None or self.wants_observations

    @property
    def envs_wanted(self) -> int:
        """Episodes wait in memory for those before them, so few are played at once where that could be many."""
        return min(self.episodes or FEW_ENVS, FEW_ENVS) if self.wants_observations else self.episodes or FEW_ENVS


class RunSoFar(Protocol):
    ranks: Ranks

    @property
    def progress(self) -> Progress: ...


class RunData(Configurable, LightningDataModule):
    # A resumed run may change these, because what is learned does not depend on them.
    free_settings: ClassVar[tuple[str, ...]] = ("steps", "eval_every", "eval_episodes", "log_info")

    env: EnvChoice | None = None
    """A Gymnasium id, `module:Id` for an env in a file of yours, `envpool:Id`; in Python also an env or its maker."""
    steps: Count = 100_000
    """The budget: env steps of all envs and devices together, or updates when learning offline."""
    env_kwargs: dict[str, Any] | None = None
    """Arguments for the env."""
    wrappers: tuple[WrapperChoice, ...] = ()
    """Innermost first: names in `gymnasium.wrappers` or `module:Name`, each alone or as `{Name: {argument: value}}`."""
    max_episode_steps: Count | None = None
    """Replaces the env's time limit. Reaching it counts as truncation."""
    eval_every: Count = 10_000
    """Steps between evaluations, rounded up to whole rounds. This is one Lightning epoch."""
    eval_episodes: CountOrZero = 10
    """Episodes in each evaluation; 0 turns evaluation off."""
    log_info: tuple[str, ...] = ()
    """Keys of `info` to log at an episode's end. `is_success` is logged without asking."""

    def __post_init__(self) -> None:
        self.stream: Stream | None = None
        self.test_plan: PlayPlan | None = None
        self._given: dict[int, GivenEnv] = {}
        self._spaces: tuple[Space[Any], Space[Any]] | None = None

    def describe(self) -> dict[str, Any]:
        """For a checkpoint. `env` is also there when a dataset named it, and the settings therefore lack it."""
        env = self.env if isinstance(self.env, str) else None
        return {"kind": class_path(type(self)), "settings": self.settings, "env": env}

    def stored(self, name: str) -> Any:
        # An array could be large, and would come back as a list, which the env might read differently.
        return plain(getattr(self, name), arrays=not name.endswith("env_kwargs"))

    @property
    def recipe(self) -> EnvRecipe:
        if self.env is None:
            raise InputError("No env was given. Name one with --data.env.")
        return self.recipe_for(self.env, self.env_kwargs)

    def recipe_for(self, env: EnvChoice, kwargs: dict[str, Any] | None, *, batched: bool = False) -> EnvRecipe:
        if isinstance(env, Env | VectorEnv):
            if kwargs:
                raise InputError(
                    "The env object is already made, so it cannot take env_kwargs. Give its class instead."
                )
            env = self._given.setdefault(id(env), GivenEnv(env))
        kind = BatchRecipe if batched or is_always_batched(env) else EnvRecipe
        return kind(env, kwargs or {}, self.wrappers, self.max_episode_steps)

    @property
    def is_batched(self) -> bool:
        return self.env is not None and isinstance(self.recipe, BatchRecipe)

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

    def require_usable(self) -> None:
        """Refuse, before training, what would otherwise fail at the first evaluation."""

    def evaluation_envs(self, episodes: int) -> EnvGroup:
        return EnvGroup(self.evaluation_recipe, 1, self.info_keys)

    def score(self, episode_return: float) -> float | None:
        """The return on a scale from random (0) to expert (100), where references exist."""
        return None

    def attach(self, stream: Stream, ranks: int) -> None:
        stream.epoch_rounds = math.ceil(self.eval_every / (stream.round_steps * ranks))
        self.stream = stream

    def follow(self, run: RunSoFar) -> None:
        """A `fit` begins."""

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
