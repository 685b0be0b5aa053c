"""An env object that the user made, in place of a function that makes one."""

import copy
import inspect
import warnings
from typing import Any

import gymnasium as gym
from gymnasium.utils import EzPickle
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import VectorEnv, VectorWrapper

from lightning_rl.envs.layers import layers_of, time_limits
from lightning_rl.utils.errors import InputError, describe_exception

FACTORY = "Give EnvData a function that makes a new env each time, such as lambda: MyEnv(...)"
COMPARED_STEPS = 5


class Borrowed:
    """A wrapper that leaves its env open, and with the time limits that it came with."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)  # type: ignore[call-arg]
        self.is_open = True
        self._limits = [(limit, limit._max_episode_steps) for limit in time_limits(env)]

    def close(self, **_: Any) -> None:
        for limit, steps in self._limits if self.is_open else ():
            limit._max_episode_steps = steps
        self.is_open = False


class BorrowedEnv(Borrowed, gym.Wrapper[Any, Any, Any, Any]):
    @property
    def spec(self) -> Any:  # type: ignore[override]
        return self.env.spec  # so that a recorded dataset does not name this wrapper


class BorrowedBatch(Borrowed, VectorWrapper):
    pass


class GivenEnv:
    """Lends the object itself while nothing else uses it, and otherwise a copy of it as it was before training."""

    def __init__(self, env: gym.Env[Any, Any] | VectorEnv) -> None:
        self.env, self.__name__ = env, type(env.unwrapped).__name__
        self._borrow = BorrowedBatch if isinstance(env, VectorEnv) else BorrowedEnv
        self._is_made_anew = isinstance(env.unwrapped, EzPickle)  # copying it calls its constructor
        self._lent: Borrowed | None = None
        self._original: Any = None

    def __call__(self, num_envs: int = 1) -> Any:
        if self._lent is None or not self._lent.is_open:
            self._lent = self._borrow(self.env)
            return self._lent
        if self._original is None:
            self._original = self._first_copy()
        copied = copy.deepcopy(self._original)
        # Any other copy opened nothing itself, so closing it could only close what the original holds.
        return copied if self._is_made_anew else self._borrow(copied)

    def _first_copy(self) -> Any:
        name = self.__name__
        try:
            copied = copy.deepcopy(self.env)
            tried = copy.deepcopy(copied)
            tried.reset(seed=0)
            # A constructor knows nothing of what was changed since, and a function is shared, not copied.
            is_alike = _behave_alike(self.env, tried) if self._is_made_anew else not _refers_to_itself(self.env)
        except Exception as error:
            raise InputError(f"The {name} object cannot be copied ({describe_exception(error)}). {FACTORY}.") from error
        if not is_alike:
            raise InputError(f"A copy of the {name} object does not behave as it does. {FACTORY}.")
        close = type(self.env.unwrapped).close
        if not self._is_made_anew and close.__code__.co_names and not close.__module__.startswith("gymnasium."):
            warnings.warn(
                f"Evaluation and further envs use copies of the {name} object. If it holds a device or a connection, "
                f"they all share that and disturb each other. {FACTORY}.",
                stacklevel=1,
            )
        return copied


def _refers_to_itself(env: Any) -> bool:
    """Whether a function that one of its layers holds reaches a layer by name."""
    layers = list(layers_of(env))
    functions = [part for layer in layers for part in vars(layer).values() if inspect.isfunction(part)]
    scopes = (scope for names in map(inspect.getclosurevars, functions) for scope in (names.nonlocals, names.globals))
    return any(value is layer for scope in scopes for value in scope.values() for layer in layers)


def _behave_alike(env: Any, other: Any) -> bool:
    space = copy.deepcopy(env.action_space)
    space.seed(0)
    env.reset(seed=0)
    for action in (space.sample() for _ in range(COMPARED_STEPS)):
        ours, theirs = (each.step(copy.deepcopy(action))[:4] for each in (env, other))
        if not data_equivalence(ours, theirs):
            return False
        if any(ours[2:]):
            break
    return True
