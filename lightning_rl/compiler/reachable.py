"""The Python state that a model's code can reach through its attributes."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from torch import nn

from lightning_rl.compiler.torch_internals import members_of

CONTAINERS = (dict, list, deque, set)
PLAIN_VALUES = (bool, int, float, str, type(None))
FREE_KEYS = "free_keys"  # under it, a dict lists those of its entries that reach a graph through tensors
LONGEST_SEARCHED = 1000  # a longer container holds data, and no settings


class HiddenFromTracer:
    """Marks an object that runs a model. What it holds changes during a call, and is no part of the model."""


def refused_attributes(module: nn.Module) -> Mapping[str, str]:
    """Those that change all the time, so that code which reads them cannot be recorded, each with the reason."""
    return getattr(type(module), "_untraceable", {})


def holders_of(module: nn.Module) -> list[dict[str, Any]]:
    """The dicts in which its attributes are looked up."""
    return [vars(module), *members_of(module)]


def items_of(container: Any) -> Iterable[Any]:
    """A view that follows the container."""
    return container.values() if isinstance(container, dict) else container


def within(value: Any, *, is_attribute: bool = True) -> Iterator[Any]:
    """The value and what its containers hold. An object such as an optimiser is opened, but not those inside it."""
    if isinstance(value, (*PLAIN_VALUES, nn.Module, HiddenFromTracer, type)):
        return
    yield value
    if isinstance(value, (*CONTAINERS, tuple)):
        for item in items_of(value) if len(value) <= LONGEST_SEARCHED else ():
            if item is not value:
                yield from within(item, is_attribute=False)
    elif is_attribute and isinstance(getattr(value, "__dict__", None), dict):
        yield from within(vars(value))


def is_same(now: Any, before: Any) -> bool:
    return now is before or (type(now) is type(before) and isinstance(now, PLAIN_VALUES) and now == before)


def dotted(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
