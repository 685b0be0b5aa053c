"""An env object that the user made, in place of a function that makes one."""

import copy
from typing import Any

import gymnasium as gym
from gymnasium.utils import EzPickle
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import VectorEnv, VectorWrapper

from lightning_rl.utils.errors import InputError, describe_exception

FACTORY = "Give EnvData a function that makes a new env each time, such as lambda: MyEnv(...)"
COMPARED_STEPS = 5


class Borrowed:
    """A wrapper that hands the env back when it is closed. It is the user's to close."""

    is_open = True

    def close(self, **_: Any) -> None:
        self.is_open = False


class BorrowedEnv(Borrowed, gym.Wrapper[Any, Any, Any, Any]):
    @property
    def spec(self) -> Any:  # type: ignore[override]
        return self.env.spec  # so that a recorded dataset does not name this wrapper


class BorrowedBatch(Borrowed, VectorWrapper[Any, Any, Any, Any, Any]):
    pass


class GivenEnv:
    """Lends the object itself while nothing else uses it, and otherwise a copy of it as it was before training."""

    def __init__(self, env: gym.Env[Any, Any] | VectorEnv[Any, Any, Any]) -> None:
        self.env, self.__name__ = env, type(env.unwrapped).__name__
        self._lent: Borrowed | None = None
        self._original: Any = None

    def __call__(self, num_envs: int = 1) -> Any:
        if self._lent is None or not self._lent.is_open:
            self._lent = BorrowedBatch(self.env) if isinstance(self.env, VectorEnv) else BorrowedEnv(self.env)
            return self._lent
        if self._original is None:
            self._original = self._first_copy()
        return copy.deepcopy(self._original)

    def _first_copy(self) -> Any:
        try:
            copied = copy.deepcopy(self.env)
        except Exception as error:
            raise InputError(
                f"the {self.__name__} object cannot be copied ({describe_exception(error)}). {FACTORY}"
            ) from error
        # Such an env is copied by calling its constructor again, which loses what was changed since.
        if isinstance(self.env.unwrapped, EzPickle) and not _behave_alike(self.env, copy.deepcopy(copied)):
            raise InputError(f"a copy of the {self.__name__} object does not behave as it does. {FACTORY}")
        return copied


def _behave_alike(env: Any, other: Any) -> bool:
    space = copy.deepcopy(env.action_space)
    space.seed(0)
    env.reset(seed=0), other.reset(seed=0)
    for action in (space.sample() for _ in range(COMPARED_STEPS)):
        ours, theirs = (each.step(copy.deepcopy(action))[:4] for each in (env, other))
        if not data_equivalence(ours, theirs):
            return False
        if any(ours[2:]):
            break
    return True
