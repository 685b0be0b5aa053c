"""Functions that take turns in one thread, each with the process's random generators and output to itself."""

import os
import random
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ClassVar, TextIO

import numpy as np
import torch
from greenlet import greenlet

from lightning_rl.utils.messages import write_to

_current: ContextVar["Task | None"] = ContextVar("task", default=None)  # each greenlet has a context of its own


class Task:
    """`resume` runs the function until it calls `wait`, or ends."""

    _owner: ClassVar["Task | None"] = None  # whose state the process holds
    _unpaid: ClassVar[set["Task"]] = set()  # those that have run since `cpu_seconds` was last called
    _paid_until = 0.0

    def __init__(self, function: Callable[[], None], output: TextIO) -> None:
        self._function, self._output, self._greenlet = function, output, greenlet(self._run)
        self._state = random.getstate(), np.random.get_state(), list(warnings.filters), warnings.showwarning
        self.is_learning = False
        self.cpu_seconds = 0.0  # its share of the process's

    @property
    def has_ended(self) -> bool:
        return self._greenlet.dead

    def resume(self) -> None:
        Task._unpaid.add(self)
        self._greenlet.switch()

    def wait(self, device: torch.device) -> None:
        """The others run meanwhile, with gradients and without autocast, as a new thread would."""
        generators = [torch.default_generator]
        if device.type == "cuda":
            generators.append(torch.cuda.default_generators[device.index])
        states, hub = [each.get_state() for each in generators], self._greenlet.parent
        assert hub is not None
        if torch.is_grad_enabled() and not torch.is_autocast_enabled(device.type):
            hub.switch()
        else:
            with torch.enable_grad(), torch.autocast(device.type, enabled=False):
                hub.switch()
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
        torch.set_flush_denormal(self.is_learning)
        sys.stdout = sys.stderr = self._output
        if not self.is_learning:
            self.claim()

    def claim(self) -> None:
        """It costs as much as a small update, so between updates it waits until a generator is used."""
        last, Task._owner = Task._owner, self
        if last is self:
            return
        if last is not None:
            last._state = random.getstate(), np.random.get_state(), warnings.filters, warnings.showwarning  # type: ignore[assignment]
        python, numpy, warnings.filters, warnings.showwarning = self._state
        random.setstate(python)
        np.random.set_state(numpy)
        write_to(self._output)

    def _run(self) -> None:
        _current.set(self)
        torch.set_flush_denormal(False)
        self.claim()
        self._function()


current_task = _current.get


def cpu_seconds() -> float:
    """Of this process's threads, and of its children that have ended, such as a compiler. In a task, its share."""
    times, task = os.times(), current_task()
    now = times.user + times.system + times.children_user + times.children_system
    for each in Task._unpaid:
        each.cpu_seconds += (now - Task._paid_until) / len(Task._unpaid)
    Task._paid_until, Task._unpaid = now, {task} if task else set()
    return task.cpu_seconds if task else now


@contextmanager
def learning() -> Iterator[None]:
    """Around a round's updates. Denormal momenta slow some CPUs severely, so inside they count as zero."""
    task = current_task()
    torch.set_flush_denormal(True)
    if task is not None:
        task.is_learning = True
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        if task is not None:
            task.is_learning = False
            task.claim()


@contextmanager
def taking_turns() -> Iterator[None]:
    """Inside, the functions of `random` and `np.random` draw from the generators of the task that calls them."""
    with ExitStack() as undo:
        for module in (random, np.random):
            for name in module.__all__:
                if not isinstance(function := getattr(module, name), type):
                    undo.callback(setattr, module, name, function)
                    setattr(module, name, _claiming(function))
        yield


def _claiming(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if (task := current_task()) is not None:
            task.claim()
        return function(*arguments, **options)

    return call
