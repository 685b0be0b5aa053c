"""Timestamps as plants and spreadsheets write them, read as seconds. What could mean two things is refused."""

import math
import re
from dataclasses import dataclass
from datetime import date
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from lightning_rl.data.datasets.labels import Vocabulary
from lightning_rl.data.datasets.unreadable import Unreadable, shown
from lightning_rl.utils.errors import InputError, reworded

HOUR, DAY = 3600, 86_400
FIRST_YEAR = 1950  # of those that two digits can stand for
# Only differences between rows matter, so it does no harm that some of these also name other places.
_ZONES = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
_ZONES |= {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_CLOCK = re.compile(
    r"(?:(?<=\d)T|(?<!\d))(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?\s*(?:([AP])\.?M\.?)?\s*"
    rf"({'|'.join(_ZONES)})?\s*(?:([-+])(\d\d?):?(\d\d)?)?",
    re.IGNORECASE,
)
# The end of a span, where it cannot be a zone. In 11:00 - 1:00 PM the start would be unclear, so that stays.
_SPAN_END = re.compile(
    r"(?:(?<=:\d\d)(?:(?: ?[–—] ?| - | to ).*\d:\d\d|-\d+:\d\d:\d\d)|(?<=[AP]M) ?(?:[-–—]|to).*[AP]M)$", re.IGNORECASE
)
_COMPACT = re.compile(r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-2]\d|3[01])(?:[T _]?(\d\d)(\d\d)(\d\d)?(Z?))?")
_DIGITS = re.compile(r"(?:[^\W\d]+\W+)?(\d+)[-/.] ?(\d+)[-/.] ?(\d+)\.?")  # perhaps after the day of the week
_ORDERS = {"day first": "dmy", "month first": "mdy", "year first": "ymd"}
_FORMAT_ADVICE = "set the csv option time_format, such as '%d/%m/%Y %H:%M'"


@dataclass(frozen=True)
class TimeOptions:
    max_gap: float | str | None = None  # by default, one and a half of the usual step
    day_first: bool | None = None
    time_zone: str | None = None
    time_format: str | None = None

    def __post_init__(self) -> None:
        if self.max_gap is not None and not self.gap_seconds > 0:
            raise InputError(f"The csv option max_gap is a positive number, or such as 10min; got {self.max_gap!r}.")
        if not isinstance(self.day_first, bool | None):
            raise InputError(f"The csv option day_first is true or false; got {self.day_first!r}.")
        if self.time_format is not None and "%" not in str(self.time_format):
            raise InputError(f"The csv option time_format is such as '%d/%m/%Y %H:%M'; got {self.time_format!r}.")
        try:
            if self.time_zone is not None:
                ZoneInfo(self.time_zone)
        except (KeyError, OSError, TypeError, ValueError) as error:
            raise InputError(f"The csv option time_zone is such as Europe/Berlin; got {self.time_zone!r}.") from error

    @property
    def gap_seconds(self) -> float:
        """Or the time column's own units, if it holds numbers. NaN if there is no such gap."""
        try:
            return float(self.max_gap) if not isinstance(self.max_gap, bool | None) else math.nan
        except (TypeError, ValueError):
            span = import_pandas().to_timedelta(str(self.max_gap), errors="coerce")
            return float(span.total_seconds())


