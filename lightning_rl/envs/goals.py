"""Asking a goal env what a step would have earned with another goal, and whether it would have ended the episode."""

import copy
import itertools
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv
from torch import Tensor

from lightning_rl.envs.batched.base import EnvBatch
from lightning_rl.envs.batched.requests import Request
from lightning_rl.envs.batched.vector_envs import VectorEnvs
from lightning_rl.envs.failures import EnvFailure, env_code
from lightning_rl.spaces.goals import GoalColumns
from lightning_rl.utils.arrays import to_host, to_place
from lightning_rl.utils.errors import InputError, RunError

REWARD, TERMINATED = "compute_reward", "compute_terminated"
MADE_UP_GOALS = 5
Ending = float | Literal["never"] | None

agree = partial(np.isclose, rtol=1e-4, atol=1e-5)


class NoInfo(dict[str, Any]):
    def __missing__(self, key: str) -> Any:
        raise EnvFailure(
            f"read info[{key!r}]",
            "Replay keeps no `info`. Put that value in the goals; or, if it only adds a term that is the same for "
            "every goal, read it with info.get and set keep_other_rewards",
        )


class Question(Request):
    """It runs in the first env's process and stays out of its history. Without goals, it asks if the method exists."""

    def answer(self, env: Any) -> Any:
        owner = self.owner_in(env)
        if not self.arguments:
            return owner is not None
        method, (achieved, desired) = getattr(owner, self.name), self.arguments
        if self.keywords["batched"]:
            answers: Any = to_host(method(achieved, desired, NoInfo()))
        else:
            answers = [method(*goals, NoInfo()) for goals in zip(achieved, desired, strict=True)]
            answers = list(map(to_host, answers)) if isinstance(answers[0], Tensor) else answers
        numbers = np.array(answers, float)
        if numbers.size != len(achieved):
            raise EnvFailure(f"returned {numbers.size} values for {len(achieved)} goals")
        return numbers.ravel()

    def changes_env(self, answer: Any) -> bool:
        return False

    def for_each(self, count: int) -> list[Any]:
        return [self]


class GoalRules:
    """A training env answers, and not a copy, so that the rules follow a curriculum. Goals are packed, [rows, size]."""

    def __init__(self, columns: GoalColumns, envs: Callable[[], EnvBatch | None], name: str, ending: Ending) -> None:
        self.columns, self.envs, self.name, self.ending = columns, envs, name, ending
        self._takes_batches: dict[str, bool] = {}
        self._copy: Any = None

    @cached_property
    def knows_ending(self) -> bool:
        return self.ending is not None or self._ask(Question(TERMINATED, (), {}))

    def judge(self, achieved: np.ndarray, desired: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rewards, and the mask of the steps that the goal ends."""
        reward = self._compute(REWARD, achieved, desired)
        if not np.isfinite(reward).all():
            raise RunError(f"The env {self.name} returned NaN or infinity from {REWARD}.")
        if self.ending is None and self.knows_ending:
            return reward, self._compute(TERMINATED, achieved, desired) > 0
        return reward, reward >= (self.ending if isinstance(self.ending, float) else np.inf)

    def _compute(self, method: str, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        achieved, desired = self.columns.unpack(achieved), self.columns.unpack(desired)
        try:
            if method not in self._takes_batches:
                self._takes_batches[method] = self._try_batch(method, achieved, desired)
                with suppress(EnvFailure):  # a made-up goal may be one that the env cannot judge
                    self._require_both_read(method, np.stack([desired[0], desired[-1], achieved[-1]]))
            return self._call(method, achieved, desired, batched=self._takes_batches[method])
        except EnvFailure as failure:
            raise InputError(failure.describe(self.name, f"in {method}, which hindsight calls")) from failure

    def _try_batch(self, method: str, achieved: np.ndarray, desired: np.ndarray) -> bool:
        """Whether a batch gives what its rows give. Half of these goals are reached, so that the answers differ."""
        if not self._ask(Question(method, (), {})):
            raise InputError(f"hindsight needs a method {method}(achieved, desired, info), which {self.name} lacks.")
        # A sum along the wrong axis would go unnoticed if that were as long as the batch.
        half = next(count for count in itertools.count(3) if 2 * count not in self.columns.leaf.shape)
        rows = np.arange(half) % len(achieved)
        goals = np.concatenate([achieved[rows]] * 2), np.concatenate([desired[rows], achieved[rows]])
        with suppress(EnvFailure):
            together = self._call(method, *goals, batched=True)
            try:
                singly = self._call(method, *goals, batched=False)
            except EnvFailure:  # it takes nothing but batches
                return True
            if agree(together, singly, equal_nan=True).all():
                return True
        self._call(method, *goals, batched=False)  # no warning, if that fails too
        if method == REWARD:
            warnings.warn(
                f"The {REWARD} of {self.name} cannot take a batch of goals, so hindsight calls it once for each row, "
                "which is slower. Let it work along the last axis and return one reward for each row.",
                stacklevel=1,
            )
        return False

    def _require_both_read(self, method: str, seen: np.ndarray) -> None:
        """A method that reads the env's own goal or state agrees with every real step, and with no relabelled one."""
        space = copy.deepcopy(self.columns.leaf.space)
        space.seed(0)
        goals = np.concatenate([seen, [space.sample() for _ in range(MADE_UP_GOALS)]])
        pairs = (goals[index.ravel()] for index in np.indices((len(goals), len(goals))))
        table = self._call(method, *pairs, batched=self._takes_batches[method]).reshape(len(goals), -1)
        reads_achieved, reads_desired = ((table != first).any() for first in (table[:1], table[:, :1]))
        # Whether an episode ends may well not depend on the goal, unless it ends at the env's own.
        must_read = method == REWARD or (reads_achieved and table[:2].any())
        if must_read and not (reads_achieved and reads_desired):
            ignored = "desired" if reads_achieved else "achieved" if reads_desired else "achieved or desired"
            raise InputError(
                f"The {method} of {self.name} gives the same answer whatever {ignored} goal it is given, so hindsight "
                "cannot ask it about other goals. Let it read its arguments, and not the env's own goal or state."
            )

    def _call(self, method: str, *goals: np.ndarray, batched: bool) -> np.ndarray:
        envs = self.envs()
        assert envs is not None
        given = tuple(to_place(each.copy(), envs.place) for each in goals)
        return self._ask(Question(method, given, {"batched": batched}))

    def _ask(self, question: Question) -> Any:
        envs = self.envs()
        assert envs is not None
        if not isinstance(envs, VectorEnvs):
            return envs.ask(question)[0]
        has_own = question.owner_in(envs.env) is not None
        with env_code():
            return question.answer(envs.env if has_own else self._first_of(envs.env.unwrapped))

    def _first_of(self, batch: VectorEnv) -> Any:
        if not isinstance(batch, AsyncVectorEnv):
            return batch.envs[0] if isinstance(batch, SyncVectorEnv) else batch
        if self._copy is None:  # it could only ask all its workers at once, and would lose those that raise
            self._copy = batch.env_fns[0]()
            self._copy.close()
        return self._copy
