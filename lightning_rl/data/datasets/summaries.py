"""Rows that sum up a table, such as a spreadsheet's `Total`, and so are no steps."""

from collections.abc import Collection
from typing import Any

import numpy as np

from lightning_rl.utils.messages import log

_TOTAL = r"\b(?:(?:sub)?totals?|totaal|totale|summe|gesamt\w*)\b"
_SUMMARY = rf"{_TOTAL}|^(?:sums?|average|avg|mean|median|min|max|count)\W*$"


def without_summaries(block: Any, used: Collection[int]) -> Any:
    """A summary's first filled cell says what it is. A label such as `average` does not make one.

    Any word will do below a column of ids or times, but not in one that is `used`, where it may be a failed reading.
    """
    is_summary, is_first = np.zeros(len(block), dtype=bool), np.ones(len(block), dtype=bool)
    for column, cells in block.items():
        if cells.dtype.kind == "O" and is_first.any():
            text = cells.fillna("").astype(str)
            named = is_first & text.str.contains(_SUMMARY, case=False).to_numpy(bool)
            is_id = text.str.contains(r"\d").to_numpy(bool) & ~named
            is_single = ~text.duplicated(keep=False).to_numpy()
            is_summary |= _at_end(named & is_single)
            footer = _at_end(is_first & is_single & ~is_id & cells.notna().to_numpy())
            if column not in used and is_id.sum() > footer.sum() and (is_id | named | footer).all():
                is_summary |= footer
            if (is_id | named | is_summary).all():  # among ids or times, a total may also stand further up
                stands_alone = (text != text.shift()) & (text != text.shift(-1))
                is_summary |= named & (stands_alone & text.str.contains(_TOTAL, case=False)).to_numpy(dtype=bool)
        is_first &= cells.isna().to_numpy()
    if is_summary.any():
        log.info(f"Left out {is_summary.sum():,} rows that sum up others, such as row {block.index[is_summary][0]}.")
    return block[~is_summary]


def _at_end(marks: np.ndarray) -> np.ndarray:
    return np.logical_and.accumulate(marks[::-1])[::-1]


def ends_in_sums(arrays: list[np.ndarray]) -> bool:
    """Whether the last row holds the sum of each of these columns, in whatever language it says so."""
    are_sums = (np.allclose(values[:-1].sum(axis=0, dtype=float), values[-1], rtol=1e-3) for values in arrays)
    terms = (np.count_nonzero(values[:-1], axis=0).max(initial=0) for values in arrays)
    return all(are_sums) and max(terms) > 2  # fewer may add up by chance
