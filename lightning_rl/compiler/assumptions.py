"""What a graph takes for granted: the attributes that its call read, and where its tensors lie.

Asking whether they still hold takes microseconds, so it is done before every round.
"""

from collections.abc import Iterable
from itertools import chain
from operator import attrgetter, is_
from typing import Any

from torch import Tensor, nn

from lightning_rl.compiler.reachable import CONTAINERS, FREE_KEYS, dotted, holders_of, is_same, items_of, within

Read = tuple[nn.Module, str]
NEVER_REPLACED = {name for name in (*vars(nn.Module), *vars(nn.Module())) if name.startswith("_")}
_is_trained = attrgetter("requires_grad")


class Assumptions:
    def __init__(self, model: nn.Module, reads: Iterable[Read], tensors: list[Tensor]) -> None:
        paths = {module: path for path, module in model.named_modules()}
        attributes: list[tuple[str, dict[str, Any], str]] = []
        containers: dict[int, tuple[str, Any]] = {}
        for module, key in reads:
            name = dotted(paths.get(module, type(module).__name__), key)
            holder = next((each for each in holders_of(module) if key in each), vars(module))
            if key not in NEVER_REPLACED:
                attributes.append((name, holder, key))
            for each in within(holder.get(key)):
                if isinstance(each, dict) and FREE_KEYS in each:
                    attributes += [(name, each, entry) for entry in each if entry not in each[FREE_KEYS]]
                elif isinstance(each, CONTAINERS):
                    containers[id(each)] = name, each
        attributes.sort(key=lambda each: each[2] == "training")
        self._names = [name for name, _, _ in attributes]
        self._holders, self._keys = [holder for _, holder, _ in attributes], [key for _, _, key in attributes]
        self._keys_but_modes = [key for key in self._keys if key != "training"]
        self._values = list(map(dict.get, self._holders, self._keys))
        self._containers = [(name, items_of(each), list(items_of(each))) for name, each in containers.values()]
        self._empty = [each for _, each in containers.values() if not each]  # most are, and are quicker to ask so
        self._views = [view for _, view, items in self._containers if items]
        self._items = list(chain.from_iterable(self._views))
        self._model, self._tensors = model, tensors
        self._memories, self._trained = [each.detach() for each in tensors], list(map(_is_trained, tensors))

    def changed(self, *, modes: bool = True) -> str | None:
        """The name of an attribute that a new call would read differently. `modes` are train and eval."""
        values = list(map(dict.get, self._holders, self._keys if modes else self._keys_but_modes))
        items = list(chain.from_iterable(self._views))
        has_same_items = len(items) == len(self._items) and all(map(is_, items, self._items)) and not any(self._empty)
        if has_same_items and all(map(is_, values, self._values)):
            return None
        for name, now, before in zip(self._names, values, self._values, strict=False):
            if not is_same(now, before):
                return name
        for name, view, before in self._containers:
            if len(held := list(view)) != len(before) or not all(map(is_same, held, before)):
                return name
        return None

    def moved(self) -> str | None:
        """The name of a tensor that was given other memory, as by `tensor.data = ...`, or was frozen or thawed."""
        stays = list(map(Tensor.is_set_to, self._tensors, self._memories))
        if all(stays) and list(map(_is_trained, self._tensors)) == self._trained:
            return None
        facts = zip(self._tensors, stays, self._trained, strict=True)
        return name_of(next(each for each, same, was in facts if not same or each.requires_grad != was), self._model)

    def follow_moves(self) -> bool:
        """Expect the tensors where they are now. False if one also has another shape, layout or type."""
        before, self._memories = self._memories, [each.detach() for each in self._tensors]
        self._trained = list(map(_is_trained, self._tensors))
        return list(map(_layout, before)) == list(map(_layout, self._memories))


def name_of(tensor: Tensor, model: nn.Module) -> str:
    """Its own name, or that of the attribute which holds it."""
    named = chain(model.named_parameters(), model.named_buffers())
    held = (
        (dotted(path, key), each)
        for path, module in model.named_modules()
        for key, value in vars(module).items()
        if not key.startswith("_")
        for each in within(value)
    )
    return next((name for name, each in chain(named, held) if each is tensor), f"a tensor of shape {[*tensor.shape]}")


def _layout(tensor: Tensor) -> object:
    return tensor.shape, tensor.stride(), tensor.dtype, tensor.device
