"""Learning which attributes of torch modules a piece of code reads."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import RLock, get_ident
from typing import Any

from torch import nn

_lock = RLock()


@contextmanager
def reporting_reads(report: Callable[[nn.Module, str], None]) -> Iterator[None]:
    """Inside, `report` is called before this thread reads any attribute of any module, or assigns one."""
    thread, is_reporting = get_ident(), False

    def read(module: nn.Module, name: str) -> Any:
        nonlocal is_reporting
        if get_ident() == thread and not is_reporting:
            is_reporting = True
            try:
                report(module, name)
            finally:
                is_reporting = False
        return outer(module, name)

    with _lock:
        outer = nn.Module.__getattribute__
        nn.Module.__getattribute__ = read  # type: ignore[assignment, method-assign]
        try:
            yield
        finally:
            if outer is object.__getattribute__:
                del nn.Module.__getattribute__
            else:
                nn.Module.__getattribute__ = outer  # type: ignore[method-assign]
