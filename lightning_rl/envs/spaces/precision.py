"""Finding numbers whose differences are lost in float32, which is what the networks compute in."""

import numpy as np

FLOAT64_NOISE = 1e-13  # a relative change below this comes from rounding, as in 0.1 + 0.2
TOLERANCE = 0.1  # a change is lost if rounding alters it by more than this share
NOTICEABLE = 1e-3
LARGE_OFFSET = 10  # below this, what is lost is under 1e-6, as in the cosine of an angle that hardly moves


def collapsed_columns(values: np.ndarray) -> np.ndarray:
    """The indexes of the columns of a [rows, columns] array in which float32 loses most changes from row to row.

    Unix seconds are an example: near 1.7e9, float32 has only every 128th whole number.
    """
    if len(values) < 2 or np.can_cast(values.dtype, np.float32):
        return np.empty(0, dtype=np.intp)
    with np.errstate(all="ignore"):  # values that are not finite are left to other checks
        rounded = np.diff(values.astype(np.float32).astype(np.float64), axis=0)
        if values.dtype.kind == "f":
            exact = np.diff(values, axis=0)
            changed = (np.abs(exact) > FLOAT64_NOISE * np.abs(values[1:])) & np.isfinite(rounded)
        else:  # subtracted as integers, since even float64 loses Unix nanoseconds
            exact = np.diff(values.astype(np.int64), axis=0).astype(np.float64)
            changed = exact != 0
        sizes = np.where(changed, np.abs(exact), 0)
        is_large = np.abs(values[1:].astype(np.float64)) > LARGE_OFFSET
        lost = changed & is_large & (np.abs(rounded - exact) > TOLERANCE * sizes)
    half = changed.sum(axis=0) / 2
    # A state that comes to rest also ends in changes too small for float32, but they are tiny and add up to little.
    add_up = (sizes * lost).sum(axis=0) > TOLERANCE * sizes.sum(axis=0)
    are_noticeable = (lost & (sizes > NOTICEABLE)).sum(axis=0) > half
    return np.flatnonzero((lost.sum(axis=0) > half) & (add_up | are_noticeable))
