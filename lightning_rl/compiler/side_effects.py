"""Noticing and taking back what a call does besides its tensor operations. A graph would leave that out."""

import copy
import pickle
import random
from collections.abc import Callable
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lightning_rl.compiler.reachable import (
    CONTAINERS,
    dotted,
    holders_of,
    is_same,
    items_of,
    refused_attributes,
    within,
)

Undo = Callable[[], str | None]  # it returns what it had to take back
BOOKKEEPING = vars(nn.Module()).keys()


class SideEffects:
    """Make it before the call."""

    def __init__(self, model: nn.Module) -> None:
        self._undos = [
            _keep_generator("Python's random numbers", random.getstate, random.setstate),
            _keep_generator("NumPy's random numbers", np.random.get_state, np.random.set_state),
        ]
        found: dict[int, tuple[str, Any]] = {id(each): (name, each) for name, each in model.named_parameters()}
        for path, module in model.named_modules():
            for holder in holders_of(module):
                self._undos.append(partial(_restore_attributes, path, holder, dict(holder)))
                for name in sorted(holder.keys() - BOOKKEEPING - refused_attributes(module).keys()):
                    for each in within(holder[name]):
                        found.setdefault(id(each), (dotted(path, name), each))
        self._undos += filter(None, starmap(_keep, found.values()))

    def undo(self) -> str | None:
        """Says what the call did, if it did anything."""
        return next(filter(None, [undo() for undo in self._undos]), None)


def _keep(name: str, value: Any) -> Undo | None:
    if isinstance(value, Tensor) and value.is_leaf and value.layout == torch.strided:
        return partial(_restore_tensor, name, value, value.detach(), value.requires_grad, value.grad)
    if isinstance(value, CONTAINERS):
        return partial(_restore_container, name, value, dict(value) if isinstance(value, dict) else copy.copy(value))
    if isinstance(value, torch.Generator):
        return _keep_generator(name, lambda: value.get_state().numpy(), lambda to: value.set_state(torch.tensor(to)))
    if isinstance(value, np.random.Generator):
        bits = value.bit_generator
        return _keep_generator(name, lambda: bits.state, partial(setattr, bits, "state"))
    if isinstance(value, np.random.RandomState):
        return _keep_generator(name, value.get_state, value.set_state)
    return _keep_generator(name, value.getstate, value.setstate) if type(value) is random.Random else None


def _keep_generator(name: str, get_state: Callable[[], Any], set_state: Callable[[Any], object]) -> Undo:
    before = get_state()

    def undo() -> str | None:
        if pickle.dumps(get_state()) == pickle.dumps(before):
            return None
        set_state(before)
        return f"it draws from {name}"

    return undo


def _restore_attributes(path: str, holder: dict[str, Any], before: dict[str, Any]) -> str | None:
    names = [name for name in holder | before if not is_same(holder.get(name), before.get(name))]
    return _restore_container(dotted(path, names[0]), holder, before) if names else None


def _restore_container(name: str, container: Any, before: Any) -> str | None:
    if len(container) == len(before) and all(map(is_same, items_of(container), items_of(before))):
        return None
    container.clear()
    (container.update if isinstance(container, dict | set) else container.extend)(before)
    return f"it changes {name}"


def _restore_tensor(name: str, tensor: Tensor, memory: Tensor, is_trained: bool, gradient: Tensor | None) -> str | None:
    if tensor.is_set_to(memory) and tensor.requires_grad == is_trained and tensor.grad is gradient:
        return None
    part = "requires_grad" if tensor.requires_grad != is_trained else "data" if tensor.grad is gradient else "grad"
    tensor.data, tensor.requires_grad, tensor.grad = memory, is_trained, gradient
    return f"it assigns {name}.{part}"
