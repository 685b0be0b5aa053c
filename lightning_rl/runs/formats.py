"""The format of what a run stores, and how the settings of earlier formats are spelled in it."""

import re
from typing import Any

from lightning_rl.utils.plain_values import with_text_changed

FORMAT_VERSION = 3
HOLD_ONLY_TEXT = ("action_choices", "columns", "csv", "log_info")


def respell(settings: dict[str, Any]) -> None:
    """Up to format 2 a Python object left `<name>`, just like text such as `<pad>`, and `${NAME}` was only text."""
    settings |= with_text_changed(settings, lambda text: re.sub(r"\$\{[A-Z_][A-Z0-9_]*\}", r"$\g<0>", text))
    for name in settings.keys() - HOLD_ONLY_TEXT:
        settings[name] = with_text_changed(
            settings[name], lambda text: re.sub("^<(?!object )(.+)>$", r"<object \1>", text)
        )
