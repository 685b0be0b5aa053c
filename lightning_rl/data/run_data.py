"""What the online and the offline DataModule share: a budget, and an env to evaluate in."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, Protocol

import torch
from gymnasium import Env, Space
from gymnasium.spaces import Box
from gymnasium.vector import VectorEnv
from lightning.pytorch import LightningDataModule
from pydantic import AfterValidator, BeforeValidator, Field

from lightning_rl.acting.player import PlayPlan
from lightning_rl.data.datasets import Dataset
from lightning_rl.data.streams.base import Stream
from lightning_rl.envs.batched.group import EnvGroup
from lightning_rl.envs.batched.recipe import BatchRecipe, is_always_batched
from lightning_rl.envs.given import GivenEnv
from lightning_rl.envs.layers import is_from_pettingzoo
from lightning_rl.envs.making import EnvRecipe, WrapperChoice
from lightning_rl.envs.simulators.keeper import Keeper, adapted
from lightning_rl.runs.limits import Limit
from lightning_rl.runs.progress import Progress
from lightning_rl.runs.random_state import isolated
from lightning_rl.runs.ranks import Ranks
from lightning_rl.spaces.actions import actions_of
from lightning_rl.spaces.description import rebuild_space
from lightning_rl.spaces.kinds import Masked, own_space
from lightning_rl.spaces.privileged import privileged_keys
from lightning_rl.utils.credentials import scrubbed
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.plain_values import plain
from lightning_rl.utils.settings import Configurable, Count, CountOrZero, Real, auto, checked, class_path


def _no_pettingzoo_object(env: Any) -> Any:
    if is_from_pettingzoo(env):
        raise ValueError("give MultiAgentData the function that makes this PettingZoo env, such as its parallel_env")
    return adapted(env)


EnvChoice = Annotated[str | Env | VectorEnv | Callable[..., Any], BeforeValidator(_no_pettingzoo_object)]


def _one_key_or_two(key: str) -> str:
    sources = Limit(key, 0).sources
    if len(sources) not in ((2,) if key.startswith("1 - ") else (1, 2)) or not all(sources):
        raise ValueError("name one key of `info`, or two as numerator/denominator")
    return key


def _as_ceilings(limits: Any) -> Any:
    if not isinstance(limits, Mapping):
        return limits
    return dict(
        astuple(Limit.read(str(key), most)) if isinstance(most, str) else (key, most) for key, most in limits.items()
    )


CostKey = Annotated[str, AfterValidator(_one_key_or_two)]
CostLimits = Annotated[dict[CostKey, Real], BeforeValidator(_as_ceilings)]


class RunSoFar(Protocol):
    ranks: Ranks

    @property
    def progress(self) -> Progress: ...


@dataclass(frozen=True)
class Origin:
    """What a trained agent met in training. It settles whatever a DataModule's settings leave open."""

    observations: Space[Any] | None = None  # None for an agent without networks
    action_masks: bool | str = "auto"  # the setting of its run
    allows_statistics: bool = False  # in wrappers, which runs of format 2 and earlier could have
    starts_run: bool = False
    columns: Mapping[str, list[str]] = field(default_factory=dict)  # a log's names for `observations` and `actions`
    clock: int | None = None  # of a simulator's curriculum

    @property
    def may_gain_masks(self) -> bool:
        """A new run obeys the masks that it is offered, also from weights that never met any."""
        return self.observations is None or (self.starts_run and not isinstance(self.observations, Masked))

    @classmethod
    def of(cls, section: Mapping[str, Any]) -> "Origin":
        """For playing or resuming a checkpoint."""
        data = section["data"] or {"settings": {}}
        masks = data["settings"].get("action_masks", False)
        observations, columns = rebuild_space(section["observation_space"]), section["input_form"]["columns"]
        clock = data.get("simulator", {}).get("clock")
        return cls(observations, masks, data.get("allows_statistics", True), columns=columns, clock=clock)

    @property
    def joined_columns(self) -> Sequence[str]:
        """Those that the agent reads as one vector."""
        is_vector = self.observations is not None and isinstance(own_space(self.observations), Box)
        return self.columns.get("observations", ()) if is_vector else ()


