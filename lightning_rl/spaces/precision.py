"""Numbers that lie far from 0 and close together, such as Unix seconds, of which float32 has only every 128th."""

import numpy as np

from lightning_rl.utils.arrays import Array, library_of, place_of, to_place

LARGE = 128  # below this, float32 is finer than any difference that a normaliser magnifies
NARROW = 1e-4  # in a range under this share of its numbers' size, float32 has no more than about a thousand values


def lost_offsets(values: np.ndarray, *, if_constant: bool = False) -> np.ndarray:
    """For each column, a whole number to subtract so that float32 keeps the rows' differences; 0 where it does anyway.

    `if_constant` is for a part of a log, whose other rows may differ. Zeros are passed over, as they fill gaps.
    """
    rows = values.reshape(len(values), -1)
    offsets = np.zeros(rows.shape[1])
    if np.can_cast(rows.dtype, np.float32):
        return offsets
    with np.errstate(all="ignore"):  # values that are not finite are left to other checks
        for column in np.flatnonzero((rows.max(axis=0) >= LARGE) | (rows.min(axis=0) <= -LARGE)):
            given = rows[:, column][rows[:, column] != 0]
            level, spread = float(given[0]), float(np.ptp(given))
            is_narrow = spread < NARROW * abs(level) and (spread or if_constant)
            if is_narrow and (given.astype(np.float32).astype(given.dtype) != given).any():
                offsets[column] = round(level)
    return offsets


def shifted(values: Array, origin: np.ndarray) -> Array:
    """Less an origin of whole numbers. Integers are subtracted as such, since even float64 loses Unix nanoseconds."""
    place, dtype = place_of(values), "float64"
    if not (values.dtype.kind == "f" if library_of(values) is np else values.is_floating_point()):
        origin, dtype = np.where(origin < 2.0**63, origin, origin - 2.0**64), "int64"  # uint64 wraps around alike
    return to_place(values, place, dtype) - to_place(origin.astype(dtype), place, dtype)
