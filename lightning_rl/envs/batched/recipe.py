"""From a batched env's id or factory, its arguments and its wrappers, to a `VectorEnv`."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, VectorEnv

from lightning_rl.envs.batched.autoreset import declare_mode, require_usable_mode
from lightning_rl.envs.batched.envpool import EnvPoolEnvs
from lightning_rl.envs.batched.pool import ShieldedWorkers
from lightning_rl.envs.given import GivenEnv
from lightning_rl.envs.making import EnvRecipe, find_env, find_spec, prepare_rendering, resolve_wrapper
from lightning_rl.envs.masks import BatchActionMasks
from lightning_rl.envs.simulators.base import Simulator
from lightning_rl.envs.simulators.isaac_lab import make_isaac_lab
from lightning_rl.envs.simulators.keeper import Keeper
from lightning_rl.envs.simulators.maniskill import make_maniskill
from lightning_rl.envs.simulators.mjlab import make_mjlab
from lightning_rl.envs.simulators.playground import make_playground
from lightning_rl.envs.simulators.rsl_rl import PROTOCOL
from lightning_rl.utils.errors import InputError

ALE, CLIPPING = "ale_py.vector_env", "reward_clipping"  # which is on by default there, unlike in ALE's single env


class Backend(NamedTuple):
    """A simulator that makes batches of its own tasks, and what must be known of it before one is made."""

    title: str
    make: Callable[..., VectorEnv]  # of the task, `num_envs`, the env_kwargs and whether it will be `wrapped`
    takes_options: bool = True  # in `reset`
    clipping_argument: str | None = None
    is_kept: bool = True  # open between its uses, as a `Simulator` is


# By the prefix of an env id, as in `envpool:Pong-v5`.
BACKENDS = {
    "envpool": Backend("EnvPool", EnvPoolEnvs, takes_options=False, clipping_argument="reward_clip", is_kept=False),
    "isaaclab": Backend("Isaac Lab", make_isaac_lab, takes_options=False),
    "maniskill": Backend("ManiSkill", make_maniskill),
    "mjlab": Backend("mjlab", make_mjlab, takes_options=False),
    "playground": Backend("MuJoCo Playground", make_playground, takes_options=False),
}


def backend_of(env: Any) -> Backend | None:
    return BACKENDS.get(env.partition(":")[0]) if isinstance(env, str) and ":" in env else None


def is_always_batched(env: Any) -> bool:
    return backend_of(env) is not None or (isinstance(env, GivenEnv) and isinstance(env.env, VectorEnv))


def clipping_argument(env: Any) -> str | None:
    """The argument that asks an Atari game of this id for clipped rewards."""
    if backend := backend_of(env):
        return backend.clipping_argument
    return CLIPPING if isinstance(env, str) and ("ALE/" in env or "NoFrameskip-" in env) else None


def is_vector_class(env: Any) -> bool:
    source = find_env(env) if isinstance(env, str) and ":" in env and not backend_of(env) else env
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
    keeper: Keeper = field(default_factory=Keeper)
    size: int = 1  # of the batch that is wanted most

    def make(self, count: int | None = None, *, render: bool = False, trains: bool = False) -> Any:
        """Without a `count`, any size will do."""
        with self.explained():
            return self._finished(self._make_batch(count, render, trains))

    def _make_bare(self, count: int, render: bool) -> Any:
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
        make = partial(make, num_envs=count, **kwargs)
        return make() if self.backend_defaults else _with_whole_rewards(make)

    def _make_batch(self, count: int | None, render: bool, trains: bool) -> VectorEnv:
        prepare_rendering()
        chosen = [resolve_wrapper(choice, batched=True) for choice in self.wrappers]
        shared = dict(VectorEnv.metadata)
        if self._may_be_simulator():
            task = self.env, repr(self.kwargs), self.max_episode_steps, self.size
            env = self.keeper.lend(task, self._make_bare, self.size, count, trains=trains, render=render)
        else:
            env = self._make_bare(count or 1, render)
        if not isinstance(env, VectorEnv):
            raise InputError(
                f"vectorized is on, but {self.name} returned a {type(env).__name__}, not a VectorEnv. "
                f"Nor is it of rsl_rl's protocol, which has {', '.join(PROTOCOL)}."
            )
        if (bare := env.unwrapped).metadata is VectorEnv.metadata:  # what it wrote there is true of no other env
            bare.metadata, VectorEnv.metadata = bare.metadata, shared
        declare_mode(env, AutoresetMode.NEXT_STEP if self.backend_defaults else None)
        if isinstance(self.env, GivenEnv) and not self.backend_defaults and _may_clip_unasked(bare):
            raise InputError(
                f"The {self.name} object clips rewards unless it was made with {CLIPPING}=False, and does not show "
                "which. Give EnvData a function of num_envs that makes it, or backend_defaults=True to accept it."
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

    def _may_be_simulator(self) -> bool:
        if backend := backend_of(self.env):
            return backend.is_kept
        if isinstance(self.env, GivenEnv):
            return isinstance(self.env.env, Simulator)
        source = find_env(self.env) if isinstance(self.env, str) else self.env
        return callable(source) and not is_vector_class(getattr(source, "func", source))

    def _factory(self) -> Callable[..., Any]:
        if backend := backend_of(self.env):
            return partial(backend.make, self.name.partition(":")[2], wrapped=bool(self.wrappers))
        source = find_env(self.env) if isinstance(self.env, str) else self.env
        if not can_be_batched(source):
            lack = "has no vector_entry_point" if isinstance(source, str) else "takes no argument num_envs"
            raise InputError(
                f"vectorized is on, but {self.name} {lack}. Without it, num_envs steps copies of an ordinary env."
            )
        if isinstance(source, str):
            return partial(gym.make_vec, find_spec(source), vectorization_mode="vector_entry_point")
        return source


def _with_whole_rewards(make: Callable[[], Any]) -> Any:
    """A function may build ALE's env in any way, and the env never tells if it clips. So its default is changed."""
    if ALE not in sys.modules:
        env = make()
        if ALE not in sys.modules:
            return env
        env.close()  # the function imported it only now
    defaults = sys.modules[ALE].AtariVectorEnv.__init__.__kwdefaults__
    before, defaults[CLIPPING] = defaults[CLIPPING], False
    try:
        return make()
    finally:
        defaults[CLIPPING] = before


def _may_clip_unasked(bare: VectorEnv) -> bool:
    is_ale = ALE in sys.modules and isinstance(bare, sys.modules[ALE].AtariVectorEnv)
    return is_ale and not (bare.spec and CLIPPING in bare.spec.kwargs)


def _takes(function: Callable[..., Any], argument: str) -> bool:
    parameters = inspect.signature(function).parameters
    return argument in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())