class RunData(Configurable, LightningDataModule):
    # A resumed run may change these, because what is learned does not depend on them.
    free_settings: ClassVar[tuple[str, ...]] = (
        *("steps", "log_info"),
        *("eval_every", "eval_episodes", "eval_seed", "eval_scenarios"),
    )
    former_defaults: ClassVar[dict[str, Any]] = {"action_masks": False, "privileged": []}

    env: EnvChoice | None = None
    """A Gymnasium id, `module:Id` for a file of yours, `mjlab:Task` and the like; in Python an env or its maker."""
    steps: Count = auto(100_000)
    """The budget: env steps of all envs and devices together, or updates offline. `auto`: 100,000, or 2,000 an env."""
    env_kwargs: dict[str, Any] | None = None
    """Arguments for the env."""
    wrappers: tuple[WrapperChoice, ...] = ()
    """Innermost first: names in `gymnasium.wrappers` or `module:Name`, each alone or as `{Name: {argument: value}}`."""
    max_episode_steps: Count | None = None
    """Replaces the env's time limit. Reaching it counts as truncation."""
    action_masks: bool | Literal["auto"] = "auto"
    """Take no action that an `action_mask` forbids. `auto` does so if the env, or else the log, offers masks."""
    privileged: list[str] | None = None
    """Keys of a Dict observation that the policy never reads. By default `critic`, `privileged`, `privileged_state`."""
    eval_every: Count = auto(10_000)
    """Steps between evaluations, rounded up to whole rounds. One Lightning epoch. `auto`: 10,000, or 200 an env."""
    eval_episodes: CountOrZero = 10
    """Episodes in each evaluation; 0 turns evaluation off."""
    log_info: tuple[str, ...] = ()
    """Keys of `info` to log: `key` at an episode's end, `sum(key)` or `mean(key)`. `is_success` needs no asking."""
    eval_seed: Annotated[CountOrZero, Field(lt=2**31)] | None = None
    """The first evaluation episode's seed, so that every run meets the same episodes. By default each has its own."""
    eval_scenarios: Annotated[list[dict[str, Any]], Field(min_length=1)] | None = None
    """Evaluate on one episode for each, which `reset` gets as `options`. `eval_seed` is then 0 by default."""
    cost_limits: CostLimits | None = None
    """The most that an episode's sum of `info[key]` may be on average, or `at least 9`. `a/b` limits a ratio."""

    def __post_init__(self) -> None:
        self.stream: Stream | None = None
        self.test_plan: PlayPlan | None = None
        self._given: dict[int, GivenEnv] = {}
        self._keeper = Keeper()
        self._spaces: tuple[Space[Any], Space[Any]] | None = None
        self._origin = Origin()
        self.task_may_change = False  # as a run goes on; known once `spaces` is
        self._has_masks: bool | None = None  # the env or the log; None until someone has looked
        self._expects_no_masks = False  # of an env that could have had them

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.setting_types:
            self.automatic_settings.discard(name)
        super().__setattr__(name, value)

    def suit(self, origin: Origin) -> None:
        """Get ready for an agent, which may not be the first that this data meets."""
        before, self._origin = self._terms, origin
        self._keeper.reached = self._keeper.reached if origin.clock is None else origin.clock
        if self._terms != before:
            self.forget_spaces()

    @property
    def _terms(self) -> tuple[Any, ...]:
        """All that the spaces owe to the agent."""
        return self.uses_masks, self._origin.allows_statistics, self._origin.joined_columns

    def forget_spaces(self) -> None:
        self._spaces = None

    @property
    def uses_masks(self) -> bool | None:
        """None while only the env or the log can tell, which `spaces` asks."""
        if self.action_masks != "auto":
            return bool(self.action_masks)
        return self._has_masks if self._origin.may_gain_masks else isinstance(self._origin.observations, Masked)

    def describe(self) -> dict[str, Any]:
        """For a checkpoint. `env` is also there when a dataset named it, and the settings therefore lack it."""
        env = plain(self.as_written("env")) if isinstance(self.env, str) else None
        kept = {"allows_statistics": self._origin.allows_statistics} | self._keeper.describe()
        return {"kind": class_path(type(self)), "settings": self.settings, "env": env} | kept

    def stored(self, name: str) -> Any:
        if name == "action_masks" and self.action_masks == "auto":
            return self._origin.action_masks  # a resumed run keeps its own
        # An array could be large, and would come back as a list, which the env might read differently.
        return plain(self.as_written(name), name, arrays=not name.endswith(("env_kwargs", "eval_scenarios")))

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
        as_batch = partial(BatchRecipe, keeper=self._keeper, size=getattr(self, "num_envs", 1))
        kind = as_batch if batched or is_always_batched(env) else EnvRecipe
        masks = None if self._expects_no_masks and self._origin.may_gain_masks else bool(self.uses_masks)
        for_agent = self._origin.allows_statistics, self._origin.joined_columns
        return kind(env, kwargs or {}, self.wrappers, self.max_episode_steps, masks, *for_agent)

    @property
    def is_batched(self) -> bool:
        return self.env is not None and isinstance(self.recipe, BatchRecipe)

    @property
    def evaluation_recipe(self) -> EnvRecipe:
        return self.recipe

    @property
    def evaluation_count(self) -> int:
        """Episodes in each evaluation."""
        return len(self.eval_scenarios) if self.eval_scenarios and self.eval_episodes else self.eval_episodes

    @property
    def ranks_policies(self) -> bool:
        """Whether an evaluation's return is against something that the user chose, and that stays the same."""
        return True

    @property
    def plays_itself(self) -> bool:
        """Whether training returns are won from the learner itself, and so say nothing of its skill."""
        return False

    @property
    def is_contest(self) -> bool:
        """Whether policies are judged by playing against each other."""
        return False

    @property
    def fixed_seed(self) -> int | None:
        """The first evaluation episode's seed; None where it follows the run's."""
        return 0 if self.eval_seed is None and self.eval_scenarios else self.eval_seed

    @property
    def info_keys(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(("is_success", *self.logged_keys)))

    @property
    def logged_keys(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.log_info, *(key for limit in self.limits for key in limit.totals))))

    @property
    def limits(self) -> list[Limit]:
        return [Limit(*entry) for entry in (self.cost_limits or {}).items()]

    def spaces(self) -> tuple[Space[Any], Space[Any]]:
        """The observation space and the action space."""
        if self._spaces is None:
            found = self.find_spaces()
            if self.uses_masks is None:
                self._has_masks = self._envs_offer_masks(found[1])
                found = self.find_spaces() if self._has_masks else found
            self._spaces = found
        return self._spaces

    def privileged_keys(self) -> list[str]:
        """Those that a new policy is not to read."""
        return privileged_keys(self.spaces()[0], self.privileged)

    def _envs_offer_masks(self, actions: Space[Any]) -> bool:
        if not actions_of(actions).choices:
            return False
        with isolated(0, torch.device("cpu")):
            self._expects_no_masks = not self.find_masks()
        return not self._expects_no_masks

    def find_masks(self) -> bool:
        return self.recipe.offers_masks()

    def find_spaces(self) -> tuple[Space[Any], Space[Any]]:
        return self.recipe.spaces()

    def log_like(self, learned: dict[str, list[str]]) -> Dataset | None:
        """The log, if there is one. From here on its columns are in the order in which a policy has learned them."""
        return None

    def require_usable(self) -> None:
        """Refuse, before training, what would otherwise fail at the first evaluation."""
        if self.env is None and self.eval_scenarios:
            raise InputError("eval_scenarios needs an env to play them in. Name one with --data.env.")
        if self.env is not None and self.eval_episodes:
            self.evaluation_envs(1).try_scenarios()

    def require_used_by(self, stream: Stream, algorithm: str) -> None:
        """Refuse data that the algorithm's stream would leave out."""

    def episodes_to_play(self, wanted: Any, default: int) -> int:
        """No scenario is played twice: a repeat would pass for new evidence."""
        scenarios = len(self.eval_scenarios or ())
        episodes = checked("episodes", (scenarios or default) if wanted is None else wanted, Count)
        if 0 < scenarios < episodes:
            warnings.warn(
                f"Each scenario is played once, which makes {scenarios} episodes and not {episodes}. "
                "For other episodes: --data.eval_scenarios null.",
                stacklevel=1,
            )
        return min(episodes, scenarios or episodes)

    def describe_evaluation(self) -> str:
        """The env and the arguments that episodes are played with."""
        recipe = self.evaluation_recipe
        given = {"env_kwargs": recipe.kwargs, "wrappers": self.wrappers, "max_episode_steps": self.max_episode_steps}
        parts = [f"{name} {plain(value, arrays=False)}" for name, value in given.items() if value]
        if scenarios := plain(self.eval_scenarios, arrays=False):
            span = f"{len(scenarios)} scenarios from {scenarios[0]!s:.80} to" if scenarios[1:] else "the scenario"
            parts.append(f"{span} {scenarios[-1]!s:.80}")
        return scrubbed(f"{recipe.name} with {', '.join(parts)}" if parts else recipe.name)

    def evaluation_envs(self, episodes: int) -> EnvGroup:
        return EnvGroup(self.evaluation_recipe, 1, self.info_keys).on(self.fixed_seed, self.eval_scenarios)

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
        self._keeper.close()

    def on_exception(self, exception: BaseException) -> None:
        self.teardown("fit")
