"""Actions that are one of a few choices, such as `low` and `high` or the gears 1, 2 and 5, rather than amounts."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from lightning_rl.data.datasets.blocks import blocks
from lightning_rl.data.datasets.labels import Vocabulary, are_too_many, clean, is_label, is_number, numbers_of
from lightning_rl.data.datasets.unreadable import Unreadable
from lightning_rl.spaces.kinds import Choices
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.messages import log

# A list of the choices; True for those that the log holds; False for amounts; None to go by whether they are text.
Declared = bool | Sequence[str | float] | None
MOST_GEARS = 20  # more different whole numbers than this are amounts


def lists_text(declared: Declared) -> bool:
    return isinstance(declared, Sequence) and any(isinstance(choice, str) for choice in declared)


def require_one_column(name: str, width: int) -> None:
    if width != 1:
        raise InputError(
            f"Choices are read from one column, but {name} has {width}. "
            "Join them into one, with a label for each combination."
        )


def number_choices(
    values: Any, declared: Declared, name: str, locate: Callable[[int], str], *, strict: bool = True
) -> tuple[np.ndarray, Discrete]:
    """The action of each row as a member of a Discrete space, and that space."""
    vocabulary = Vocabulary(name)
    return number_codes(vocabulary.encode(values), vocabulary, declared, Unreadable(len(values), locate, strict=strict))


def number_codes(
    codes: np.ndarray, vocabulary: Vocabulary, declared: Declared, unreadable: Unreadable
) -> tuple[np.ndarray, Discrete]:
    """The same, for a column that was read in parts."""
    as_text, actions = lists_text(declared), codes.reshape(-1).astype(np.int64)
    if isinstance(declared, Sequence):
        labels = [clean(choice, as_text=as_text) for choice in declared]
        if not labels or len(set(labels)) < len(labels) or not all(as_text or is_number(each) for each in labels):
            raise InputError(f"action_choices must list each choice once; got {list(declared)}.")
        numbers = {label: number for number, label in enumerate(labels)}
        expected = f"one of the action_choices {labels}"
    else:
        labels = _found_choices(list(map(clean, vocabulary.in_use([actions], unreadable))), len(codes), vocabulary.name)
        labels, numbers = numbers_of(labels, vocabulary.name, "list both in action_choices", strict=unreadable.strict)
        expected = "a finite number" if labels and is_number(labels[0]) else "a label, or one listed in action_choices"
    positions = [numbers.get(clean(cell, as_text=as_text), -1) for cell in vocabulary.cells]
    vocabulary.renumber(actions, positions, expected, unreadable)
    first = labels[0] if labels else None
    if isinstance(first, int) and abs(first) < 2**31 and labels == list(range(first, first + len(labels))):
        actions += first
        return actions, Discrete(len(labels), start=first)  # which an env can have too
    if not labels:
        unreadable.report()
    return actions, Choices(labels)


def refuse_whole_numbers(actions: np.ndarray) -> None:
    """For actions that nothing has declared to be amounts or choices. A few whole numbers could be either."""
    columns = actions.reshape(len(actions), -1).T
    for index, column in enumerate(columns):
        if any((column[block] % 1).any() for block in blocks(len(column))) or len(values := np.unique(column)) == 1:
            continue
        subject = "The actions" if len(columns) == 1 else f"The actions in column {index} (counting from 0)"
        if len(values) > MOST_GEARS or are_too_many(values.tolist(), len(column)):
            log.info(f"{subject} are {len(values):,} different whole numbers, and are read as amounts.")
            continue
        joined = "" if len(columns) == 1 else "join the action columns into one, "
        raise InputError(
            f"{subject} are the whole numbers {', '.join(f'{value:.0f}' for value in values)}, which could be choices "
            f"or amounts. If no value in between is allowed, {joined}set action_choices to true "
            "(--data.action_choices true), and train CQL or BC. If they are amounts, set action_choices to false, "
            "or give their action_range."
        )


def _found_choices(values: list[Any], rows: int, name: str) -> list[Any]:
    labels = sorted(set(filter(is_label, values)) or set(filter(is_number, values)))
    if are_too_many(labels, rows):
        raise InputError(
            f"{name} must hold numbers to fit as amounts, or choices that repeat, but has {len(labels)} different "
            f"values in {rows} rows, such as {labels[0]!r}. If they are choices, list them in action_choices."
        )
    return labels