class Clock:
    """Reads a time column block by block. Dates wait for the end, since any row may show which number is the day."""

    def __init__(self, name: str, rows: int, options: TimeOptions, unreadable: Unreadable, decimal: str = ".") -> None:
        self.name, self.options, self.unreadable, self.decimal = name, options, unreadable, decimal
        self.holds_numbers: bool | None = None
        self.lacks_dates = False
        self._seconds, self._zoned = np.zeros(rows), np.zeros(rows, dtype=bool)
        self._until = np.full(rows, np.nan, dtype=np.float32)
        self._days, self._day_codes = Vocabulary(name), np.zeros(rows, dtype=np.int32)
        self._length = 0

    def read(self, cells: list[str]) -> None:
        """The next rows."""
        rows = slice(self._length, self._length + len(cells))
        if self.holds_numbers is None:
            plain = [cell for cell in cells if math.isfinite(self._number(cell))]
            is_compact = all(_COMPACT.fullmatch(cell.strip()) for cell in plain)
            self.holds_numbers = not (self.options.time_format or is_compact) and 2 * len(plain) >= len(cells)
        if self.options.time_format:
            self._seconds[rows], self._zoned[rows] = self._formatted(cells)
        elif self.holds_numbers:
            self._seconds[rows] = list(map(self._number, cells))
        else:
            days, self._seconds[rows], self._zoned[rows], self._until[rows] = zip(*map(_split, cells), strict=True)
            self._day_codes[rows] = self._days.encode(np.array(days, dtype=object))
        expected = f"a time like {self.options.time_format}" if self.options.time_format else "a time"
        bad = ~np.isfinite(self._seconds[rows])
        self.unreadable.note(self.name, bad, lambda row: f"expected {expected}, found {shown(cells[row])}.", rows.start)
        self._seconds[rows][bad], self._length = np.nan, rows.stop

    def times(self) -> np.ndarray:
        """For each row; NaN where it is unreadable."""
        seconds, zoned = self._seconds[: self._length], self._zoned[: self._length]
        if self.holds_numbers:
            if isinstance(self.options.max_gap, str) and math.isnan(self._number(self.options.max_gap)):
                raise InputError(f"{self.name} holds numbers of an unknown unit. Give max_gap as a number too.")
            return seconds
        if days := self._days.cells:
            codes, known = self._day_codes[: self._length], np.isfinite(seconds)
            self.lacks_dates = bool(2 * np.count_nonzero(np.array([not day for day in days])[codes]) > len(codes))
            midnights = (
                np.array([math.nan if day else 0 for day in days]) if self.lacks_dates else self._midnights(days)
            )
            seconds += midnights[codes]

            def problem(row: int) -> str:
                found = repr(days[codes[row]]) if days[codes[row]] else "none"
                return f"expected a date, found {found}. If it is one, {_FORMAT_ADVICE}."

            self.unreadable.note(self.name, known & np.isnan(seconds), problem)
            until = self._until[: self._length]
            if self.unreadable.strict and np.isfinite(until[zoned]).all() and _are_spans(seconds - until, until):
                seconds[zoned] -= until[zoned]
                zoned[:] = False
        local = ~zoned & np.isfinite(seconds)
        if self.options.time_zone and not self.lacks_dates:
            self._to_universal(seconds, local)
        elif local.any() and zoned.any():
            raise InputError(
                f"{self.name}: {self.unreadable.locate(int(zoned.argmax()))} has a time zone, but "
                f"{self.unreadable.locate(int(local.argmax()))} has none. Set the csv option time_zone for such rows."
            )
        return seconds

    def _number(self, cell: str) -> float:
        try:
            return float(cell.replace(self.decimal, "."))
        except ValueError:
            return math.nan

    def _formatted(self, cells: list[str]) -> tuple[np.ndarray, bool]:
        pandas, form = import_pandas(), str(self.options.time_format)
        with reworded((ValueError, re.error), "The csv option time_format cannot be used (", ")."):
            parsed = pandas.to_datetime([cell.strip() for cell in cells], format=form, errors="coerce", utc=True)
        return _since_1970(parsed), "%z" in form.lower()

    def _midnights(self, days: list[str]) -> np.ndarray:
        """The start of each day, by the order of day, month and year that fits the most."""
        wanted = {None: list(_ORDERS), True: ["day first"], False: ["month first"]}[self.options.day_first]
        first_year = FIRST_YEAR if self.unreadable.strict else 2000
        readings = {name: np.array([_midnight(day, _ORDERS[name], first_year) for day in days]) for name in wanted}
        name = max(readings, key=lambda name: np.isfinite(readings[name]).sum())
        best = readings[name]
        advice = f"Set the csv option day_first to true or false, or {_FORMAT_ADVICE}."
        for other_name, other in readings.items():
            if (only_there := np.isfinite(other) & np.isnan(best)).any():
                only_here = np.isfinite(best) & np.isnan(other)
                raise InputError(
                    f"{self.name} mixes dates with the {name}, such as {days[only_here.argmax()]!r}, and with the "
                    f"{other_name}, such as {days[only_there.argmax()]!r}. Write them all in one way."
                )
            # The order does not matter within one day.
            shifts = (other - best)[np.isfinite(best)]
            if len(shifts) and np.isfinite(shifts).all() and np.ptp(shifts):
                day = days[int((np.isfinite(best) & (other != best)).argmax())]
                raise InputError(f"{self.name} is ambiguous: {day!r} may have the {name} or the {other_name}. {advice}")
        return best

    def _to_universal(self, seconds: np.ndarray, local: np.ndarray) -> None:
        """Where summer time ends, the order of the rows tells the two passes of an hour apart."""
        rows, zone = np.flatnonzero(local), self.options.time_zone
        if len(rows) and seconds[rows[0]] > seconds[rows[-1]]:
            rows = rows[::-1]
        stamps = import_pandas().DatetimeIndex((seconds[rows] * 1e6).round().astype("datetime64[us]"))
        try:
            placed = stamps.tz_localize(zone, ambiguous="infer", nonexistent="NaT")
        except Exception:  # its class depends on pandas' version
            placed = stamps.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
        seconds[rows] = _since_1970(placed)
        problem = f"the clocks in {zone} change then, so that this time is ambiguous or never occurs."
        self.unreadable.note(self.name, local & np.isnan(seconds), lambda _: problem)


