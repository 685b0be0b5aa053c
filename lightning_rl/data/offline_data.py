"""The DataModule for learning from logged data."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar

from gymnasium import Space, registry
from gymnasium.spaces import Discrete
from pydantic import Field, StrictBool

from lightning_rl.data.datasets import Dataset, read_dataset
from lightning_rl.data.datasets.choices import refuse_whole_numbers
from lightning_rl.data.datasets.columns import in_learned_order
from lightning_rl.data.datasets.masks import settle_masks
from lightning_rl.data.datasets.recorded_env import usable_env, warn_of_other_env
from lightning_rl.data.run_data import RunData
from lightning_rl.data.streams.dataset import LoggedRows
from lightning_rl.envs.batched.recipe import is_vector_class
from lightning_rl.envs.d4rl_scores import normalized_score
from lightning_rl.envs.making import EnvRecipe
from lightning_rl.spaces.actions import Actions
from lightning_rl.spaces.kinds import Choices, Masked
from lightning_rl.spaces.observations import Observations
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.plain_values import plain
from lightning_rl.utils.settings import Positive, Share

MOST_HELD_OUT = 10_000


class OfflineData(RunData):
    """Learn from a dataset. An env is optional, and is used only to evaluate; a Minari dataset may name one."""

    positional_settings = ("dataset", "steps")
    # The dataset may move; a resumed run checks its contents instead.
    free_settings = (*RunData.free_settings, "dataset", "columns", "csv", "action_choices", "strict_reading")
    former_defaults: ClassVar[dict[str, Any]] = {"strict_reading": False}

    dataset: Any = None
    """A CSV, Excel, Parquet, HDF5 or .npz file, a Minari id or folder, or in Python a DataFrame or dict of arrays."""
    columns: dict[str, str | list[str]] | None = None
    """For a table, the columns that hold `observations`, `actions`, `rewards` or `costs`, `time` and the rest."""
    csv: dict[str, Any] | None = None
    """For a table, how it is written, such as its separator, and whether to `drop_unreadable` rows."""
    action_range: tuple[float | list[float], float | list[float]] | None = None
    """`[low, high]`, each one number or one per action. Without it or an env, the range seen in the data."""
    action_choices: StrictBool | Annotated[list[StrictBool | str | int | float], Field(min_length=1)] | None = None
    """The actions are choices: a list of them, or `true` for those in the data. Text labels are choices without it."""
    strict_reading: bool = True
    """Refuse a log that could be meant in two ways, and leave out its totals. `false` takes it at face value."""
    subsample: Annotated[Positive, Field(ge=1)] = 1.0
    """Keep one whole episode in this many. The choice is the same for every seed."""
    held_out: Annotated[Share, Field(lt=1)] | None = None
    """The last share of the rows, used only for held-out losses. By default none if `env` is given, else a tenth."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.env is not None and self.action_range is not None:
            raise InputError("Give action_range or an env, not both: the env's action space is the range.")
        if (self.columns or {}).get("action_masks") and not self.action_masks:
            raise InputError("columns names action_masks, but the setting action_masks is off.")
        if self.action_choices and self.action_range is not None:
            raise InputError("Give action_range or action_choices, not both: choices have no range.")
        # The env that a dataset names only adds evaluations. It stays out of the settings and of what is learned,
        # so that a run resumes alike wherever that env is or is not installed.
        self._env_is_recorded = False
        self._reordered: dict[str, list[str]] = {}
        self._expects_choices = self._expects_amounts = False

    def expect_choices(self) -> None:
        """For an algorithm that has no other actions: numbers are then choices, unless a setting says otherwise."""
        self._expects_choices = self.action_range is None and not self._env_is_given

    def expect_amounts(self) -> None:
        """For a model that never acts, or that already knows what its actions are: numbers are left as they are."""
        self._expects_amounts = True

    @property
    def _env_is_given(self) -> bool:
        return self.env is not None and not self._env_is_recorded

    @property
    def recipe(self) -> EnvRecipe:
        """There is no `vectorized` here, so a batched env is known by its class."""
        recipe = super().recipe
        with recipe.explained():
            return self.recipe_for(recipe.env, self.env_kwargs, batched=is_vector_class(recipe.env))

    def stored(self, name: str) -> Any:
        if name == "dataset" and isinstance(self.dataset, str | Path):
            # A resumed run may start in another folder.
            written = self.as_written(name)
            return plain(Path(written).resolve() if Path(written).exists() else written)
        if name == "dataset" and self.dataset is not None:
            return "<object arrays>"
        return None if name == "env" and not self._env_is_given else super().stored(name)

    @cached_property
    def transitions(self) -> Dataset:
        if self.dataset is None:
            raise InputError("No dataset was given. Name one with --data.dataset.")
        if self._env_is_given:
            self.spaces()  # which imports the env's module, and says whether there are masks
        whole = self._read()
        if self.uses_masks is None:
            self._has_masks = isinstance(whole.observation_space, Masked)
            whole = self._read() if self._has_masks and whole.action_space is None else whole  # as choices
        # Before sub-sampling, so that an error names the file's own row.
        if self._env_is_given:
            warn_of_other_env(whole, self.env)
            if isinstance(self.action_choices, list):
                whole = whole.numbered_as(self.spaces()[1])
            elif isinstance(whole.action_space, Choices):
                raise InputError(
                    f"The actions are the labels {list(whole.action_space.labels)}, but the env's are "
                    f"{self.spaces()[1]}. List the labels in action_choices, in the order of the env's actions."
                )
            whole = whole.observed_as(self.spaces()[0])
            whole.check_against(*self.spaces())
        elif self.action_range is not None:
            whole.infer_spaces(self.action_range)
        if self.uses_masks:
            settle_masks(whole, self.spaces()[1] if self._env_is_given else whole.infer_spaces()[1])
        return whole.subsample(self.subsample, seed=0)

    def log_like(self, learned: dict[str, list[str]]) -> Dataset:
        if changes := in_learned_order(self.transitions.roles, learned, self.columns or {}):
            self._reordered |= changes
            self.forget_spaces()
        return self.transitions

    def _time_limit(self) -> int | None:
        """That of the env's id, unless a setting may have changed it."""
        spec = registry.get(self.env.rpartition(":")[2]) if isinstance(self.env, str) else None
        return spec.max_episode_steps if spec and not (self.wrappers or self.env_kwargs) else None

    def forget_spaces(self) -> None:
        super().forget_spaces()
        vars(self).pop("transitions", None)

    def _read(self) -> Dataset:
        return read_dataset(
            self.dataset,
            columns=(self.columns or {}) | self._reordered,
            csv=self.csv,
            max_episode_steps=self.max_episode_steps,
            action_choices=self._choices_to_read(),
            action_masks=self.uses_masks,
            strict_reading=self.strict_reading,
            infer_choices=self.action_range is None and not (self._env_is_given or self._expects_amounts),
            env_time_limit=self._time_limit() if self.strict_reading and self._env_is_given else None,
        )

    def _choices_to_read(self) -> bool | list[Any] | None:
        masks_need_them = self.uses_masks and self.action_range is None and not self._env_is_given
        if self.action_choices is None and (self._expects_choices or masks_need_them):
            return True
        if self.action_choices is not True or not self._env_is_given:
            return self.action_choices
        if not isinstance(space := self.spaces()[1], Discrete):
            raise InputError(f"action_choices is set, but the env's actions are {space}.")
        return None  # the env has the choices, of which the log may lack some

    def find_spaces(self) -> tuple[Space[Any], Space[Any]]:
        if self._env_is_given:
            return self.recipe.spaces()
        spaces = self.transitions.infer_spaces(self.action_range)
        is_open = all(each is None for each in (self.transitions.action_space, self.action_choices, self.action_range))
        if is_open and self.strict_reading and not self._expects_amounts:
            refuse_whole_numbers(self.transitions.actions)
        if self.eval_episodes and not (self.env_kwargs or self.wrappers):
            self.env = usable_env(self.transitions, spaces)
            self._env_is_recorded = self.env is not None
        return spaces

    def privileged_keys(self) -> list[str]:
        """A table's column may have one of the usual names by chance."""
        is_table = not self._env_is_given and "observations" in self.transitions.roles
        return [] if self.privileged is None and is_table else super().privileged_keys()

    def split(self, gamma: float, observations: Observations | None = None) -> tuple[LoggedRows, LoggedRows]:
        """The rows to learn from, and the held-out ones. `observations` are those of the agent that reads them."""
        count = len(self.transitions)
        by_default = 0 if self._env_is_given else min(count // 10, MOST_HELD_OUT)
        kept = count - (by_default if self.held_out is None else int(self.held_out * count))
        observations, actions = observations or Observations(self.spaces()[0]), Actions(self.spaces()[1])
        parts = range(kept), range(kept, count)
        training, held_out = (LoggedRows(self.transitions, part, observations, actions, gamma) for part in parts)
        return training, held_out

    def score(self, episode_return: float) -> float | None:
        if self.dataset is not None and self.transitions.reference_scores:
            random, expert = self.transitions.reference_scores
            return 100 * (episode_return - random) / (expert - random)
        return normalized_score(self.env, episode_return) if isinstance(self.env, str) else None
