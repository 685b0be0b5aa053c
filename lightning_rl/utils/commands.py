"""Commands that are printed for the user to paste into a shell."""

import re
import shlex
import sys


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