def _are_spans(starts: np.ndarray, until: np.ndarray) -> bool:
    """10:00-11:00 is an hour, or a time in a zone 11 hours behind. Spans move on, and do not overlap."""
    known = np.isfinite(starts)
    starts, first = np.unique(starts[known], return_index=True)
    ends = until[known][first]
    fits = (((ends - starts) % DAY)[:-1] <= np.diff(starts)) & (np.diff(ends) != 0)
    return bool(2 * fits.sum() > len(fits))


def _split(cell: str) -> tuple[str, float, bool, float]:
    """The date as it is written, the seconds to add to its start, and whether they allow for a time zone.

    Last come the seconds of what was taken for a zone, if that may be the end of a span instead.
    """
    text = _SPAN_END.sub("", cell.strip())
    if compact := _COMPACT.fullmatch(text):
        text = "{}-{}-{} {}:{}:{}".format(*compact.groups("00")[:6]) + (compact[7] or "")
    if not (clock := _CLOCK.search(text)):
        return text, 0.0 if any(map(str.isdigit, text)) else math.nan, False, math.nan
    hours, minutes, seconds, half, zone, sign, shift_hours, shift_minutes = clock.groups("")
    day = (text[: clock.start()] + " " + text[clock.end() :]).strip(" ,_")
    hour = int(hours) % 12 + 12 * (half in "Pp") if half else int(hours)
    shift = _ZONES.get(zone.upper(), 0) * HOUR
    if sign:
        shift += int(sign + "1") * (int(shift_hours) * HOUR + int(shift_minutes or 0) * 60)
    if day and int(hours) > (12 if half else 24):
        return day, math.nan, False, math.nan
    local = hour * HOUR + int(minutes) * 60 + float(seconds.replace(",", ".") or 0)
    return day, local - shift, bool(zone or sign), -shift if sign == "-" and not (zone or seconds) else math.nan


def _midnight(day: str, order: str, first_year: int) -> float:
    """NaN if the date cannot be read in this order. With a month's name or a leading year, there is only one."""
    try:
        if digits := _DIGITS.fullmatch(day):
            parts = dict(zip("ymd" if len(digits[1]) == 4 else order, digits.groups(), strict=True))
            if len(parts["y"]) not in (2, 4):
                return math.nan
            year = int(parts["y"]) if len(parts["y"]) == 4 else first_year + (int(parts["y"]) - first_year) % 100
            found = date(year, int(parts["m"]), int(parts["d"]))
        elif len(re.findall(r"\d+", day)) == 2 and re.search(r"[a-z]{3}", day, re.IGNORECASE):
            found = import_pandas().Timestamp(day).date()
        else:
            return math.nan
    except (OverflowError, ValueError):
        return math.nan
    return (found - date(1970, 1, 1)).days * DAY


def _since_1970(stamps: Any) -> np.ndarray:
    return np.asarray((stamps.tz_convert(None).to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s"))


def import_pandas() -> Any:
    import pandas  # slow to import, and most runs read no table

    return pandas
