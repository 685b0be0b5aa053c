"""Settings as the plain values that a config or a checkpoint holds, and back again."""

import datetime
import os
import re
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any

from lightning_rl.utils.credentials import REFERENCE, SECRET, hidden, is_credential, remember
from lightning_rl.utils.errors import InputError

OBJECT = re.compile(r"<object (.+)>")
DATE = re.compile(r"<date (\d{4}-[-\d:.T+]+)>")
SHORTEST_VARIABLE = 8  # a shorter value of an environment variable, such as `test`, is not kept out of messages


def plain(value: Any, name: str = "", *, arrays: bool = True) -> Any:
    """What may be written of the setting or argument `name`. A credential or a Python object leaves only a mark."""
    if isinstance(value, Mapping):
        is_secret = is_credential(name, "text")  # as is all that stands under `credentials`
        return {
            str(key) if isinstance(key, tuple) else plain(key): plain(
                item, name if is_secret else str(key), arrays=arrays
            )
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [plain(item, name, arrays=arrays) for item in value]
    if isinstance(value, PurePath):
        value = str(value)
    if value is None or type(value) in (bool, int, float, str):
        if name and is_credential(name, value):
            return remember(value)
        return hidden(value) if isinstance(value, str) else value
    if type(value) in (datetime.date, datetime.datetime):
        return f"<date {value.isoformat()}>"
    if callable(getattr(type(value), "tolist", None)) and (arrays or not getattr(value, "ndim", 1)):
        return plain(value.tolist(), name)
    return f"<object {getattr(value, '__name__', type(value).__name__)}>"


def left_out(value: Any) -> list[str]:
    """The marks that `plain` put in the place of credentials and Python objects."""
    if isinstance(value, list | dict):
        return [mark for item in (value.values() if isinstance(value, dict) else value) for mark in left_out(item)]
    return [value] if isinstance(value, str) and (SECRET in value or OBJECT.fullmatch(value)) else []


def holds_object(value: Any) -> bool:
    return any(map(OBJECT.fullmatch, left_out(value)))


def refilled(saved: Any, given: Any) -> Any:
    """Of a dict, it is enough to give the keys that were left out."""
    if not (given and isinstance(saved, dict) and isinstance(given, dict) and left_out(saved)):
        return given
    return saved | {key: refilled(saved.get(key), value) for key, value in given.items()}


def with_text_changed(value: Any, change: Callable[[str], Any]) -> Any:
    """A container in which nothing changes stays the same object, which an env may share with its caller."""
    if isinstance(value, str):
        return value if (changed := change(value)) == value else changed
    if type(value) not in (dict, list, tuple):
        return value
    items = [*value, *value.values()] if isinstance(value, dict) else value
    new = [with_text_changed(item, change) for item in items]
    if all(after is before for after, before in zip(new, items, strict=True)):
        return value
    return dict(zip(new, new[len(value) :], strict=False)) if isinstance(value, dict) else type(value)(new)


def as_date(text: str) -> Any:
    """The date that `plain` wrote as this text, or else the text."""
    if (found := DATE.fullmatch(text)) is None:
        return text
    return (datetime.datetime if "T" in found[1] else datetime.date).fromisoformat(found[1])


def expanded(value: Any, name: str) -> Any:
    """With dates in the place of their marks, and each `${NAME}` replaced by that environment variable."""

    def read(reference: re.Match[str]) -> str:
        if (text := os.environ.get(reference[1])) is None:
            raise InputError(
                f"{name} refers to the environment variable {reference[1]}, which is not set. "
                f"Set it, or write ${reference[0]} if you mean the text."
            )
        if len(text) >= SHORTEST_VARIABLE and not os.path.exists(text):  # noqa: PTH110 - Path's fails on long text
            remember(text, reference[0])
        return text

    def expand(text: str) -> Any:
        return as_date(re.sub(r"\$(\$\{[A-Z_][A-Z0-9_]*\})", r"\1", REFERENCE.sub(read, text)))

    return with_text_changed(value, expand)
