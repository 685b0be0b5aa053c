"""Whether the user has said to trust the runs that are being opened."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

TRUST = "--trust"
TRUST_HELP = f"With {TRUST}, a run that was trained elsewhere may import the code that it names."

_is_trusting = ContextVar("is_trusting", default=False)
is_trusting = _is_trusting.get


@contextmanager
def trusting(wanted: bool) -> Iterator[None]:
    token = _is_trusting.set(wanted or is_trusting())
    try:
        yield
    finally:
        _is_trusting.reset(token)
