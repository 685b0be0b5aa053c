"""From a batched env's id or factory, its arguments and its wrappers, to a `VectorEnv`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium import wrappers
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, VectorEnv

from lightning_rl.envs.batched.autoreset import declare_mode, require_usable_mode
from lightning_rl.envs.batched.envpool import PREFIX, EnvPoolEnvs
from lightning_rl.envs.batched.workers import ShieldedWorkers
from lightning_rl.envs.given import GivenEnv
from lightning_rl.envs.making import EnvRecipe, find_env, find_spec, prepare_rendering, resolve_wrapper
from lightning_rl.envs.masks import BatchActionMasks
from lightning_rl.utils.errors import InputError

CLIPPING = "reward_clipping"  # ALE's batched env has it on by default, unlike its single one


def is_always_batched(env: Any) -> bool:
    return (isinstance(env, str) and env.startswith(PREFIX)) or (
        isinstance(env, GivenEnv) and isinstance(env.env, VectorEnv)
    )


def is_vector_class(env: Any) -> bool:
    source = find_env(env) if isinstance(env, str) and ":" in env and not env.startswith(PREFIX) else env
    return isinstance(source, type) and issubclass(source, VectorEnv)


def can_be_batched(env: str | Callable[..., Any]) -> bool:
    if is_always_batched(env) or isinstance(env, GivenEnv):
        return is_always_batched(env)
    source = find_env(env) if isinstance(env, str) else env
    if isinstance(source, str):
        return find_spec(source).vector_entry_point is not None
    maker = getattr(source, "func", source)  # of a `partial`
    is_single = isinstance(maker, type) and issubclass(maker, gym.Env) and not is_vector_class(maker)
    return not is_single and _takes(source, "num_envs")


@dataclass(frozen=True, eq=False)
class BatchRecipe(EnvRecipe):
    backend_defaults: bool = False

    def make(self, count: int = 1, *, render: bool = False) -> Any:
        with self.explained():
            return self._finished(self._make_batch(count, render))

    def _make_batch(self, count: int, render: bool) -> VectorEnv:
        prepare_rendering()
        chosen = [resolve_wrapper(choice, batched=True) for choice in self.wrappers]
        make, kwargs = self._factory(), dict(self.kwargs)
        if "num_envs" in kwargs:
            raise InputError("Give num_envs to the data, as --data.num_envs, and not among the env_kwargs.")
        if self.max_episode_steps:
            if not _takes(make, "max_episode_steps"):
                raise InputError(
                    f"A batched env keeps its own time limit, but {self.name} takes no argument max_episode_steps."
                )
            kwargs["max_episode_steps"] = self.max_episode_steps
        if render and _takes(make, "render_mode"):
            kwargs["render_mode"] = "rgb_array"
        if not self.backend_defaults and self._clips_unasked():
            kwargs.setdefault(CLIPPING, False)
        shared = dict(VectorEnv.metadata)
        env = make(num_envs=count, **kwargs)
        if not isinstance(env, VectorEnv):
            raise InputError(f"vectorized is on, but {self.name} returned a {type(env).__name__}, not a VectorEnv.")
        if (bare := env.unwrapped).metadata is VectorEnv.metadata:  # what it wrote there is true of no other env
            bare.metadata, VectorEnv.metadata = bare.metadata, shared
        declare_mode(env, AutoresetMode.NEXT_STEP if self.backend_defaults else None)
        if not self.backend_defaults and bare.spec and _is_ale(bare.spec) and CLIPPING not in bare.spec.kwargs:
            raise InputError(
                f"{self.name} makes ALE's batched env, which clips rewards unless told otherwise. "
                f"Give make_vec {CLIPPING}=False for the game's own score, or {CLIPPING}=True."
            )
        env = ShieldedWorkers(env) if isinstance(bare, AsyncVectorEnv) else env
        if render and env.render_mode != "rgb_array":
            raise InputError(f"{self.name} cannot be rendered: it needs to take and keep render_mode='rgb_array'.")
        for wrapper, arguments in chosen:
            env = wrapper(env, **arguments)
        require_usable_mode(env, self.name)
        # That wrapper only regroups `info` by env, which would have to be undone at every step.
        env = env.env if isinstance(env, wrappers.vector.DictInfoToList) else env
        return BatchActionMasks(env) if self.action_masks else env

    def _clips_unasked(self) -> bool:
        if is_always_batched(self.env):
            return False
        source = find_env(self.env) if isinstance(self.env, str) else self.env
        if isinstance(source, str):
            return _is_ale(spec := find_spec(source)) and CLIPPING not in spec.kwargs
        maker = getattr(source, "func", source)  # of a `partial`
        return maker.__module__.startswith("ale_py.") and CLIPPING not in getattr(source, "keywords", ())

    def _factory(self) -> Callable[..., Any]:
        if isinstance(self.env, str) and self.env.startswith(PREFIX):
            return partial(EnvPoolEnvs, self.env.removeprefix(PREFIX), wrapped=bool(self.wrappers))
        source = find_env(self.env) if isinstance(self.env, str) else self.env
        if not can_be_batched(source):
            lack = "has no vector_entry_point" if isinstance(source, str) else "takes no argument num_envs"
            raise InputError(
                f"vectorized is on, but {self.name} {lack}. Without it, num_envs steps copies of an ordinary env."
            )
        if isinstance(source, str):
            return partial(gym.make_vec, find_spec(source), vectorization_mode="vector_entry_point")
        return source


def _is_ale(spec: EnvSpec) -> bool:
    """Not for ALE's single envs in one of Gymnasium's batches."""
    is_batch = spec.kwargs.get("vectorization_mode", "vector_entry_point") == "vector_entry_point"
    return is_batch and str(spec.vector_entry_point).startswith("ale_py.")


def _takes(function: Callable[..., Any], argument: str) -> bool:
    parameters = inspect.signature(function).parameters
    return argument in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())
