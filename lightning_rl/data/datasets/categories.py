"""Observation columns that hold labels: text, and numeric codes that the user names as categories."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict

from lightning_rl.data.datasets.labels import (
    Vocabulary,
    are_too_many,
    clean,
    is_label,
    is_missing,
    is_number,
    numbers_of,
)
from lightning_rl.data.datasets.unreadable import Unreadable
from lightning_rl.spaces.kinds import Choices
from lightning_rl.spaces.labelled import as_number
from lightning_rl.utils.errors import InputError

OBSERVED = ("observations", "next_observations")


class Categories:
    """A column is known by its place among the observations; the next observations have the same places.

    `title` names a column in messages.
    """

    def __init__(self, roles: Mapping[str, list[str]], title: Callable[[str], str] = str) -> None:
        self.roles, self.title = roles, title
        self.names = roles["observations"]
        self.declared = [place for place, name in enumerate(self.names) if name in roles.get("categories", ())]
        self.vocabularies: dict[int, Vocabulary] = {}
        for place in self.declared:
            self.add(place)

    def add(self, place: int) -> None:
        if len(set(self.names)) < len(self.names):
            raise InputError(f"With categories, each observation column is named once; got {self.names}.")
        if len(self.roles.get("next_observations") or self.names) != len(self.names):
            raise InputError(f"next_observations needs a column for each of {self.names}, in that order.")
        self.vocabularies.setdefault(place, Vocabulary(self.title(self.names[place])))

    def order(self, count: int) -> list[int]:
        """The places as they are stored, which is as an agent packs them: numbers first."""
        return sorted(range(count), key=lambda place: place in self.vocabularies)

    def finish_cycle(
        self, arrays: Mapping[str, np.ndarray], widths: Sequence[int], unreadable: Unreadable
    ) -> Dict | None:
        """Turn codes into positions among each column's labels. Returns a space with a part for each column."""
        if not self.vocabularies:
            return None
        parts: list[Any] = [Box(-np.inf, np.inf, (width,) if width > 1 else ()) for width in widths]
        for column, place in enumerate(sorted(self.vocabularies), -len(self.vocabularies)):
            vocabulary = self.vocabularies[place]
            codes = {role: arrays[role][:, column] for role in OBSERVED if role in arrays}
            cells = vocabulary.in_use(codes.values(), unreadable)
            read: Callable[[Any], Any] = _reader(cells) if place in self.declared else _found_label
            labels = sorted({read(cell) for cell in cells} - {None})
            if place not in self.declared and are_too_many(labels, len(unreadable.mask)):
                raise InputError(
                    f"{vocabulary.name} must hold numbers, or labels that repeat, but has {len(labels)} different "
                    f"texts in {len(unreadable.mask)} rows, such as {labels[0]!r}. Leave it out of the observations, "
                    "or name it under categories in the columns option."
                )
            advice = "set strict_reading to false"
            labels, numbers = numbers_of(labels, vocabulary.name, advice, strict=unreadable.strict)
            positions = [numbers.get(read(cell), -1) for cell in vocabulary.cells]
            expected = "a label" + ("" if place in self.declared else " (any text is one in a column under categories)")
            for role, values in codes.items():
                vocabulary.renumber(values, positions, expected, unreadable, self.title(self.roles[role][place]))
            if not labels:
                unreadable.report()
            parts[place] = Choices(labels)
        return Dict(list(zip(self.names, parts, strict=True)))


def _reader(cells: list[Any]) -> Callable[[Any], Any]:
    """Codes that are all numbers are read as numbers, so that 1 and 1.0 are the same."""
    return _code if all(is_missing(clean(cell)) or _code(cell) is not None for cell in cells) else _text


def _code(cell: Any) -> Any:
    number = as_number(clean(cell))
    return clean(number) if is_number(number) else None


def _text(cell: Any) -> str | None:
    return (clean(cell, as_text=True) or None) if isinstance(cell, str | bytes) or is_number(cell) else None


def _found_label(cell: Any) -> str | None:
    return clean(cell) if is_label(clean(cell)) else None
