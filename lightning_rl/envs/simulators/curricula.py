"""Where mjlab, Isaac Lab and legged_gym keep a task's progress. Unlike their physics, it can be saved."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor

CLOCK = "common_step_counter"  # steps of the whole batch, which most curricula follow
NAMES = (CLOCK, "_sim_step_counter", "terrain_levels", "terrain_types", "env_origins", "command_ranges")


def _holders(env: Any) -> dict[str, Any]:
    return {"env": env, "terrain": getattr(getattr(env, "scene", None), "terrain", None)}


def has_curriculum(env: Any) -> bool:
    if hasattr(env, "curriculum_manager"):
        return bool(env.curriculum_manager.active_terms)
    return hasattr(env, CLOCK)


def state_of(env: Any) -> dict[str, dict[str, Any]]:
    return {
        role: {name: copy.deepcopy(getattr(holder, name)) for name in NAMES if hasattr(holder, name)}
        for role, holder in _holders(env).items()
    }


def restore(env: Any, state: dict[str, dict[str, Any]]) -> None:
    for role, holder in _holders(env).items():
        for name in (name for name in NAMES if name in state.get(role, ()) and hasattr(holder, name)):
            if isinstance(present := getattr(holder, name), Tensor):
                present.copy_(state[role][name])  # others hold views of it
            else:
                setattr(holder, name, state[role][name])
        if isinstance(origins := getattr(holder, "terrain_origins", None), Tensor):  # the ground may be drawn anew
            holder.env_origins.copy_(origins[holder.terrain_levels, holder.terrain_types])


@contextmanager
def held(env: Any) -> Iterator[None]:
    """A reset moves a robot that has not walked far to easier terrain. One of ours says nothing of the robot."""
    movers = {"env": "_update_terrain_curriculum", "terrain": "update_env_origins"}
    found = [(holder, movers[role]) for role, holder in _holders(env).items() if hasattr(type(holder), movers[role])]
    for holder, name in found:
        setattr(holder, name, lambda *_, **__: None)
    try:
        yield
    finally:
        for holder, name in found:
            delattr(holder, name)
