"""Text for the person who is watching: log lines, commands to paste, and their own text made harmless.

`logging.getLogger("lightning_rl").setLevel("WARNING")` silences the log.
"""

import logging
import os
import re
import shlex
import sys
from typing import TextIO

from tqdm import tqdm

from lightning_rl.utils.credentials import scrubbed

# Where semicolons separate, a spreadsheet starts a cell after each, even between the quotes of a comma-separated file.
_FORMULA = re.compile(r'(^|;)(?=[\s"]*[=+\-@])')


class _AboveProgressBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), file=sys.stderr)


def _scrub(record: logging.LogRecord) -> bool:
    record.msg, record.args = scrubbed(record.getMessage()), ()
    return True


log = logging.getLogger("lightning_rl")
log.addHandler(_AboveProgressBar())
log.addFilter(_scrub)
log.setLevel(logging.INFO)
log.propagate = False


def write_to(file: TextIO) -> None:
    """Send all of the process's output there. New streams too, as those of a Windows console cannot write to a file."""
    sys.stdout = sys.stderr = file
    for descriptor in (1, 2):
        os.dup2(file.fileno(), descriptor)


def quoted_path(path: object) -> str:
    """A relative path that could be read as an option, a home folder or a value such as null starts with ./"""
    text = str(path)
    return quoted(f"./{text}" if re.match(r"[-~#\[{]|(null|Null|NULL)$", text) else text)


def quoted(word: object) -> str:
    """One word of a command: for cmd on Windows, and for a POSIX shell elsewhere."""
    text = str(word)
    if sys.platform != "win32":
        return shlex.quote(text)
    if re.fullmatch(r"[\w:./\\-]+", text):
        return text
    # Backslashes count double before a quote, and cmd expands %NAME% even between quotes.
    escapes = {'"': '""', "%": '"^%"', "": ""}
    return '"' + re.sub(r'(\\*)("|%|\Z)', lambda found: 2 * found[1] + escapes[found[2]], text) + '"'


def printable(text: str) -> str:
    """Spell out line breaks, tabs, terminal escapes and undecodable bytes in a name."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def spreadsheet_text(text: str) -> str:
    return _FORMULA.sub(r"\1'", printable(text))
