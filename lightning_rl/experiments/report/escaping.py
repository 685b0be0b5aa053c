"""Keeping users' names as plain text, in a terminal, a figure or a spreadsheet."""

import math
from typing import Any


def printable(text: str) -> str:
    """Spell out line breaks, terminal escapes and undecodable bytes in a name."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def spreadsheet_cell(value: Any) -> Any:
    if isinstance(value, str):
        text = printable(value)
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text  # or it would run as a formula
    if isinstance(value, float):
        return None if math.isnan(value) else float(f"{value:.10g}")
    return value
