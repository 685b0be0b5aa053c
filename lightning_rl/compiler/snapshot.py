"""Everything that some code, such as an env's, can reach from Python: attributes, items, closures and globals.

Whatever cannot be looked into is refused. It may hide state, or start work that torch does not see.
"""

import dis
import gc
import logging
import pickle
import random
import sys
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from enum import Enum
from functools import cache, partial
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor

from lightning_rl.compiler.reachable import PLAIN_VALUES
from lightning_rl.compiler.torch_internals import identity_of, writes_to
from lightning_rl.compiler.tracing import Untraceable

VALUES = (*PLAIN_VALUES, bytes, range, slice, Enum, PurePath, np.generic, np.dtype, torch.dtype, torch.device)
NUMPY_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
WRAPPED = (MethodType, partial, property, staticmethod, classmethod, set, frozenset)
# Their code keeps nothing outside its objects, or only what recording watches.
KNOWN_PACKAGES = {
    *("torch", "numpy", "gymnasium", "lightning_rl", "builtins", "math", "operator", "_operator", "copy", "abc"),
    *("typing", "collections", "dataclasses", "functools", "contextlib", "enum", "warnings", "logging"),
}
CALLED_BY_US = ("step", "reset", "action_masks", "observations", "actions", "rewards", "forward", "__call__")
IN_A_SPACE = ("_np_random", "spaces")  # the rest holds still, and its bounds can be large
MOST_ENTRIES, LARGEST_ARRAY = 5000, 2**20  # all are looked at in every cycle
Child = tuple[Any, Any, Any]  # its key, itself, and what it can be assigned in, if anything
Place = tuple[str, Any, Any, Any]  # its path too


class Entry(NamedTuple):
    value: Any
    mark: Any  # equal for as long as code would find the same there
    holder: Any
    key: Any
    writes: int  # to a tensor


class _Plain:
    """An object that is any larger has fields that Python cannot list."""


class _TupleAt(NamedTuple):
    """Assigning an item puts another tuple in its place."""

    holder: Any
    key: Any

    def __getitem__(self, index: Any) -> Any:
        return self.holder[self.key][index]

    def __setitem__(self, index: int, item: Any) -> None:
        old = self.holder[self.key]
        self.holder[self.key] = getattr(old, "_make", type(old))([*old[:index], item, *old[index + 1 :]])


class Snapshot(dict[str, Entry]):
    """By path, from these keys of `holder` on. Tensors that are not on `device` count as Python's state."""

    def __init__(self, holder: dict[str, Any], keys: Iterable[str], device: torch.device) -> None:
        self._device, self._seen = device, dict[int, str]()
        self._names, self._unnamed = set(CALLED_BY_US), list[Place]()  # a method counts once some code names it
        waiting: list[Place] = [(key, key, holder[key], holder) for key in keys]
        while waiting:
            if len(self) + len(waiting) > MOST_ENTRIES:
                raise Untraceable(f"it reaches more than {MOST_ENTRIES:,} Python objects")
            waiting = [inner for place in waiting for inner in self._enter(*place)]
            unnamed, self._unnamed = self._unnamed, []
            for place in unnamed:
                (waiting if {place[1], "getattr"} & self._names else self._unnamed).append(place)

    def _enter(self, path: str, key: Any, value: Any, holder: Any) -> Iterator[Place]:
        """Yields what lies inside."""
        mark, writes = _mark(path, value), writes_to(value) if isinstance(value, Tensor) else 0
        if isinstance(value, Tensor) and value.device != self._device:
            mark, holder = (mark, writes), None
        elif mark is None:
            mark = type(value), path if isinstance(value, tuple) else self._seen.setdefault(id(value), path)
            if isinstance(value, FunctionType):
                self._names.update(_names_in(value.__code__)[2])
            for inner, child, owner in _children(path, value, holder, key) if mark[1] is path else ():
                place = f"{path}.{inner}" if isinstance(inner, str) else f"{path}[{inner!r}]", inner, child, owner
                if (isinstance(value, type) and inner != "__bases__") or (inner == "close" and callable(child)):
                    self._unnamed.append(place)
                else:
                    yield place
        self[path] = Entry(value, mark, holder, key, writes)

    def changes(self, other: "Snapshot") -> list[str]:
        """The paths of all that differs, but for tensors that were written to in place."""
        shared = (path for path in self if path in other and self[path].mark != other[path].mark)
        return [*shared, *sorted(self.keys() ^ other.keys())]

    def put_back(self) -> None:
        for value, _, holder, key, _ in self.values():
            if holder is not None and holder[key] is not value:
                holder[key] = value


