"""EnvPool's envs as a `VectorEnv` that follows Gymnasium's rules."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from lightning_rl.spaces.observations import leaves_of
from lightning_rl.utils.errors import InputError, import_extra, suggest


@contextmanager
def _quiet_about_bounds() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Box (low|high)'s precision lowered")  # EnvPool's own
        yield


class EnvPoolEnvs(VectorEnv):
    """EnvPool takes its seed only when it is made, and returns only the envs that it was asked to reset."""

    def __init__(self, task: str, num_envs: int, *, wrapped: bool = False, **options: Any) -> None:
        self.envpool = import_extra("envpool", "envpool", f"envpool:{task}")
        if task not in self.envpool.list_all_envs():
            raise InputError(f"EnvPool has no env {task!r}.{suggest(task, self.envpool.list_all_envs())}")
        for name in options.keys() & {"seed", "env_seed", "batch_size"}:
            raise InputError(f"EnvPool's {name} cannot be set: the run seeds the envs, and steps all of them together.")
        self.task, self.num_envs, self.options = task, num_envs, options
        self.render_mode = options.get("render_mode")
        # Resetting on request wastes no step. But Gymnasium's wrappers take it for a reset of every env, and EnvPool
        # starts a new game, also where only a life was lost.
        resets_itself = wrapped or options.get("episodic_life")
        self.metadata = {
            "autoreset_mode": AutoresetMode.NEXT_STEP if resets_itself else AutoresetMode.DISABLED,
            "render_modes": ["rgb_array"],
        }
        self.pool = self._open(1, seed=0)  # for its spaces; `reset` brings the seed
        with _quiet_about_bounds():
            self.single_observation_space, self.single_action_space = (
                copy.deepcopy(self.pool.observation_space),
                self.pool.action_space,
            )
        self._leaves = list(leaves_of(self.single_observation_space))
        for space in (leaf.space for leaf in self._leaves if leaf.space.dtype.kind == "f"):
            if (space.low == np.finfo(space.dtype).tiny).all():  # the "min" of C++, where the lowest number was meant
                space.__init__(-space.high, space.high, dtype=space.dtype)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.reward_threshold = self.pool.config.get("reward_threshold")
        self.max_episode_steps = self.pool.config.get("max_episode_steps")
        self._obs: Any = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if options and "reset_mask" in options:
            chosen = np.flatnonzero(options["reset_mask"]).astype(np.int32)
            fresh, _ = self.pool.reset(chosen)
            for leaf in self._leaves:
                leaf.take(self._obs)[chosen] = leaf.take(fresh)
            return self._obs, {}
        self.pool.close()
        self.pool = self._open(self.num_envs, (seed or 0) % (2**31 - self.num_envs))
        with _quiet_about_bounds():
            self._obs, info = self.pool.reset()
        return self._obs, info

    def step(self, actions: Any) -> Any:
        result = self.pool.step(actions)
        self._obs = result[0]
        return result

    def render(self) -> Any:
        return self.pool.render(np.arange(self.num_envs))

    def close_extras(self, **_: Any) -> None:
        if hasattr(self, "pool"):
            self.pool.close()

    def _open(self, count: int, seed: int) -> Any:
        return self.envpool.make_gymnasium(self.task, num_envs=count, seed=seed, **self.options)
