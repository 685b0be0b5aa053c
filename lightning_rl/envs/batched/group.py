"""Which envs to open, how many and where, and whether they can be open at the same time."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from gymnasium.vector import SyncVectorEnv

from lightning_rl.envs.batched.base import EnvBatch
from lightning_rl.envs.batched.pool import ProcessPool, SimulatorPool
from lightning_rl.envs.batched.python_envs import PythonEnvs
from lightning_rl.envs.batched.recipe import BatchRecipe, backend_of
from lightning_rl.envs.batched.vector_envs import VectorEnvs
from lightning_rl.envs.checking import ObservationCheck
from lightning_rl.envs.given import FACTORY
from lightning_rl.envs.making import EnvRecipe
from lightning_rl.envs.simulators.base import Simulator
from lightning_rl.utils.arrays import Column
from lightning_rl.utils.errors import FAULTS, InputError, LightningRLError, describe_exception


@dataclass(frozen=True)
class EnvGroup:
    recipe: EnvRecipe
    count: int = 1
    info_keys: tuple[str, ...] = ()
    subprocesses: bool = False
    render: bool = False
    seed: int | None = None  # of the first episode to be judged, where that does not follow the run
    scenarios: Sequence[dict[str, Any]] = ()
    staggers: bool = False  # whether a simulator's first episodes are cut short at random
    slots: int = 1  # rows of the batch for each env: one for each of its possible agents

    @property
    def rows(self) -> int:
        return self.count * self.slots

    @property
    def rows_per_step(self) -> int:
        """That a step gives to learn from, at most."""
        return self.rows

    @property
    def columns(self) -> dict[str, Column]:
        """What the batch observes or returns, beyond what every batch does."""
        return {}

    def asked_for(self, columns: Collection[str], stepwise: Sequence[str]) -> "EnvGroup":
        """Giving those of these columns that its envs give only on request, and these values of each step's `info`."""
        return replace(self, info_keys=(*self.info_keys, *stepwise))

    @property
    def is_batched(self) -> bool:
        return isinstance(self.recipe, BatchRecipe)

    @property
    def simulator(self) -> Simulator | None:
        """The one that is open for these envs, since their spaces were read."""
        return self.recipe.keeper.first if isinstance(self.recipe, BatchRecipe) else None

    def on(self, seed: int | None, scenarios: Sequence[dict[str, Any]] | None) -> "EnvGroup":
        """A batched env takes one set of options for all its envs, so it plays each scenario as a batch of one."""
        if scenarios and (backend := backend_of(self.recipe.env)) and not backend.takes_options:
            raise InputError(
                f"{self.recipe.name} cannot play eval_scenarios: {backend.title}'s reset takes no options."
            )
        count = 1 if scenarios and self.is_batched else self.count
        return replace(self, count=count, seed=seed, scenarios=scenarios or ())

    def options_for(self, episode: int) -> dict[str, Any] | None:
        return deepcopy(self.scenarios[episode]) if self.scenarios else None  # an env may take them apart

    def try_scenarios(self) -> None:
        """So that a mistake in one shows before training."""
        if not self.scenarios:
            return
        with closing(self.recipe.make()) as env:
            for number, scenario in enumerate(self.scenarios):
                try:
                    env.reset(seed=0, options=self.options_for(number))
                except FAULTS as error:
                    raise InputError(
                        f"{self.recipe.name} cannot start {scenario}, which is number {number + 1} of eval_scenarios: "
                        f"{describe_exception(error)}"
                    ) from error

    def for_plan(self, is_watched: bool, *, render: bool) -> "EnvGroup":
        """Ordinary envs play side by side only in workers, and not for a watcher, which sees one episode at a time."""
        singly = (is_watched or not self.subprocesses) and not self.is_batched
        return replace(self, count=1, subprocesses=False, render=render) if singly else replace(self, render=render)

    def open(self, check: ObservationCheck) -> EnvBatch:
        if not isinstance(self.recipe, BatchRecipe):
            return PythonEnvs(self.pool(), check, self.info_keys)
        envs = VectorEnvs(self.recipe.make(self.count, trains=True), check, self.info_keys, staggers=self.staggers)
        if envs.count != self.count:
            envs.close()
            raise InputError(f"num_envs is {self.count}, but {self.recipe.name} made a batch of {envs.count}.")
        return envs

    def pool(self) -> SimulatorPool:
        if self.subprocesses:
            return ProcessPool(self.recipe, self.count, self.info_keys)
        return SimulatorPool(self.recipe, self.count, self.info_keys, render=self.render)

    def make(self) -> Any:
        """The envs as they come: one that is a batch itself, or a pool of single ones."""
        return self.recipe.make(self.count, render=self.render) if isinstance(self.recipe, BatchRecipe) else self.pool()


def require_separate_envs(training: EnvGroup, evaluation: EnvGroup | None) -> None:
    """Opens two training envs if the run has several, and an evaluation env beside them."""
    if training.count == 1 and evaluation is None:
        return
    if training.simulator is not None:  # evaluation borrows it, or gets another from its keeper
        return
    name = training.recipe.name
    with ExitStack() as stack:
        try:
            bare = _bare_envs(replace(training, count=min(2, training.count)), stack)
        except LightningRLError as error:
            if training.count == 1 or training.is_batched:
                raise
            raise InputError(
                f"{name} can be made once, but not twice at the same time. Use num_envs=1. {error}"
            ) from error
        if len(set(map(id, bare))) < len(bare):
            raise InputError(
                f"{name} returns the same env object each time, so the {training.count} envs would be one. {FACTORY}."
            )
        if evaluation is None:
            return
        try:
            others = _bare_envs(evaluation, stack)
        except LightningRLError as error:
            raise InputError(
                f"Evaluation needs an env of its own, and that cannot be made while {name} is open for training. "
                f"Set eval_episodes=0 and use `test` afterwards, or give another eval_env. {error}"
            ) from error
        if set(map(id, bare)) & set(map(id, others)):
            raise InputError(
                f"{name} returns the same env object each time, so evaluation would reset the training env in "
                f"mid-episode. {FACTORY}; or pass the object itself, EnvData(env); or set eval_episodes=0."
            )


def _bare_envs(group: EnvGroup, stack: ExitStack) -> list[Any]:
    """Opens them, and returns those in this process. Each worker has a copy of its own."""
    opened = stack.enter_context(closing(group.make()))
    if isinstance(opened, SimulatorPool):
        return [] if isinstance(opened, ProcessPool) else [simulator.unwrapped for simulator in opened.simulators]
    bare = opened.unwrapped
    return [env.unwrapped for env in bare.envs] if isinstance(bare, SyncVectorEnv) else [bare]
