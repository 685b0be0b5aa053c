"""Whole-table work goes block by block, so that its temporaries stay small."""

from collections.abc import Iterator

import numpy as np

BLOCK_ROWS = 16_384


def blocks(rows: int, size: int = BLOCK_ROWS) -> Iterator[slice]:
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))


def index_type(rows: int) -> type[np.signedinteger]:
    return np.int32 if rows < 2**31 else np.int64


def true_rows(mask: np.ndarray) -> np.ndarray:
    """As `np.flatnonzero`, in half the memory."""
    rows, count = np.empty(np.count_nonzero(mask), index_type(len(mask))), 0
    for block in blocks(len(mask)):
        found = np.flatnonzero(mask[block]) + block.start
        rows[count : count + len(found)] = found
        count += len(found)
    return rows


def select(values: np.ndarray, rows: np.ndarray, *, in_place: bool) -> np.ndarray:
    """`values[rows]` for rising rows. With `in_place`, the result takes the memory of `values`."""
    if rows[-1] == len(rows) - 1:
        return values[: len(rows)]
    selected = values[: len(rows)] if in_place else np.empty((len(rows), *values.shape[1:]), values.dtype)
    for block in blocks(len(rows)):
        selected[block] = values[rows[block]]
    return selected
