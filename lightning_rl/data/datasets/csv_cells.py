"""From the cells of a table to one array for each role, without rows that only sum up others."""

from bisect import bisect_right
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lightning_rl.data.datasets.arrays import Table, able_to_hold, expectation, invalid_values, number_type
from lightning_rl.data.datasets.choices import Declared, lists_text, number_codes, require_one_column
from lightning_rl.data.datasets.columns import TRUTHS
from lightning_rl.data.datasets.csv_layout import Format
from lightning_rl.data.datasets.labels import OBSERVED, Categories, Vocabulary, are_labels, is_label, is_missing
from lightning_rl.data.datasets.markers import marker_names, marker_values
from lightning_rl.data.datasets.timestamps import Clock, import_pandas
from lightning_rl.data.datasets.unreadable import Unreadable, counted_from_zero, shown
from lightning_rl.spaces.labelled import TRUTH
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.messages import log

_TYPES = {"episode": np.int32, **dict.fromkeys(TRUTHS, bool)}
_LABEL_ADVICE = {
    "actions": " If the actions are choices, and some look like numbers, list them all in action_choices.",
    "observations": " If the column holds labels, name it under categories in the columns option.",
}

_TOTAL = r"\b(?:(?:sub)?totals?|totaal|totale|summe|gesamt\w*)\b"
_SUMMARY = rf"{_TOTAL}|^(?:sums?|average|avg|mean|median|min|max|count)\W*$"


