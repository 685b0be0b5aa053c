"""Warning of a log's columns whose differences are lost when they are read as float32."""

import math
import warnings
from collections import defaultdict
from typing import Any

import numpy as np

from lightning_rl.envs.spaces.precision import collapsed_columns

STRETCHES = 16
STRETCH_ROWS = 256
MOST_VALUES = 2**20  # of one array's sample, since a row may be a whole image


class RoundingCheck:
    """Judges stretches of rows from all over a log, so that the log is never in memory as float64."""

    def __init__(self, rows: int) -> None:
        self.rows = rows
        self._samples: dict[str, list[np.ndarray]] = defaultdict(list)

    def see(self, name: str, role: str, values: Any, first_row: int = 0) -> None:
        """Take note of an array, or of the part of it that begins at `first_row`."""
        if role not in ("observations", "actions", "rewards", "costs") or np.can_cast(values.dtype, np.float32):
            return
        width = math.prod(values.shape[1:])
        length = min(STRETCH_ROWS, max(2, MOST_VALUES // (STRETCHES * width)))
        for start in range(0, self.rows, max(length, math.ceil(self.rows / STRETCHES))):
            low, high = max(start - first_row, 0), min(start + length - first_row, len(values))
            if low < high:
                self._samples[name].append(np.array(values[low:high]).reshape(-1, width))

    def warn(self) -> None:
        found = []
        for name, parts in self._samples.items():
            sample = np.concatenate(parts)
            for index in collapsed_columns(sample):
                place = name if sample.shape[1] == 1 else f"column {index} (counting from 0) of {name}"
                found.append(f"{place}, near {sample[0, index]:.3g}")
        if found:
            listed = "; ".join(found[:10]) + (f"; and {len(found) - 10} more" if len(found) > 10 else "")
            warnings.warn(
                f"Learning uses float32, which keeps about 7 digits and so loses the differences between rows in "
                f"{listed}. Subtract an offset, such as the first value, or leave the column out.",
                stacklevel=2,
            )