def _mark(path: str, value: Any) -> Any:
    """None for what has to be opened."""
    if isinstance(value, VALUES):
        return type(value), repr(value)
    if isinstance(value, Tensor):
        return id(value), value.data_ptr()
    if isinstance(value, torch.Generator):
        return identity_of(value)
    if isinstance(value, NUMPY_GENERATORS):
        return pickle.dumps(value)
    if isinstance(value, np.ndarray):
        if value.nbytes > LARGEST_ARRAY or value.dtype == object:
            raise Untraceable(f"{path} is a NumPy array that is large or holds objects")
        return value.shape, zlib.crc32(value.tobytes())
    return id(value) if isinstance(value, logging.Logger) or _is_known(value) else None


def _is_known(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0] in KNOWN_PACKAGES
    is_code = isinstance(value, type | BuiltinFunctionType | np.ufunc) or (
        isinstance(value, FunctionType) and "<locals>" not in value.__qualname__  # which may hold anything
    )
    return is_code and (getattr(value, "__module__", None) or "").partition(".")[0] in KNOWN_PACKAGES


def _children(path: str, value: Any, holder: Any, key: Any) -> Iterable[Child]:
    if isinstance(value, dict):
        return [(name, each, value) for name, each in value.items()]
    if isinstance(value, list | deque | tuple):
        owner = value if not isinstance(value, tuple) else None if holder is None else _TupleAt(holder, key)
        return [(index, each, owner) for index, each in enumerate(value)]
    if isinstance(value, WRAPPED):
        return [(index, each, None) for index, each in enumerate(gc.get_referents(value))]
    if isinstance(value, FunctionType):
        return _used_by(value)
    if isinstance(value, ModuleType):  # `_used_by` has taken from it what is used
        return ()
    if isinstance(value, type):
        own = [name for name in vars(value) if name == "__call__" or not name.startswith(("__", "_abc"))]
        members = [(name, vars(value)[name], None) for name in own if not issubclass(value, tuple | Enum)]
        return [("__bases__", value.__bases__, None), *members]
    is_plain = type(value).__basicsize__ <= _Plain.__basicsize__ or type(value) is SimpleNamespace
    if not (is_plain and hasattr(value, "__dict__")):
        raise Untraceable(f"{path} is a {type(value).__name__}, which may work outside torch")
    names = [name for name in vars(value) if not isinstance(value, Space) or name in IN_A_SPACE]
    return [("__class__", type(value), None), *((name, vars(value)[name], vars(value)) for name in names)]


def _used_by(function: FunctionType) -> Iterator[Child]:
    code, scope = function.__code__, function.__globals__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        yield from ((name, each, None) for each in gc.get_referents(cell))  # none, if it is empty
    if scope.get("__name__", "").partition(".")[0] in KNOWN_PACKAGES:
        return
    yield "__defaults__", (function.__defaults__, function.__kwdefaults__), None
    named, imported, attributes = _names_in(code)
    found: list[Child] = [(name, scope[name], scope) for name in named if name in scope]
    found += [(name, sys.modules[name], None) for name in imported if name in sys.modules]
    opened = set()
    for name, value, holder in found:  # which grows
        yield name, value, holder
        if value is torch and "ops" in attributes:
            raise Untraceable(f"{code.co_qualname} calls torch.ops, which may work outside torch")
        if isinstance(value, ModuleType) and not _is_known(value) and value not in opened:
            opened.add(value)
            found += [(f"{name}.{each}", vars(value)[each], None) for each in attributes if each in vars(value)]


@cache
def _names_in(code: CodeType) -> tuple[list[str], ...]:
    """The globals, the modules that it imports, and all names; also of the functions inside it."""
    steps = list(dis.get_instructions(code))
    own = [{step.argval for step in steps if kind in step.opname} for kind in ("_GLOBAL", "IMPORT_NAME")]
    inner = [_names_in(each) for each in code.co_consts if isinstance(each, CodeType)]
    return tuple(sorted(set().union(*names)) for names in zip([*own, code.co_names], *inner, strict=True))