class Cells:
    """Takes the table in blocks. Arrays of the right size from the start, `capacity`, halve the peak memory."""

    def __init__(
        self,
        names: list[str],
        roles: dict[str, list[str]],
        capacity: int,
        form: Format,
        choices: Declared,
        *,
        in_file: bool = True,
    ) -> None:
        self.names, self.roles, self.form, self.choices, self.in_file = names, roles, form, choices, in_file
        self.columns = {role: list(map(names.index, listed)) for role, listed in roles.items() if listed}
        self.markers = {name: np.empty(capacity) for name in marker_names(roles, names)}
        self.arrays = {
            role: np.empty((capacity, len(indexes)), dtype=_TYPES.get(role, np.float32))
            for role, indexes in self.columns.items()
            if role not in ("time", "categories")
        }
        self.length = 0
        self.categories = Categories(roles, self._title)
        self.unreadable = Unreadable(capacity, self._locate, form.drop_unreadable, strict=form.strict)
        self.actions, self.actions_are_text = Vocabulary(self._title(roles["actions"][0])), lists_text(choices)
        self.clock = None
        if "time" in self.columns:
            name = " and ".join(map(self._title, roles["time"]))
            self.clock = Clock(name, capacity, form, self.unreadable, form.decimal)
        self._episodes: dict[str, int] = {}
        self._starts: list[int] = []  # of each block, and the rows that a spreadsheet would show for it
        self._row_numbers: list[Any] = []

    @property
    def text_columns(self) -> list[int]:
        """Those that must not be taken for numbers."""
        roles = ("episode", "time", "actions") if self.actions_are_text else ("episode", "time")
        declared = [
            self.columns[role][at] for role in OBSERVED if role in self.columns for at in self.categories.declared
        ]
        return [index for role in roles for index in self.columns.get(role, ())] + declared

    def read(self, block: Any, uneven: ArrayLike = (), problem: Callable[[int], str] = str) -> None:
        """The block's index numbers its rows. `uneven` lists those that are unreadable, as `problem` explains."""
        if self.form.strict:
            block = without_summaries(block, {index for indexes in self.columns.values() for index in indexes})
        if not len(block):
            return
        if not self.length:
            self._find_text(block)
        self._starts.append(self.length)
        self._row_numbers.append(block.index)
        rows = slice(self.length, self.length + len(block))
        self.unreadable.note("The table", block.index.isin(uneven), lambda at: problem(block.index[at]), self.length)
        for name, values in self.markers.items():
            values[rows] = marker_values(block[self.names.index(name)])
        for role, array in self.arrays.items():
            order = self.categories.order(array.shape[1]) if role in OBSERVED else range(array.shape[1])
            for column, place in enumerate(order):
                index = self.columns[role][place]
                values = self._values(block[index].rename(self.names[index]), role, place)  # it may widen the array
                self.arrays[role][rows, column] = values
        if self.clock:
            self.clock.read(list(map(" ".join, zip(*(_text(block[at]) for at in self.columns["time"]), strict=True))))
        self.length = rows.stop

    def table(self) -> Table:
        if not self.length:
            raise InputError("There are no rows below the header.")
        arrays, unreadable = {role: array[: self.length] for role, array in self.arrays.items()}, self.unreadable
        unreadable.mask = unreadable.mask[: self.length]
        self.arrays.clear()
        if self.form.strict and ends_in_sums(self._amounts(arrays)):
            problem = "it holds the sums of the rows above, and so is no step. Remove it."
            unreadable.note("The table", np.ones(1, dtype=bool), lambda _: problem, self.length - 1)
        action_space = None
        if self.actions.cells:
            arrays["actions"], action_space = number_codes(arrays["actions"], self.actions, self.choices, unreadable)
        observation_space = self.categories.number_labels(arrays, [1] * len(self.columns["observations"]), unreadable)
        markers = {name: values[: self.length] for name, values in self.markers.items()}
        return Table(self.roles, arrays, observation_space, action_space, self.clock, unreadable, markers)

    def _amounts(self, arrays: dict[str, np.ndarray]) -> list[np.ndarray]:
        numbers = len(self.columns["observations"]) - len(self.categories.vocabularies)
        roles = ["rewards" if "rewards" in arrays else "costs"] + ([] if self.actions.cells else ["actions"])
        return [*(arrays[role] for role in roles), arrays["observations"][:, :numbers]]

    def _find_text(self, block: Any) -> None:
        def is_text(index: int) -> bool:
            return block[index].dtype.kind not in "biuf" and are_labels(block[index].dropna())

        if self.choices is not False:
            self.actions_are_text |= any(map(is_text, self.columns["actions"]))
        if self.form.infer_choices and self.choices in (None, True) and len(self.columns["actions"]) == 1:
            cells = block[self.columns["actions"][0]].dropna()
            words = {str(cell).strip().lower() for cell in cells.unique() if not is_missing(str(cell))}
            self.actions_are_text |= bool(words) and words <= {"yes", "no"}
            self.choices = True if words and words <= {"true", "false"} else self.choices
        for place, index in enumerate(self.columns["observations"]):
            if is_text(index):
                self.categories.add(place)

    def _values(self, cells: Any, role: str, place: int) -> np.ndarray:
        if role == "episode":
            return self._episode_numbers(cells)
        if role in OBSERVED and place in self.categories.vocabularies:
            return self.categories.vocabularies[place].encode(_text(cells))
        if role == "actions" and (self.actions_are_text or self.choices):
            require_one_column("actions", len(self.columns[role]))
            return self.actions.encode(_text(cells) if self.actions_are_text else self._numbers(cells, role))
        numbers = self._numbers(cells, role)
        if role not in TRUTHS:
            self.arrays[role] = able_to_hold(self.arrays[role], number_type(numbers))
        return numbers

    def _numbers(self, cells: Any, role: str) -> np.ndarray:
        """The column as numbers that are fit for its role, and not yet rounded to float32. Unreadable ones are 0."""
        numbers, decimal = cells, self.form.decimal
        if cells.dtype.kind not in "biuf":  # one cell that is no number leaves its whole block as text
            text = cells.astype(str).str.strip().str.lower().str.replace("−", "-").replace(TRUTH)
            if decimal == ",":
                text = text.mask(text.str.contains(".", regex=False, na=False)).str.replace(",", ".")
            numbers = import_pandas().to_numeric(text, errors="coerce")
        with np.errstate(over="ignore"):
            invalid = invalid_values(numbers.to_numpy(dtype=np.float32), role)

        def problem(row: int) -> str:
            found, mark = shown(_text(cells)[row]), "," if decimal == "." else "."
            hint = f" If {mark!r} is the decimal mark, set the csv option decimal; if it marks thousands, remove it."
            if role in TRUTHS or mark not in found:
                hint = ""
            if (not hint or is_label(_text(cells)[row])) and any(map(is_label, cells)):
                hint = _LABEL_ADVICE.get(role, hint)
            return f"expected {expectation(role)}, found {found}.{hint}"

        self.unreadable.note(self._title(cells.name), invalid, problem, self.length)
        return np.where(invalid, 0, numbers.to_numpy()) if invalid.any() else np.asarray(numbers.to_numpy())

    def _episode_numbers(self, cells: Any) -> np.ndarray:
        """Ids as integers that stay the same from block to block. A missing one is -1."""
        codes, ids = cells.factorize()
        problem = "expected an episode id, found an empty cell."
        self.unreadable.note(self._title(cells.name), codes < 0, lambda _: problem, self.length)
        known = self._episodes
        return np.array([*(known.setdefault(str(each).strip(), len(known)) for each in ids), -1])[codes]

    def _title(self, name: str) -> str:
        return f"Column {name!r}" if self.in_file else name

    def _locate(self, row: int) -> str:
        block = bisect_right(self._starts, row) - 1
        number = self._row_numbers[block][row - self._starts[block]]
        return f"row {number}" if self.in_file else counted_from_zero(number)


