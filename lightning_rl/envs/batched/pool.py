"""Several envs, in this process or each in its own. Both ways run the same calls, so they give the same results."""

import multiprocessing
import os
import random
import signal
import threading
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.util import Finalize
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.vector.async_vector_env import AsyncState, _async_worker

from lightning_rl.envs.batched.journaled_env import JournaledEnv, Start
from lightning_rl.envs.failures import EnvFailure, as_failure
from lightning_rl.envs.making import EnvRecipe
from lightning_rl.utils.errors import FAULTS, RunError

SECONDS_TO_CLOSE = 2  # for a worker whose trainer was killed
REQUEUEING = [getattr(signal, name) for name in ("SIGUSR1", "SIGUSR2", "SIGHUP") if hasattr(signal, name)]


class SimulatorPool:
    def __init__(self, recipe: EnvRecipe, count: int, info_keys: tuple[str, ...] = (), *, render: bool = False) -> None:
        self.count = count
        self.simulators: list[JournaledEnv] = []
        try:
            for _ in range(count):
                self.simulators.append(JournaledEnv(partial(recipe.make, render=render), info_keys))
        except BaseException:
            self.close()
            raise

    def call(self, method: str, arguments: Mapping[int, Any]) -> list[Any]:
        """Call a `JournaledEnv` method on the envs with these indexes, each with its own argument."""
        try:
            return [getattr(self.simulators[index], method)(argument) for index, argument in arguments.items()]
        except FAULTS as error:
            raise as_failure(error) from error

    def advance(self, actions: Iterable[Any]) -> list[Any]:
        """`call("advance", ...)` on every env, without its cost of a dict and a lookup at each step."""
        try:
            # Not `map`, which would take an env's StopIteration for its own end.
            return [env.outcome_of(env.step(action)) for env, action in zip(self.simulators, actions)]  # noqa: B905
        except FAULTS as error:
            raise as_failure(error) from error

    def close(self) -> None:
        for simulator in self.simulators:
            simulator.close()


class RemoteSimulator(JournaledEnv):
    def _reset(self, start: Start) -> Any:
        if start.seed is not None:  # or envs that use the global generators would all draw the same numbers
            random.seed(start.seed)
            np.random.seed(start.seed % 2**32)
        return super()._reset(start)

    def serve(self, method: str, argument: Any) -> Any:
        try:
            return getattr(self, method)(argument)
        except FAULTS as error:
            return as_failure(error)


def _work(*arguments: Any) -> None:
    SignalShield()(is_up=True)
    threading.Thread(target=_end_with_trainer, daemon=True).start()
    with suppress(ConnectionError):  # the trainer was killed
        _async_worker(*arguments)


def _end_with_trainer() -> None:
    """An idle worker sees its pipe close. This is for one that is stuck in a step."""
    trainer = multiprocessing.parent_process()
    assert trainer is not None
    trainer.join()
    time.sleep(SECONDS_TO_CLOSE)
    os._exit(1)


class ProcessPool(SimulatorPool):
    def __init__(self, recipe: EnvRecipe, count: int, info_keys: tuple[str, ...] = ()) -> None:
        self.count = count
        makers = [partial(RemoteSimulator, recipe.for_worker().make, info_keys)] * count
        # Made in two steps, so that the workers can be found and ended if one of them fails to start.
        self.envs = AsyncVectorEnv.__new__(AsyncVectorEnv)
        self.envs.processes = []
        self._kill = killer(self, self.envs)
        try:
            with requeueing_held_back():
                AsyncVectorEnv.__init__(self.envs, makers, shared_memory=False, worker=_work)
        except (EOFError, ConnectionError) as error:
            self._kill()
            raise RunError(f"A worker process ended while it made the env {recipe.name}.") from error
        self._in_call = False

    def call(self, method: str, arguments: Mapping[int, Any]) -> list[Any]:
        self._in_call, pipes = True, self.envs.parent_pipes
        try:
            # `envs.call` would wake every worker with every argument, even to reset one env.
            for index, argument in arguments.items():
                pipes[index].send(("_call", ("serve", (method, argument), {})))
            replies = [pipes[index].recv() for index in arguments]
        except (EOFError, ConnectionError) as error:
            self._kill()
            raise as_failure(error) from error
        self._in_call = False
        for answer, delivered in replies:
            if not delivered:
                self._kill()
                raise EnvFailure("returned something that cannot be sent between processes")
            if isinstance(answer, EnvFailure):
                raise answer
        return [answer for answer, _ in replies]

    def advance(self, actions: Iterable[Any]) -> list[Any]:
        return self.call("advance", dict(enumerate(actions)))

    def close(self) -> None:
        if not self._in_call and not self.envs.closed:  # else the workers may be stuck, and would never answer
            with suppress(EOFError, ConnectionError):
                self.envs.close()
        self._kill()


class SignalShield:
    """Ctrl-C and schedulers signal the whole process group, and the trainer still needs its envs to end the cycle."""

    def __init__(self) -> None:
        self.previous: dict[int, Any] = {}

    def __call__(self, *, is_up: bool) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, *REQUEUEING):
            # SIG_IGN would pass to any program that the env starts.
            handler = (lambda *_: None) if is_up else self.previous[number] or signal.SIG_DFL
            self.previous[number] = signal.signal(number, handler)
        if REQUEUEING:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, REQUEUEING)


@contextmanager
def requeueing_held_back() -> Iterator[None]:
    """A spawned worker takes seconds to raise its shield. Until then it inherits this."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, REQUEUEING) if REQUEUEING else set()
    try:
        yield
    finally:
        if REQUEUEING:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


def killer(owner: object, envs: AsyncVectorEnv) -> Finalize:
    """It also runs at exit, where Python would otherwise send the workers SIGTERM and wait for them for ever."""
    return Finalize(owner, _kill, (envs,), exitpriority=0)


def _kill(envs: AsyncVectorEnv) -> None:
    for process in envs.processes:
        process.kill()
        process.join()
    envs.closed = True


class ShieldedWorkers(VectorWrapper):
    """Around an `AsyncVectorEnv` that the user's code made."""

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env)
        workers: Any = env.unwrapped
        self._workers = workers
        self._kill = killer(self, self._workers)
        # The error itself follows, in one line.
        warnings.filterwarnings("ignore", ".*ERROR: (Received the following|Traceback|Raising the last)")
        self._workers.set_attr("signal_shield", SignalShield())
        self._workers.call("signal_shield", is_up=True)

    def close(self, **options: Any) -> None:
        """Gymnasium cannot close workers once one has failed, or in the middle of a step."""
        workers = self._workers
        with suppress(EOFError, ConnectionError):
            if not workers.closed and workers._state is AsyncState.DEFAULT and all(workers.parent_pipes):
                workers.call("signal_shield", is_up=False)
                self._kill.cancel()
        self._kill()
        super().close(**options)
