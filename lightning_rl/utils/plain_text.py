"""Keeping users' text from acting: as an escape in a terminal, or as a formula in a spreadsheet."""

import re

# Where semicolons separate, a spreadsheet starts a cell after each, even between the quotes of a comma-separated file.
_FORMULA = re.compile(r'(^|;)(?=[\s"]*[=+\-@])')


def printable(text: str) -> str:
    """Spell out line breaks, tabs, terminal escapes and undecodable bytes in a name."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def spreadsheet_text(text: str) -> str:
    return _FORMULA.sub(r"\1'", printable(text))
