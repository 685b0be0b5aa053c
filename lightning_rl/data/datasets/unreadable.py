"""Cells that cannot be read: an error at the first, or a count of the rows that they cost."""

import warnings
from collections import Counter
from collections.abc import Callable

import numpy as np

from lightning_rl.utils.errors import InputError


def counted_from_zero(row: int) -> str:
    return f"row {row} (counting from 0)"


def shown(value: object) -> str:
    return "an empty cell" if isinstance(value, str) and not value.strip() else repr(value)


class Unreadable:
    """`drop` is None for a source that has no such option. `locate` names a row as the user would find it.

    If `strict`, a cell that could mean two things cannot be read either.
    """

    def __init__(
        self,
        rows: int,
        locate: Callable[[int], str] = counted_from_zero,
        drop: bool | None = None,
        *,
        strict: bool = True,
    ) -> None:
        self.mask, self.locate, self.drop, self.strict = np.zeros(rows, dtype=bool), locate, drop, strict
        self._cells: Counter[str] = Counter()
        self._first = ""

    def note(self, name: str, bad: np.ndarray, problem: Callable[[int], str], first_row: int = 0) -> None:
        """`bad` marks the cells of a column from `first_row` on, and `problem` explains one of them."""
        if not bad.any():
            return
        place = int(bad.argmax())
        self._first = self._first or f"{name}, {self.locate(first_row + place)}: {problem(place)}"
        if not self.drop:
            advice = "" if self.drop is None else " To leave such rows out, set the csv option drop_unreadable to true."
            raise InputError(self._first + advice)
        self.mask[first_row : first_row + len(bad)] |= bad
        self._cells[name] += int(np.count_nonzero(bad))

    def report(self) -> None:
        dropped, rows = np.count_nonzero(self.mask), len(self.mask)
        if dropped > rows / 2:  # more likely a wrong option than a bad log
            raise InputError(f"{dropped:,} of {rows:,} rows are unreadable, which is too many to drop. {self._first}")
        if dropped:
            counts = "; ".join(f"{name}: {count:,}" for name, count in self._cells.most_common(10))
            warnings.warn(
                f"Dropped {dropped:,} of {rows:,} rows for unreadable cells ({counts}). No transition leads over a "
                f"dropped row. For example: {self._first}",
                stacklevel=2,
            )
