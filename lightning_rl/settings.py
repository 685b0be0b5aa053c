"""Annotations for the settings of your own algorithm. Each one checks the value that it is given.

`Count`, `CountOrZero` and `Width` are whole numbers, and `Widths` is a list of them. `Real`, `NonNegative` and
`Positive` are finite. A `Share` lies in [0, 1], and a `Rate` in (0, 1]. `Schedule` and `ShareSchedule` also take
a `Linear`.
"""

from lightning_rl.utils.settings import (
    Count,
    CountOrZero,
    Linear,
    NonNegative,
    Positive,
    Rate,
    Real,
    Schedule,
    Share,
    ShareSchedule,
    Width,
    Widths,
    auto,
)

__all__ = [
    "Count",
    "CountOrZero",
    "Linear",
    "NonNegative",
    "Positive",
    "Rate",
    "Real",
    "Schedule",
    "Share",
    "ShareSchedule",
    "Width",
    "Widths",
    "auto",
]
