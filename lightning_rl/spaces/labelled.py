"""Observations with labels in them, as a log's rows have: from what a caller gives to what the networks read."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor

from lightning_rl.spaces.actions import Choices
from lightning_rl.utils.errors import InputError, suggest

TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}
MOST_SHOWN = 20


def labels_of(space: Space[Any]) -> tuple[Any, ...]:
    return space.labels if isinstance(space, Choices) else ()


def as_number(value: Any) -> Any:
    """Text that spells a number, as that number. Anything else as it is."""
    if isinstance(value, str):
        for kind in (int, float):
            try:
                return kind(value)
            except ValueError:
                continue
    return value


def numbered(part: np.ndarray, space: Space[Any], name: str) -> np.ndarray:
    """Labels as their positions, and other cells as numbers even if they come as a file spells them."""
    labels = labels_of(space)
    if not labels and part.dtype.kind in "biuf":
        return part
    cells = part.ravel().tolist()
    if not labels:
        values = (as_number(TRUTH.get(cell.strip().lower(), cell)) if isinstance(cell, str) else cell for cell in cells)
        return np.array(list(values)).reshape(part.shape)
    positions = {label: position for position, label in enumerate(labels)}
    if part.dtype == np.float32:  # in which a code such as 0.1 is another number
        positions = {key if isinstance(key, str) else float(np.float32(key)): at for key, at in positions.items()}
    found = [positions.get(str(cell).strip() if isinstance(labels[0], str) else as_number(cell), -1) for cell in cells]
    if -1 in found:
        cell = cells[found.index(-1)]
        known = ", ".join(map(repr, labels[:MOST_SHOWN])) + (", ..." if len(labels) > MOST_SHOWN else "")
        hint = suggest(cell, labels) if isinstance(cell, str) and isinstance(labels[0], str) else ""
        raise InputError(f"{name} is {cell!r}, which the policy's log never had. Its labels are {known}.{hint}")
    return np.array(found, dtype=np.int64).reshape(part.shape)


def exported_type(space: Space[Any]) -> str:
    return str(_exported_values(labels).dtype if (labels := labels_of(space)) else space.dtype)


def exported_meaning(labels: Sequence[Any]) -> str:
    if not isinstance(labels[0], str):
        return "one of the codes " + ", ".join(map(str, labels))
    return "the number of a label: " + ", ".join(f"{number} = {label!r}" for number, label in enumerate(labels))


def exported_positions(part: Tensor, space: Space[Any]) -> Tensor:
    """A file cannot raise, but its runtime does at an index out of range. So that is where an unknown label leads."""
    if not (labels := labels_of(space)):
        return part
    values = _exported_values(labels)
    positions, matches = torch.arange(len(values)), part[:, None] == torch.tensor(values)
    index = len(values) + (matches * (positions - len(values))).sum(dim=1)
    return positions.index_select(0, index)


def _exported_values(labels: Sequence[Any]) -> np.ndarray:
    """A code is itself. Text, which no tensor holds, is its position."""
    return np.arange(len(labels)) if isinstance(labels[0], str) else np.array(labels)
