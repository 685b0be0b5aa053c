"""Columns whose cells are one of a few labels, such as `low` and `high` or the gears 1, 2 and 5."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict

from lightning_rl.data.datasets.blocks import blocks
from lightning_rl.data.datasets.unreadable import Unreadable, shown
from lightning_rl.spaces.kinds import Choices
from lightning_rl.spaces.labelled import TRUTH, as_number
from lightning_rl.utils.errors import InputError

FEW = 5  # so many labels are plausible even in the shortest log
_MISSING = re.compile(r"[-+]?(nan|inf|infinity)|n/?a|<na>|null|#.*[!?]|#n/a|[\"?]?", re.IGNORECASE | re.DOTALL)
_NUMBER_LIKE = re.compile(r"\W*\d")  # such as 12% or $5

OBSERVED = ("observations", "next_observations")


def is_missing(value: Any) -> bool:
    return bool(_MISSING.fullmatch(value.strip())) if isinstance(value, str) else not is_number(value)


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def is_label(value: Any) -> bool:
    """Whether this is text that counts as a label without being declared one."""
    return isinstance(value, str) and not is_missing(value) and not _NUMBER_LIKE.match(value.strip())


def are_labels(values: Iterable[Any]) -> bool:
    """Whether these cells are text, but for missing ones. Yes and no alone count as 1 and 0, as in any other column."""
    distinct = [value for value in set(values) if not is_missing(value)]
    return all(map(is_label, distinct)) and any(value.strip().lower() not in TRUTH for value in distinct)


def clean(value: Any, *, as_text: bool = False) -> Any:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if is_number(value) and not (as_text and isinstance(value, bool)):
        value = int(value) if value == int(value) and abs(value) < 2**63 else float(value)
    return str(value).strip() if as_text or isinstance(value, str) else value


def are_too_many(labels: Sequence[Any], rows: int) -> bool:
    return len(labels) > max(FEW, rows / 2)


def numbers_of(labels: list[Any], name: str, advice: str, *, strict: bool) -> tuple[list[Any], dict[Any, int]]:
    """The different labels, and the number of each spelling. Unicode has two ways to write one accent."""
    kept: dict[str, Any] = {}
    same = {}
    for label in reversed(labels):  # so that the composed form is kept
        plain = unicodedata.normalize("NFKC", str(label)).casefold().rstrip(".\0") if strict else str(label)
        same[label] = other = kept.setdefault(plain, label)
        if unicodedata.normalize("NFC", str(other)) != unicodedata.normalize("NFC", str(label)):
            raise InputError(
                f"{name} has both {label!a} and {other!a}. If they mean the same, spell them alike. If not, {advice}."
            )
    numbers = {label: number for number, label in enumerate(sorted(kept.values()))}
    return list(numbers), {label: numbers[other] for label, other in same.items()}


class Vocabulary:
    """The different cells of a column. Until all are known, a cell is held as a code: its place among them."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._codes: dict[Any, int] = {}

    @property
    def cells(self) -> list[Any]:
        return list(self._codes)

    def encode(self, cells: Any) -> np.ndarray:
        codes = np.empty(len(cells), dtype=np.int32)
        for block in blocks(len(cells)):
            values, places = np.ravel(cells[block]), np.arange(block.stop - block.start)
            if values.dtype.kind in "biuf":
                values, places = np.unique(values, return_inverse=True)
            if values.dtype.kind == "f":  # by way of text, or the float32 for 0.1 would become 0.10000000149
                values = values.astype(str).astype(np.float64)
            try:
                found = [self._codes.setdefault(value, len(self._codes)) for value in values.tolist()]
            except TypeError as error:
                raise InputError(f"{self.name} must hold one number or label a row.") from error
            codes[block] = np.take(found, places)
        return codes

    def in_use(self, columns: Iterable[np.ndarray], unreadable: Unreadable) -> list[Any]:
        """The cells of the rows that are kept."""
        used = np.zeros(len(self._codes), dtype=bool)
        for codes in columns:
            for block in blocks(len(codes)):
                used[codes[block][~unreadable.mask[block]].astype(np.intp)] = True
        return [cell for cell, is_used in zip(self._codes, used, strict=True) if is_used]

    def renumber(
        self, codes: np.ndarray, positions: Sequence[int], expected: str, unreadable: Unreadable, name: str = ""
    ) -> None:
        """Replace each code by its cell's position among the labels. A cell that has none, -1, is unreadable."""
        table, cells = np.array(positions), self.cells
        for block in blocks(len(codes)):
            own = codes[block].astype(np.intp)

            def problem(row: int, own: np.ndarray = own) -> str:
                return f"expected {expected}, found {shown(cells[own[row]])}."

            bad = (table[own] < 0) & ~unreadable.mask[block]
            unreadable.note(name or self.name, bad, problem, block.start)
            codes[block] = table[own].clip(min=0)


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

    def number_labels(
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
