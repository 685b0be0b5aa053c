"""Users' state as tensors and plain values, which are all that a checkpoint may hold, and back again."""

import copy
import random
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_rl.utils.errors import InputError

KIND = "lightning_rl.kind"  # marks a dict that stands for something else
BIT_GENERATORS = {kind.__name__: kind for kind in np.random.BitGenerator.__subclasses__()}


def storable(value: Any) -> Any:
    """A copy that shares nothing with the original."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Tensor):
        return value.detach().to("cpu", copy=True)
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind != "O":
        content = torch.tensor(np.frombuffer(value.tobytes(), np.uint8))
        shape = value.shape if isinstance(value, np.ndarray) else None
        return {KIND: "numpy", "dtype": value.dtype.str, "shape": shape, "content": content}
    if isinstance(value, Mapping):
        return {_key(key): storable(item) for key, item in value.items()}
    if type(value) in (list, tuple, set):
        return type(value)(map(_key if isinstance(value, set) else storable, value))
    if isinstance(value, deque):
        return {KIND: "deque", "content": storable(list(value)), "limit": value.maxlen}
    if isinstance(value, bytes):
        return {KIND: "bytes", "content": value.hex()}
    if isinstance(value, np.random.Generator):
        return {KIND: "generator", "content": storable(value.bit_generator.state)}
    if isinstance(value, random.Random):
        return {KIND: "random", "content": value.getstate()}
    raise InputError(
        f"it holds a {type(value).__name__}, and a checkpoint keeps only tensors, arrays, random generators, "
        "numbers, text, and lists and dicts of those"
    )


def revived(stored: Any) -> Any:
    if type(stored) in (list, tuple):
        return type(stored)(map(revived, stored))
    if not isinstance(stored, dict):
        return copy.deepcopy(stored)
    if KIND not in stored:
        return {key: revived(item) for key, item in stored.items()}
    content = revived(stored["content"])
    match stored[KIND]:
        case "numpy":
            values = content.numpy().view(stored["dtype"]) if len(content) else np.empty(0, stored["dtype"])
            return values[0] if stored["shape"] is None else values.reshape(stored["shape"])
        case "deque":
            return deque(content, stored["limit"])
        case "bytes":
            return bytes.fromhex(content)
        case "generator":
            bits = BIT_GENERATORS[content["bit_generator"]]()
            bits.state = content
            return np.random.Generator(bits)
        case _:
            generator = random.Random()
            generator.setstate(content)
            return generator


def _key(key: Any) -> Any:
    if isinstance(key, tuple):
        return tuple(map(_key, key))
    return key.item() if isinstance(key, np.generic) else storable(key)
