"""Actions that are one of a few choices, such as `low` and `high` or the gears 1, 2 and 5, rather than amounts."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from lightning_rl.data.datasets.blocks import blocks
from lightning_rl.data.datasets.labels import Vocabulary, are_too_many, clean, is_label, is_number, warn_of_spellings
from lightning_rl.data.datasets.unreadable import Unreadable
from lightning_rl.envs.spaces.actions import Choices
from lightning_rl.utils.errors import InputError

# A list of the choices; True for those that the log holds; False for amounts; None to go by whether they are text.
Declared = bool | Sequence[str | float] | None


def lists_text(declared: Declared) -> bool:
    return isinstance(declared, Sequence) and any(isinstance(choice, str) for choice in declared)


def require_one_column(name: str, width: int) -> None:
    if width != 1:
        raise InputError(
            f"Choices are read from one column, but {name} has {width}. "
            "Join them into one, with a label for each combination."
        )


def number_choices(
    values: Any, declared: Declared, name: str, locate: Callable[[int], str]
) -> tuple[np.ndarray, Discrete]:
    """The action of each row as a member of a Discrete space, and that space."""
    vocabulary = Vocabulary(name)
    return number_codes(vocabulary.encode(values), vocabulary, declared, Unreadable(len(values), locate))


def number_codes(
    codes: np.ndarray, vocabulary: Vocabulary, declared: Declared, unreadable: Unreadable
) -> tuple[np.ndarray, Discrete]:
    """The same, for a column that was read in parts."""
    as_text, actions = lists_text(declared), codes.reshape(-1).astype(np.int64)
    if isinstance(declared, Sequence):
        labels = [clean(choice, as_text=as_text) for choice in declared]
        if not labels or len(set(labels)) < len(labels) or not all(as_text or is_number(each) for each in labels):
            raise InputError(f"action_choices must list each choice once; got {list(declared)}.")
        expected = f"one of the action_choices {labels}"
    else:
        labels = _found_choices(list(map(clean, vocabulary.in_use([actions], unreadable))), len(codes), vocabulary.name)
        expected = "a finite number" if labels and is_number(labels[0]) else "a label, or one listed in action_choices"
    numbers = {label: number for number, label in enumerate(labels)}
    positions = [numbers.get(clean(cell, as_text=as_text), -1) for cell in vocabulary.cells]
    vocabulary.renumber(actions, positions, expected, unreadable)
    first = labels[0] if labels else None
    if isinstance(first, int) and abs(first) < 2**31 and labels == list(range(first, first + len(labels))):
        actions += first
        return actions, Discrete(len(labels), start=first)  # which an env can have too
    if not labels:
        unreadable.report()
    return actions, Choices(labels)


def warn_of_whole_numbers(actions: np.ndarray) -> None:
    """For actions that nothing has declared to be amounts or choices."""
    columns = actions.reshape(len(actions), -1).T
    whole = [
        index
        for index, column in enumerate(columns)
        if not any((column[block] % 1).any() for block in blocks(len(column))) and np.ptp(column)
    ]
    if not whole:
        return
    subject = "The actions" if len(columns) == 1 else f"The actions in columns {whole} (counting from 0)"
    joined = "" if len(columns) == 1 else "join the action columns into one, "
    warnings.warn(
        f"{subject} are all whole numbers, but are fitted as continuous amounts, so the policy will return values in "
        f"between. If they are choices, {joined}set action_choices to true or to a list of them "
        "(--data.action_choices true), and train CQL or BC. If they are amounts, set it to false.",
        stacklevel=2,
    )


def _found_choices(values: list[Any], rows: int, name: str) -> list[Any]:
    labels = sorted(set(filter(is_label, values)) or set(filter(is_number, values)))
    if are_too_many(labels, rows):
        raise InputError(
            f"{name} must hold numbers to fit as amounts, or choices that repeat, but has {len(labels)} different "
            f"values in {rows} rows, such as {labels[0]!r}. If they are choices, list them in action_choices."
        )
    warn_of_spellings(labels, name)
    return labels
