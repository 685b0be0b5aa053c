"""Wrappers that make logged returns, evaluation or the saved policy other than a user would expect."""

import copy
import inspect
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorObservationWrapper, VectorRewardWrapper

from lightning_rl.envs.layers import layers_of
from lightning_rl.utils.errors import FAULTS, InputError

STATISTIC = re.compile(
    r"Normali|Standardi|Scal|(^|_)(mean|mu|avg|average|var|variance|std|sigma|min|max|scale|scaler|rms|stat)s?($|_)"
)
TRANSFORMS = (gym.ObservationWrapper, gym.RewardWrapper, VectorObservationWrapper, VectorRewardWrapper)
SHOWN = ("observation_space", "action_space", "single_observation_space", "num_envs", "possible_agents", "metadata")
TRIAL_STEPS = 12


def check_wrappers(env: Any, *, allows_statistics: bool) -> None:
    """The other stock wrappers that keep state, such as a frame stack, start afresh with each episode."""
    for layer in _all_layers(env):
        name = type(layer).__name__
        if _keeps_statistics(layer):
            fault = (
                f"The wrapper {name} keeps running statistics, which evaluation and the saved policy do not get. "
                "Remove it, and use the model's normalize_obs or normalize_reward, which are saved with the policy."
            )
            if not allows_statistics:
                raise InputError(fault)
            warnings.warn(fault, stacklevel=1)
        elif isinstance(layer, gym.RewardWrapper | VectorRewardWrapper):
            warnings.warn(
                f"The wrapper {name} changes rewards, so logged returns are not in the env's own units.", stacklevel=1
            )


def _all_layers(env: Any) -> Iterator[Any]:
    """Also those of the single envs in one of Gymnasium's batches."""
    *_, bare = layers = list(layers_of(env))
    yield from layers
    if isinstance(bare, SyncVectorEnv):
        yield from layers_of(bare.envs[0])
    elif isinstance(bare, AsyncVectorEnv):
        with closing(bare.env_fns[0]()) as inner:
            yield from layers_of(inner)


def _keeps_statistics(layer: Any) -> bool:
    """A wrapper of the user's does if earlier episodes' values change what it makes of the same episode."""
    if any(type(part).__name__ == "RunningMeanStd" for part in vars(layer).values()):  # many libraries have one
        return bool(getattr(layer, "update_running_mean", True) and getattr(layer, "training", True))
    if "env" in vars(layer) and _may_rescale(layer):
        with suppress(*FAULTS):  # it needs more of its env than a stand-in has
            first, again, other = (_output_after(layer, history) for history in (1, 1, 2))
            return data_equivalence(first, again, exact=True) and not data_equivalence(first, other, exact=True)
    return False


def _may_rescale(layer: Any) -> bool:
    """Other wrappers may write files or talk to devices, so they are shown nothing made up."""
    if isinstance(layer, TRANSFORMS):
        return not inspect.isfunction(getattr(layer, "func", None))  # whose state no copy would separate
    names = [name for name, value in vars(layer).items() if not isinstance(value, int | str)]
    return any(STATISTIC.search(name) for name in (type(layer).__name__, *names))


def _output_after(layer: Any, history: int) -> Any:
    """A copy's last observation and reward in a made-up episode, which follows one that depends on `history`."""
    trial, env = object.__new__(type(layer)), _StandIn(layer.env)
    vars(trial).update(copy.deepcopy(vars(layer), {id(layer.env): env, id(layer): trial}))
    for env.episode in (history, 0):
        trial.reset(seed=0)
        results = [trial.step(env.sample("action_space"))[:2] for _ in range(TRIAL_STEPS)]
    return results[-1]


class _StandIn:
    """For a single, batched or multi-agent env. Its values are random, and depend only on its `episode`."""

    episode = 0

    def __init__(self, env: Any) -> None:
        vars(self).update({name: copy.copy(getattr(env, name)) for name in SHOWN if hasattr(env, name)})
        self.agents = list(getattr(env, "possible_agents", ()))

    def reset(self, *_: Any, **__: Any) -> Any:
        self.np_random = np.random.default_rng(self.episode)
        return self.sample("observation_space"), {}

    def step(self, action: Any) -> Any:
        reward = self._each(lambda _: self.np_random.normal(size=getattr(self, "num_envs", None)) * 9**self.episode)
        ended = self._each(lambda _: np.zeros(getattr(self, "num_envs", ()), bool))
        return self.sample("observation_space"), reward, ended, ended, {}

    def sample(self, name: str) -> Any:
        def drawn(agent: Any) -> Any:
            space = copy.deepcopy(getattr(self, name)(agent) if self.agents else getattr(self, name))
            space.seed(int(self.np_random.integers(2**31)))
            return space.sample()

        return self._each(drawn)

    def _each(self, value: Callable[[Any], Any]) -> Any:
        return {agent: value(agent) for agent in self.agents} if self.agents else value(None)
