"""What a command is told about the saved runs that it opens: to trust them, and the credentials that they left out."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from lightning_rl.utils.config_files import parse_yaml, reading
from lightning_rl.utils.credentials import REFERENCE
from lightning_rl.utils.plain_values import left_out, plain, refilled

TRUST = "--trust"
TRUST_HELP = f"With {TRUST}, a run that was trained elsewhere may import the code that it names."

_is_trusting = ContextVar("is_trusting", default=False)
is_trusting = _is_trusting.get

_OPTION = re.compile(r"--model\.(?:init_args\.)?([\w.-]+)(?:=(.*))?", re.DOTALL)
_given = ContextVar[Sequence[tuple[str, str]]]("given_again", default=())


@contextmanager
def trusting(wanted: bool) -> Iterator[None]:
    token = _is_trusting.set(wanted or is_trusting())
    try:
        yield
    finally:
        _is_trusting.reset(token)


@contextmanager
def taking_credentials(arguments: list[str]) -> Iterator[list[str]]:
    """Gives the other arguments."""
    given, others = [], list(arguments)
    for place, word in reversed(list(enumerate(arguments))):
        if found := _OPTION.fullmatch(word):
            text = found[2] or "".join(arguments[place + 1 : place + 2])
            if left_out(plain(text, found[1])) or REFERENCE.search(text):
                given.append((found[1], text))
                del others[place : place + (1 if found[2] else 2)]
    token = _given.set(given[::-1])
    try:
        yield others
    finally:
        _given.reset(token)


def with_credentials(settings: dict[str, Any]) -> dict[str, Any]:
    for option, text in _given.get():
        name, *keys = option.split(".")
        if left_out(settings.get(name)):
            with reading(f"the value of --model.{option}"):
                value = parse_yaml(text)
            for key in reversed(keys):
                value = {key: value}
            settings = settings | {name: refilled(settings[name], value)}
    return settings
