"""The DataModule for learning online."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any

from gymnasium import Space
from pydantic import Field

from lightning_rl.data.collection.collector import Collector
from lightning_rl.data.run_data import RunData
from lightning_rl.envs.batched.pool import EnvPool, ProcessPool
from lightning_rl.envs.making import EnvRecipe
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.settings import Count


class EnvData(RunData):
    """Learn by stepping Gymnasium envs."""

    positional_settings = ("env", "steps")
    free_settings = (*RunData.free_settings, "eval_env", "eval_env_kwargs", "subprocesses")

    num_envs: Annotated[Count, Field(le=4096)] = 1
    """Envs that each device steps side by side."""
    subprocesses: bool = False
    """Step each env in a process of its own. The results are the same; it pays for slow simulators."""
    eval_env: str | Callable[..., Any] | None = None
    """Another env to evaluate in, with the same spaces."""
    eval_env_kwargs: dict[str, Any] | None = None
    """Replaces `env_kwargs` in evaluation."""

    @property
    def evaluation_recipe(self) -> EnvRecipe:
        kwargs = self.recipe.kwargs if self.eval_env_kwargs is None else self.eval_env_kwargs
        return replace(self.recipe, env=self.eval_env or self.recipe.env, kwargs=kwargs)

    def find_spaces(self) -> tuple[Space[Any], Space[Any]]:
        found = self.recipe.spaces()
        if self.evaluation_recipe != self.recipe and (other := self.evaluation_recipe.spaces()) != found:
            raise InputError(f"The evaluation env has the spaces {other}, but the training env has {found}.")
        return found

    def collector(self, gamma: float) -> Collector:
        return Collector(self._training_pool, self.recipe.name, self.num_envs, gamma)

    def evaluation_pool(self, episodes: int) -> EnvPool:
        return self._pool(self.evaluation_recipe, min(episodes, self.num_envs))

    def _training_pool(self) -> EnvPool:
        return self._pool(self.recipe, self.num_envs)

    def _pool(self, recipe: EnvRecipe, count: int) -> EnvPool:
        return (ProcessPool if self.subprocesses else EnvPool)(recipe, count, self.info_keys)
