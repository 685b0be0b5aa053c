"""The DataModule for learning online."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, ClassVar

import numpy as np
from gymnasium import Env, Space
from gymnasium.vector import VectorEnv
from pydantic import Field, StrictBool

from lightning_rl.data.collection.collector import Collector
from lightning_rl.data.datasets import Dataset
from lightning_rl.data.mixed_log import READING_SETTINGS, LogOfEnv
from lightning_rl.data.run_data import EnvChoice, RunData, RunSoFar
from lightning_rl.data.streams.base import Stream
from lightning_rl.data.streams.dataset import LoggedRows
from lightning_rl.data.streams.online import OnlineStream
from lightning_rl.envs.batched.group import EnvGroup, require_separate_envs
from lightning_rl.envs.batched.recipe import BatchRecipe, can_be_batched, clipping_argument
from lightning_rl.envs.batched.requests import Request
from lightning_rl.envs.layers import follows_run
from lightning_rl.envs.making import EnvRecipe
from lightning_rl.envs.masks import TURN_OFF
from lightning_rl.envs.simulators.curricula import has_curriculum
from lightning_rl.spaces.actions import Actions, within_limit
from lightning_rl.spaces.observations import Observations
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.settings import Count, Positive, Share

MOST_PYTHON_ENVS = 4096
STEPS_OF_EACH_ENV = 2000  # about 60 short rollouts, or 16,000 updates from replay
EPISODES_BETWEEN_EVALUATIONS = 10  # of each env in a simulator, where a few envs step no faster than thousands


class EnvData(RunData):
    """Learn by stepping Gymnasium envs."""

    positional_settings = ("env", "steps")
    free_settings = (
        *RunData.free_settings,
        *("eval_env", "eval_env_kwargs", "subprocesses", "keep_info"),
        *READING_SETTINGS,  # a log may move; a resumed run checks its contents instead
    )
    former_defaults: ClassVar[dict[str, Any]] = {"strict_reading": False, "backend_defaults": True}

    num_envs: Annotated[Count, Field(le=65_536)] = 1
    """Envs that each device steps side by side."""
    vectorized: bool = False
    """`env` makes all `num_envs` as one Gymnasium VectorEnv, or env of rsl_rl. A simulator's prefix implies this."""
    stagger_episodes: bool = True
    """Cut a robot simulator's first episodes short at random, so that its envs do not all time out together."""
    action_limit: Positive | None = None
    """Keep a Box's actions within this size. Off-policy algorithms need it where the env declares no bounds."""
    backend_defaults: bool = False
    """Let ALE's batched env clip rewards, and take a batched env that declares no autoreset mode for NEXT_STEP."""
    subprocesses: bool = False
    """Step each env in a process of its own. The results are the same; it pays for slow simulators."""
    eval_env: EnvChoice | None = None
    """Another env to evaluate in, with the same spaces."""
    eval_env_kwargs: dict[str, Any] | None = None
    """Replaces `env_kwargs` in evaluation."""
    keep_info: bool = False
    """Keep the `info` of each cycle's steps, for callbacks to read as `infos`."""
    dataset: Any = None
    """A log of this env, as for `OfflineData`, to mix into an off-policy algorithm's minibatches."""
    dataset_share: Share = 0.5
    """The log's share of every minibatch, rounded to whole rows."""
    columns: dict[str, str | list[str]] | None = None
    """For a CSV log, the columns that hold `observations`, `actions`, `rewards` and the rest."""
    csv: dict[str, Any] | None = None
    """For a CSV log, how it is written, such as its separator."""
    action_choices: StrictBool | Annotated[list[StrictBool | str | int | float], Field(min_length=1)] | None = None
    """The labels that a log or an offline run has for the env's actions, in the env's order."""
    strict_reading: bool = True
    """Refuse a log that could be meant in two ways, and leave out its totals. `false` takes it at face value."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.env, VectorEnv) and self.num_envs == 1:
            self.num_envs = self.env.num_envs
        if self.is_batched and self.subprocesses:
            raise InputError("subprocesses is for ordinary envs. A batched env decides for itself where its envs run.")
        if self.env is not None and not self.is_batched and self.num_envs > MOST_PYTHON_ENVS:
            raise InputError(
                f"num_envs cannot be {self.num_envs}: more than {MOST_PYTHON_ENVS} need a batched env, with vectorized."
            )
        self.choose_settings(steps=max(self.steps, STEPS_OF_EACH_ENV * self.num_envs))
        self.choose_settings(eval_every=max(self.eval_every, STEPS_OF_EACH_ENV * self.num_envs // 10))
        self._is_usable = False
        self._ask: Callable[[Request], Any] | None = None
        self._waiting: list[Request] = []

    def stored(self, name: str) -> Any:
        return self._log.stored(name) if name == "dataset" and self.dataset is not None else super().stored(name)

    def mixed_log(self, observations: Observations, actions: Actions, gamma: float) -> LoggedRows | None:
        """The dataset's rows, in an agent's units."""
        if self.dataset is None:
            return None
        if not len(dataset := self._log.transitions):
            raise InputError("The dataset leaves no transitions to learn from.")
        return LoggedRows(dataset, np.arange(len(dataset)), observations, actions, gamma)

    def log_like(self, learned: dict[str, list[str]]) -> Dataset | None:
        return None if self.dataset is None else self._log.log_like(learned)

    def require_used_by(self, stream: Stream, algorithm: str) -> None:
        if self.dataset is None:
            for name in ("dataset_share", "columns", "csv"):
                if self.stored(name) != self.default_settings()[name]:
                    raise InputError(f"{name} needs a dataset. Name one with --data.dataset.")
        elif not stream.fingerprint:
            raise InputError(
                f"{algorithm} learns only from its own latest steps, so it cannot mix in a dataset. "
                "Use an off-policy algorithm, such as TD3, SAC or DQN."
            )

    @cached_property
    def _log(self) -> LogOfEnv:
        return LogOfEnv.of(self)

    def call(self, name: str, *args: Any, **kwargs: Any) -> Any:
        """Call a method of each training env, or read an attribute, and return a tuple of the results.

        It works while `fit` runs, from `on_fit_start` on. An env that is a batch itself is asked once.
        """
        if name in ("step", "reset", "close"):
            raise InputError(f"Only the run may call {name} on its envs.")
        if self._ask is None:
            raise InputError("`call` needs the training envs, which exist from on_fit_start until `fit` ends.")
        return self._ask(Request(name, args, kwargs))

    def set_attr(self, name: str, value: Any) -> None:
        """Set an attribute of each training env. A list or tuple holds one value for each.

        Outside `fit`, it is set when the next one starts.
        """
        request = Request(name, (value,), {}, sets=True)
        if self._ask is None:
            self._waiting.append(request)
        else:
            self._ask(request)

    @property
    def infos(self) -> list[Any]:
        """The `info` of each step of the latest cycle, in order. The envs take turns, or a batch gives one for all."""
        if not self.keep_info:
            raise InputError("`infos` needs EnvData(..., keep_info=True). On the command line: --data.keep_info true.")
        return getattr(self.stream, "infos", None) or []

    def attach(self, stream: Stream, ranks: int) -> None:
        super().attach(stream, ranks)
        if isinstance(stream, OnlineStream):
            stream.collector.waiting = self._waiting
            stream.infos = [] if self.keep_info else None

    def follow(self, run: RunSoFar) -> None:
        assert isinstance(self.stream, OnlineStream)
        collector = self.stream.collector
        self._ask = lambda request: collector.ask(request, run.progress, run.ranks)

    def teardown(self, stage: str) -> None:
        self._ask = None
        super().teardown(stage)

    def recipe_for(self, env: EnvChoice, kwargs: dict[str, Any] | None, *, batched: bool = False) -> EnvRecipe:
        if kwargs and not self.backend_defaults:  # the collector clips, once the game's score is counted
            kwargs = {name: value for name, value in kwargs.items() if name != clipping_argument(env)}
        recipe = super().recipe_for(env, kwargs, batched=batched)
        return replace(recipe, backend_defaults=self.backend_defaults) if isinstance(recipe, BatchRecipe) else recipe

    @property
    def clips_rewards(self) -> bool:
        """Whether the agent is to learn from clipped rewards, where the env pays whole ones."""
        name = clipping_argument(self.env)
        return bool(name and not self.backend_defaults and (self.env_kwargs or {}).get(name))

    @property
    def recipe(self) -> EnvRecipe:
        return (
            self.recipe_for(self.env, self.env_kwargs, batched=True) if self.vectorized and self.env else super().recipe
        )

    @property
    def evaluation_recipe(self) -> EnvRecipe:
        recipe = self._evaluation_recipe()
        if isinstance(recipe, BatchRecipe) and self._evaluates_elsewhere:
            return replace(recipe, keeper=self._keeper.apart, size=min(self.eval_episodes or 1, self.num_envs))
        return recipe

    def _evaluation_recipe(self) -> EnvRecipe:
        kwargs = self.env_kwargs if self.eval_env_kwargs is None else self.eval_env_kwargs
        if self.eval_env is None:
            return (
                self.recipe
                if self.eval_env_kwargs is None
                else self.recipe_for(self.env or "", kwargs, batched=self.vectorized)
            )
        # A fast batched model may be judged in an ordinary env, such as the real plant.
        is_object = isinstance(self.eval_env, Env | VectorEnv)
        recipe = self.recipe_for(self.eval_env, self.eval_env_kwargs if is_object else kwargs)
        with recipe.explained():
            return self.recipe_for(
                recipe.env, dict(recipe.kwargs), batched=self.vectorized and can_be_batched(recipe.env)
            )

    @property
    def training_envs(self) -> EnvGroup:
        return replace(self._group(self.recipe, self.num_envs), staggers=self.stagger_episodes)

    def make_collector(self, *args: Any) -> Collector:
        return Collector(self.training_envs, *args)

    def evaluation_envs(self, episodes: int) -> EnvGroup:
        return self._group(self.evaluation_recipe, min(episodes, self.num_envs)).on(
            self.fixed_seed, self.eval_scenarios
        )

    def find_spaces(self) -> tuple[Space[Any], Space[Any]]:
        if self.env is None and self.dataset is not None:
            raise InputError(
                "No env was given. Name one with --data.env, or learn from the dataset alone with an offline "
                "algorithm, such as ReBRAC or BC."
            )
        found = self.recipe.spaces(self._look_at)
        if self._evaluates_elsewhere and (other := self.evaluation_recipe.spaces(self._look_at)) != found:
            raise InputError(f"The evaluation env has the spaces {other}, but the training env has {found}.")
        return found if self.action_limit is None else (found[0], within_limit(found[1], self.action_limit))

    def _look_at(self, env: Any) -> None:
        self.task_may_change |= follows_run(env)
        if (simulator := self._keeper.first) is not None:
            self.task_may_change |= has_curriculum(simulator.bare)
            pause = EPISODES_BETWEEN_EVALUATIONS * simulator.max_episode_steps * self.num_envs
            self.choose_settings(eval_every=max(self.eval_every, pause))

    def find_masks(self) -> bool:
        are_offered = super().find_masks()
        if self._evaluates_elsewhere and self.evaluation_recipe.offers_masks() != are_offered:
            raise InputError(
                f"Only the {'training' if are_offered else 'evaluation'} env offers action masks. Let both give them. "
                f"{TURN_OFF}."
            )
        return are_offered

    def forget_spaces(self) -> None:
        super().forget_spaces()
        vars(self).pop("_log", None)

    @property
    def _evaluates_elsewhere(self) -> bool:
        return self.eval_env is not None or self.eval_env_kwargs is not None

    def require_usable(self) -> None:
        if not self._is_usable:
            require_separate_envs(self.training_envs, self.evaluation_envs(1) if self.eval_episodes else None)
            super().require_usable()
            self._warn_of_interruptions()
            self._is_usable = True

    def _warn_of_interruptions(self) -> None:
        simulator = self._keeper.first
        if simulator is None or not self._keeper.is_shared or self._evaluates_elsewhere or not self.eval_episodes:
            return
        if self.eval_every < min(self.steps, episode := simulator.max_episode_steps * self.num_envs):
            warnings.warn(
                f"Evaluation borrows the training env, whose episodes then start again. With eval_every below "
                f"{episode:,}, training never sees their later steps. Leave it out, or set eval_episodes=0.",
                stacklevel=1,
            )

    def _group(self, recipe: EnvRecipe, count: int) -> EnvGroup:
        return EnvGroup(recipe, count, self.info_keys, self.subprocesses)
