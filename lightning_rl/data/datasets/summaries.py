"""Rows that sum up a table, such as a spreadsheet's `Total`, and so are no steps."""

import re
from typing import Any

import numpy as np

from lightning_rl.utils.messages import log

_TOTAL = r"(.*\b)?((sub)?totals?|totaal|totale|summe|gesamt\w*)(\b.*)?"
_SUMMARY = re.compile(rf"{_TOTAL}|(sums?|average|avg|mean|median|min|max|count)\W*", re.IGNORECASE)


def without_summaries(block: Any) -> Any:
    """A summary's first filled cell says what it is. A label such as `average` does not make one."""
    is_summary, is_first = np.zeros(len(block), dtype=bool), np.ones(len(block), dtype=bool)
    for _, cells in block.items():
        distinct = cells[is_first].dropna().unique() if cells.dtype.kind == "O" else ()
        if words := [cell for cell in distinct if _SUMMARY.fullmatch(str(cell).strip())]:
            named, text = is_first & cells.isin(words).to_numpy(), cells.fillna("").astype(str)
            is_summary |= np.logical_and.accumulate((named & ~text.duplicated(keep=False).to_numpy())[::-1])[::-1]
            if text[~named].str.contains(r"\d").all():  # among ids or times, a total may also stand further up
                stands_alone = (text != text.shift()) & (text != text.shift(-1))
                is_summary |= named & (stands_alone & text.str.fullmatch(_TOTAL, case=False)).to_numpy(dtype=bool)
        is_first &= cells.isna().to_numpy()
    if is_summary.any():
        log.info(f"Left out {is_summary.sum():,} rows that sum up others, such as row {block.index[is_summary][0]}.")
    return block[~is_summary]


def ends_in_sums(arrays: list[np.ndarray]) -> bool:
    """Whether the last row holds the sum of each of these columns, in whatever language it says so."""
    return all(np.allclose(values[:-1].sum(axis=0, dtype=float), values[-1], rtol=1e-3) for values in arrays) and any(
        np.count_nonzero(values[:-1], axis=0).max(initial=0) > 2 for values in arrays
    )
