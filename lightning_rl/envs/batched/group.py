"""Which envs to open, how many and where. This is where the kind of batch is chosen."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from lightning_rl.envs.batched.base import EnvBatch
from lightning_rl.envs.batched.pool import ProcessPool, SimulatorPool
from lightning_rl.envs.batched.python_envs import PythonEnvs
from lightning_rl.envs.batched.recipe import BatchRecipe
from lightning_rl.envs.batched.vector_envs import VectorEnvs
from lightning_rl.envs.making import EnvRecipe
from lightning_rl.envs.spaces.checking import ObservationCheck
from lightning_rl.utils.errors import InputError


@dataclass(frozen=True)
class EnvGroup:
    recipe: EnvRecipe
    count: int = 1
    info_keys: tuple[str, ...] = ()
    subprocesses: bool = False
    render: bool = False

    @property
    def is_batched(self) -> bool:
        return isinstance(self.recipe, BatchRecipe)

    def for_plan(self, is_watched: bool, *, render: bool) -> "EnvGroup":
        """Ordinary envs play side by side only in workers, and not for a watcher, which sees one episode at a time."""
        singly = (is_watched or not self.subprocesses) and not self.is_batched
        return replace(self, count=1, subprocesses=False, render=render) if singly else replace(self, render=render)

    def open(self, check: ObservationCheck) -> EnvBatch:
        if not self.is_batched:
            return PythonEnvs(self.pool(), check, self.info_keys)
        envs = self.vector_envs(check)
        if envs.count != self.count:
            envs.close()
            raise InputError(f"num_envs is {self.count}, but {self.recipe.name} made a batch of {envs.count}.")
        return envs

    def pool(self) -> SimulatorPool:
        if self.subprocesses:
            return ProcessPool(self.recipe, self.count, self.info_keys)
        return SimulatorPool(self.recipe, self.count, self.info_keys, render=self.render)

    def vector_envs(self, check: ObservationCheck) -> VectorEnvs:
        return VectorEnvs(self._vector_env(), check, self.info_keys)

    def held_open(self) -> closing[Any]:
        """The envs, only to see that they can be made."""
        return closing(self._vector_env() if self.is_batched else self.pool())

    def _vector_env(self) -> Any:
        assert isinstance(self.recipe, BatchRecipe)
        return self.recipe.make(self.count, render=self.render)
