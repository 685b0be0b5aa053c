"""Keeping an `AsyncVectorEnv`'s processes alive for as long as the trainer needs them, and no longer."""

import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.util import Finalize
from typing import Any

from gymnasium.vector import AsyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.vector.async_vector_env import AsyncState

REQUEUEING = [getattr(signal, name) for name in ("SIGUSR1", "SIGUSR2", "SIGHUP") if hasattr(signal, name)]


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