def _text(cells: Any) -> np.ndarray:
    return np.asarray(cells.astype(str).mask(cells.isna(), "").to_numpy(dtype=object))


def without_summaries(block: Any, used: Collection[int]) -> Any:
    """A summary's first filled cell says what it is. A label such as `average` does not make one.

    Any word will do below a column of ids or times, but not in one that is `used`, where it may be a failed reading.
    """
    is_summary, is_first = np.zeros(len(block), dtype=bool), np.ones(len(block), dtype=bool)
    for column, cells in block.items():
        if cells.dtype.kind == "O" and is_first.any():
            text = cells.fillna("").astype(str)
            named = is_first & text.str.contains(_SUMMARY, case=False).to_numpy(bool)
            is_id = text.str.contains(r"\d").to_numpy(bool) & ~named
            is_single = ~text.duplicated(keep=False).to_numpy()
            is_summary |= _at_end(named & is_single)
            footer = _at_end(is_first & is_single & ~is_id & cells.notna().to_numpy())
            if column not in used and is_id.sum() > footer.sum() and (is_id | named | footer).all():
                is_summary |= footer
            if (is_id | named | is_summary).all():  # among ids or times, a total may also stand further up
                stands_alone = (text != text.shift()) & (text != text.shift(-1))
                is_summary |= named & (stands_alone & text.str.contains(_TOTAL, case=False)).to_numpy(dtype=bool)
        is_first &= cells.isna().to_numpy()
    if is_summary.any():
        log.info(f"Left out {is_summary.sum():,} rows that sum up others, such as row {block.index[is_summary][0]}.")
    return block[~is_summary]


def _at_end(marks: np.ndarray) -> np.ndarray:
    return np.logical_and.accumulate(marks[::-1])[::-1]


def ends_in_sums(arrays: list[np.ndarray]) -> bool:
    """Whether the last row holds the sum of each of these columns, in whatever language it says so."""
    are_sums = (np.allclose(values[:-1].sum(axis=0, dtype=float), values[-1], rtol=1e-3) for values in arrays)
    terms = (np.count_nonzero(values[:-1], axis=0).max(initial=0) for values in arrays)
    return all(are_sums) and max(terms) > 2  # fewer may add up by chance
