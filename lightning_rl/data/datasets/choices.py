"""Actions that are one of a few choices, such as `low` and `high` or the gears 1, 2 and 5, rather than amounts."""

import math
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from lightning_rl.envs.spaces.actions import Choices
from lightning_rl.utils.errors import InputError

# A list of the choices; True for those that the log holds; False for amounts; None to go by whether they are text.
Declared = bool | Sequence[str | float] | None

TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}
FEW = 5  # so many labels are plausible even in the shortest log
# Unless they are declared, these are taken for a number that could not be read (12%, $5) or a missing value.
_NO_LABEL = re.compile(r"\W*\d.*|[-+]?(nan|inf|infinity)|n/?a|<na>|null|#.*[!?]|#n/a|[\"?]?", re.IGNORECASE | re.DOTALL)


def lists_text(declared: Declared) -> bool:
    return isinstance(declared, Sequence) and any(isinstance(choice, str) for choice in declared)


def is_label(value: Any) -> bool:
    return isinstance(value, str) and not _NO_LABEL.fullmatch(value.strip())


def are_labels(values: Iterable[Any]) -> bool:
    """Whether these cells are text throughout. Yes and no alone count as 1 and 0, as they do in any other column."""
    distinct = set(values)
    return all(map(is_label, distinct)) and any(value.strip().lower() not in TRUTH for value in distinct)


def require_one_column(name: str, width: int) -> None:
    if width != 1:
        raise InputError(
            f"Choices are read from one column, but {name} has {width}. "
            "Join them into one, with a label for each combination."
        )


def number_choices(
    values: Sequence[Any], declared: Declared, name: str, locate: Callable[[int], str]
) -> tuple[np.ndarray, Discrete]:
    """The action of each row as a member of a Discrete space, and that space."""
    as_text = lists_text(declared)
    cleaned = {value: _clean(value, as_text) for value in dict.fromkeys(values)}
    if isinstance(declared, Sequence):
        labels = [_clean(choice, as_text) for choice in declared]
        if not labels or len(set(labels)) < len(labels) or not all(as_text or _is_number(each) for each in labels):
            raise InputError(f"action_choices must list each choice once; got {list(declared)}.")
        expected = f"one of the action_choices {labels}"
    else:
        labels = _found_choices(list(cleaned.values()), len(values), name)
        expected = "a finite number" if labels and _is_number(labels[0]) else "a label, or one listed in action_choices"
    numbers = {label: number for number, label in enumerate(labels)}
    actions = np.array([numbers.get(cleaned.get(value), -1) for value in values], dtype=np.int64)
    if (actions < 0).any():
        row = int(actions.argmin())
        found = "an empty cell" if values[row] == "" else repr(values[row])
        raise InputError(f"{name}, {locate(row)}: expected {expected}, found {found}.")
    first = labels[0]
    if isinstance(first, int) and abs(first) < 2**31 and labels == list(range(first, first + len(labels))):
        return actions + first, Discrete(len(labels), start=first)  # which an env can have too
    return actions, Choices(labels)


def warn_of_whole_numbers(actions: np.ndarray) -> None:
    """For actions that nothing has declared to be amounts or choices."""
    columns = actions.reshape(len(actions), -1).T
    whole = [index for index, column in enumerate(columns) if np.ptp(column) and (column == column.round()).all()]
    if not whole:
        return
    subject = "The actions" if len(columns) == 1 else f"The actions in columns {whole} (counting from 0)"
    joined = "" if len(columns) == 1 else "join the action columns into one, "
    warnings.warn(
        f"{subject} are all whole numbers, but are fitted as continuous amounts, so the policy will return values in "
        f"between. If they are choices, {joined}set action_choices to true or to a list of them "
        "(--data.action_choices true), and train BC. If they are amounts, set it to false.",
        stacklevel=2,
    )


def _clean(value: Any, as_text: bool) -> Any:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if _is_number(value) and not (as_text and isinstance(value, bool)):
        value = int(value) if value == int(value) and abs(value) < 2**63 else float(value)
    return str(value).strip() if as_text or isinstance(value, str) else value


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _found_choices(values: list[Any], rows: int, name: str) -> list[Any]:
    labels = sorted({value for value in values if is_label(value)} or set(filter(_is_number, values)))
    if len(labels) > max(FEW, rows / 2):
        raise InputError(
            f"{name} must hold numbers to fit as amounts, or choices that repeat, but has {len(labels)} different "
            f"values in {rows} rows, such as {labels[0]!r}. If they are choices, list them in action_choices."
        )
    spellings: dict[str, Any] = {}
    for label in labels:
        plain = unicodedata.normalize("NFKC", str(label)).casefold().rstrip(".")
        if (other := spellings.setdefault(plain, label)) != label:
            warnings.warn(f"{name}: {other!a} and {label!a} count as two different choices.", stacklevel=2)
    return labels
