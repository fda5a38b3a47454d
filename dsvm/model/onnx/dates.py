"""A column of dates, from its strings to the parts that `date_parts` gives."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from dsvm.data.cells import NOT_A_NUMBER
from dsvm.data.preprocessing.dates import CLOCK_DAY, PERIODS, SECONDS_PER_DAY
from dsvm.data.preprocessing.kinds import Calendar
from dsvm.model.onnx.graph import Value, op
from dsvm.model.onnx.text import NOTHING, cut, looked_up, lowered, trimmed

_HOURS_AND_MINUTES = r"([01]\d|2[0-3]):[0-5]\d"
CLOCK = rf"{_HOURS_AND_MINUTES}(:[0-5]\d(\.\d+)?)?(Z|[+-]{_HOURS_AND_MINUTES})?"
ISO = rf"\d{{4}}-(0[1-9]|1[0-2])-\d\d([T ]{CLOCK})?"
FIELDS = {
    "%Y": r"\d{4}",
    "%y": r"\d\d",
    "%m": r"0?[1-9]|1[0-2]",
    "%d": r"\d?\d",
    "%H": r"[01]?\d|2[0-3]",
    "%M": r"[0-5]?\d",
    "%S": r"[0-5]?\d",
    "%S.%f": r"[0-5]?\d\.\d{1,6}",
}
"""Those of `strptime` that are numbers."""
SECONDS = {"%H": 3600.0, "%M": 60.0, "%S": 1.0, "%S.%f": 1.0}
DEFAULTS = {"%Y": 1900.0, "%m": 1.0, "%d": 1.0}  # as in `strptime`
FIRST_YEAR_IN_1900S = 69.0  # of two digits
DAYS_TO_1970 = 719_468.0  # from 1 March of the year 0


def _fields_of(format: str) -> list[tuple[str, str]]:
    """Each field with the separator that follows it."""
    return re.findall(r"(%S\.%f|%.)([^%]*)", format)


def is_readable(calendar: Calendar) -> bool:
    return calendar.format is None or all(name in FIELDS for name, _ in _fields_of(calendar.format))


def _number(digits: Value) -> Value:
    """Zero for none."""
    return op("StringConcat", "0", digits).astype(np.float64)


def _read(words: Value, format: str) -> dict[str, Value]:
    fields = {}
    for name, separator in _fields_of(format):
        digits, words = cut(words, separator) if separator else (words, words)
        fields[name] = _number(digits)
    return fields


def _month_start(months: Value) -> Value:
    """Days since 1970, from months since March of the year 0. A year that starts in March ends with its leap day."""

    def whole(x: Value, divisor: float) -> Value:
        return op("Floor", x / divisor)

    years = whole(months, 12.0)
    leap_days = whole(years, 4.0) - whole(years, 100.0) + whole(years, 400.0)
    return years * 365.0 + leap_days + whole((months - years * 12.0) * 153.0 + 2.0, 5.0) - DAYS_TO_1970


def _seconds(fields: Mapping[str, Value]) -> list[Value]:
    return [fields[name] * unit for name, unit in SECONDS.items() if name in fields]


def _days(fields: Mapping[str, Value], seconds: Sequence[Value]) -> Value:
    """Infinite for a day that its month lacks."""
    year, month, day = (fields.get(name) or op("Identity", default) for name, default in DEFAULTS.items())
    if "%y" in fields:
        year = fields["%y"] + op("Where", op("Less", fields["%y"], FIRST_YEAR_IN_1900S), 2000.0, 1900.0)
    months = year * 12.0 + month - 3.0
    midnight = _month_start(months) + day - 1.0
    exists = op("And", op("Greater", day, 0.0), op("Less", midnight, _month_start(months + 1.0)))
    moment = sum(seconds, midnight * float(SECONDS_PER_DAY))
    return op("Where", exists, moment / float(SECONDS_PER_DAY), np.inf)


def _iso_days(words: Value) -> Value:
    rest, after_letter = cut(words, "T")
    day, after_space = cut(rest, " ")
    clock, _ = cut(op("StringConcat", after_letter, after_space), "Z")
    clock, east = cut(clock, "+")
    clock, west = cut(clock, "-")
    seconds = _seconds(_read(clock, "%H:%M:%S")) + _seconds(_read(west, "%H:%M"))
    seconds += [op("Neg", part) for part in _seconds(_read(east, "%H:%M"))]
    return _days(_read(day, "%Y-%m-%d"), seconds)


def _day_numbers(words: Value, format: str | None, missing: Sequence[str]) -> Value:
    """NaN for an empty cell, and infinite for a word that is no date. A pattern keeps such from the parsing."""
    is_marker = looked_up(words, dict.fromkeys(["", *missing, *NOTHING], 1), 0)
    is_empty = (is_marker + looked_up(lowered(words), dict.fromkeys(sorted(NOT_A_NUMBER), 1), 0)).astype(bool)
    days = op("Identity", np.inf)
    if format is not None:
        pattern = "".join(f"({FIELDS[name]}){re.escape(separator)}" for name, separator in _fields_of(format))
        fits = op("RegexFullMatch", words, pattern=pattern)
        fields = _read(op("Where", fits, words, ""), format)
        days = op("Where", fits, _days(fields, _seconds(fields)), days)
    on_clock_day = op("StringConcat", f"{CLOCK_DAY} ", words)
    words = op("Where", op("RegexFullMatch", words, pattern=CLOCK), on_clock_day, words)
    fits = op("RegexFullMatch", words, pattern=ISO)
    days = op("Where", fits, _iso_days(op("Where", fits, words, "")), days)
    return op("Where", is_empty, np.nan, days)


def calendar_parts(calendar: Calendar, column: Value, missing: Sequence[str]) -> Value:
    """[row, part]. The trend is NaN for an empty cell, and infinite for a word that is no date."""
    days = _day_numbers(trimmed(column.reshape(-1)), calendar.format, missing).reshape(-1, 1)
    trend = (days - calendar.origin) / PERIODS["year"]
    if not calendar.cycles:
        return trend
    turns = days / np.repeat([PERIODS[cycle] for cycle in calendar.cycles], 2)
    phases = [0, np.pi / 2] * len(calendar.cycles)  # onnxruntime has long had the sine of doubles, but not the cosine
    return op("Concat", trend, op("Sin", (turns - op("Floor", turns)) * (2 * np.pi) + phases), axis=1)
