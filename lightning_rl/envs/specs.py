"""A spec from which `gymnasium.make` gives the same env again."""

from dataclasses import replace
from typing import Any

from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import TimeLimit

from lightning_rl.envs.layers import time_limits


def faithful_spec(env: Any) -> EnvSpec | None:
    """`env.spec` keeps one time limit and puts it inside every wrapper, where it would also count skipped frames."""
    if env.spec is None:
        return None
    wrappers, innermost = list(env.spec.additional_wrappers), []
    for limit in time_limits(env):  # from the outside in, so that the places stay right
        steps, place = limit._max_episode_steps, len(limit.env.spec.additional_wrappers)
        if place:
            wrappers.insert(place, TimeLimit.wrapper_spec(max_episode_steps=steps))
        else:
            innermost.append(steps)
    return replace(env.spec, max_episode_steps=min(innermost, default=None), additional_wrappers=tuple(wrappers))
