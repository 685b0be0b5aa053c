"""Annotations for the settings of your own algorithm. Each one checks the value that it is given."""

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
