"""The settings that shape networks. Every algorithm inherits them, but only its `build` can give them effect.

Users' algorithms can be older than these settings, and may have their own attributes of the same names.
"""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn

from lightning_rl.model.variants import declares_and_uses
from lightning_rl.utils.errors import InputError

NAMES = ("critic_hidden", "activation", "layer_norm", "extractor", "recurrent")
OWN = "_own_"  # before the name of such an attribute
UNREAD = "_unread_settings"  # on a model, while it builds


class _Watched:
    def __init__(self, default: Any) -> None:
        self.default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, model: nn.Module | None, owner: type) -> Any:
        if model is None:
            return self.default
        if self.name in model._modules:
            return model._modules[self.name]
        if OWN + self.name in vars(model):
            return vars(model)[OWN + self.name]
        return _read(model, self.name, self.default)

    def __set__(self, model: nn.Module, value: Any) -> None:
        vars(model)[self.name] = value


def watched(default: Any) -> Any:
    """The default of a setting whose reading is noted."""
    return _Watched(default)


def asked(model: nn.Module, name: str) -> Any:
    """A setting, for the library's own networks. None where a subclass declares it and applies it by itself."""
    return None if declares_and_uses(type(model), name) else _read(model, name, None)


def keeps_as_own(model: nn.Module, name: str, value: Any) -> bool:
    """Let `build` keep a network, or anything else, under the name of one of these settings."""
    if name not in NAMES or UNREAD not in vars(model) or not hasattr(type(model), name):
        return False
    if isinstance(value, nn.Module):
        model._modules[name] = value
    elif isinstance(value, str) and model.unchosen_activation is not None:  # on-policy, it has always been a setting
        return False
    else:
        vars(model)[OWN + name] = value
    return True


@contextmanager
def refusing_unread_settings(model: nn.Module) -> Iterator[None]:
    """Around `build`."""
    kind, given = type(model), vars(model)
    inherited = [name for name in NAMES if isinstance(inspect.getattr_static(kind, name, None), _Watched)]
    unread = given[UNREAD] = {name for name in inherited if given.get(name) not in (None, False)}
    try:
        yield
    finally:
        del given[UNREAD]
    for name in sorted(unread):
        raise InputError(
            f"{kind.__name__} makes no network that follows the setting {name}. Leave it out, or build with "
            "make_network, make_mlp, make_q_networks and make_encoder, which read it."
        )


def _read(model: nn.Module, name: str, default: Any) -> Any:
    vars(model).get(UNREAD, set()).discard(name)
    return vars(model).get(name, default)
