"""What an online run keeps from the checkpoint that it starts from, so that the policy acts as it did there."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box

from lightning_rl.spaces.description import describe_space, rebuild_space


@dataclass
class WarmStartRecord:
    """It is part of the agent's description, so loading, resuming and a further `init_from` all keep it."""

    action_range: dict[str, Any] | None = None  # the space that [-1, 1] stands for, where that is not the env's
    settings: dict[str, Any] = field(default_factory=dict)  # taken over where the agent had its defaults
    fixes_observations: bool = False  # their statistics
    fixes_rewards: bool = False
    has_new_critics: bool = False  # only the policy carried over
    squashes: bool = False  # that policy's mean passes through tanh
    critic_updates: int = field(default=0, compare=False)  # made so far with that policy held still

    @classmethod
    def of(cls, description: dict[str, Any]) -> "WarmStartRecord | None":
        saved = description.get("inheritance")
        return None if saved is None else cls(**saved)


def with_range_of(description: dict[str, Any], record: WarmStartRecord, space: Space[Any]) -> WarmStartRecord:
    """For acting in `space` with weights that were trained as described."""
    trained = rebuild_space(record.action_range or description["action_space"])
    if not (isinstance(trained, Box) and isinstance(space, Box)) or have_same_bounds(trained, space):
        return replace(record, action_range=None)
    if ((trained.low > space.high) | (trained.high < space.low)).any():
        warnings.warn(
            f"The checkpoint acts in {bounds_of(trained)}, outside the env's {bounds_of(space)}. Its actions are "
            "stretched from the one range to the other, so the policy acts differently.",
            stacklevel=2,
        )
        return replace(record, action_range=None)
    if ((trained.low < space.low) | (trained.high > space.high)).any():
        warnings.warn(
            f"The checkpoint acts in {bounds_of(trained)}, but the env allows only {bounds_of(space)}. "
            "Actions beyond that are clipped.",
            stacklevel=2,
        )
    return replace(record, action_range=describe_space(trained))


def have_same_bounds(first: Box, second: Box) -> bool:
    return all(
        np.array_equal(ours.astype(np.float32), theirs.astype(np.float32))
        for ours, theirs in ((first.low, second.low), (first.high, second.high))
    )


def bounds_of(space: Box) -> str:
    def shown(bound: np.ndarray) -> str:
        numbers = [f"{value:.4g}" for value in bound.ravel()]
        return numbers[0] if len(set(numbers)) == 1 else f"({', '.join(numbers)})"

    return f"[{shown(space.low)}, {shown(space.high)}]"
