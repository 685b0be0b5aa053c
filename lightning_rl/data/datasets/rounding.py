"""A log's numbers are float32, unless that would lose the differences between its rows."""

import warnings
from typing import Any

import numpy as np

from lightning_rl.data.datasets.blocks import blocks
from lightning_rl.data.datasets.categories import OBSERVED
from lightning_rl.spaces.observations import lost_offsets


def number_type(values: Any) -> Any:
    """For an array or a part of one, while the rest of the log is not known. `narrow` has the last word."""
    is_wide = not np.can_cast(values.dtype, np.float32)
    if is_wide and any(lost_offsets(values[block], if_constant=True).any() for block in blocks(len(values))):
        return values.dtype
    return np.float32


def able_to_hold(array: np.ndarray, dtype: Any) -> np.ndarray:
    return array.astype(np.result_type(array, dtype), copy=False)


def narrow(arrays: dict[str, np.ndarray]) -> None:
    """Round the whole log's numbers to float32 where that loses little, and rewards in any case."""
    wide = {
        role: each for role, each in arrays.items() if each.ndim > 1 and each.dtype.kind in "iuf" and each.itemsize > 1
    }
    for roles in (OBSERVED, ("actions",), ("rewards", "costs")):
        group, dtype = {role: wide[role] for role in roles if role in wide}, np.dtype(np.float32)
        if any(lost_offsets(values).any() for values in group.values()):
            if "rewards" in roles:
                warnings.warn(
                    "The rewards differ by so little of their size that values cannot tell them apart. If the length "
                    "of an episode is fixed, subtract an offset from them.",
                    stacklevel=2,
                )
            else:
                dtype = np.result_type(*group.values(), *([dtype] if "actions" in roles else []))
        arrays |= {role: values.astype(dtype, copy=False) for role, values in group.items()}
