"""Dates and times as numbers."""

import math
from contextlib import suppress
from datetime import UTC, date, datetime, time

import numpy as np

from dsvm.data.cells import Cells
from dsvm.data.preprocessing.kinds import Calendar, Cycle

SECONDS_PER_DAY = 86_400
LONGEST = 40  # characters, in any of the formats
CLOCK_DAY = date(1900, 1, 1)  # of a time without a date, as in `strptime`
PERIODS: dict[Cycle, float] = {"year": 365.2425, "week": 7.0, "day": 1.0}  # in days

_DAYS = (
    *("%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d", "%d/%m/%y", "%m/%d/%y", "%d.%m.%Y", "%d.%m.%y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%Y-%m-%d", "%Y-%m", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)
_CLOCKS = "%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p"
FORMATS = (*_DAYS, *_CLOCKS, *(f"{day} {clock}" for day in _DAYS for clock in _CLOCKS))


def day_number(word: str, format: str | None) -> float:
    """Days since 1970, in UTC if the word names a zone. NaN if it is neither ISO 8601 nor in this format."""
    with suppress(ValueError):
        return _days(datetime.fromisoformat(word))
    if ":" in word:
        with suppress(ValueError):
            return _days(datetime.combine(CLOCK_DAY, time.fromisoformat(word)))
    if format is not None:
        with suppress(ValueError):
            return _days(datetime.strptime(word, format))
    return math.nan


def _days(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / SECONDS_PER_DAY


def day_numbers(cells: Cells, format: str | None) -> np.ndarray:
    codes, words = cells.distinct()
    return np.array([day_number(word, format) for word in words])[codes]


def formats_of(word: str) -> list[str | None]:
    """Those in which the word is a date. None stands for ISO 8601 alone."""
    if not math.isnan(day_number(word, None)):
        return [None]
    if len(word) > LONGEST or not any(character.isdigit() for character in word):  # trying a format compiles it
        return []
    return [format for format in FORMATS if not math.isnan(day_number(word, format))]


def date_parts(calendar: Calendar, days: np.ndarray) -> np.ndarray:
    """[row, part], with NaN for an empty cell."""
    angles = [2 * np.pi * (days / PERIODS[cycle] % 1) for cycle in calendar.cycles]
    trend = (days - calendar.origin) / PERIODS["year"]
    return np.column_stack([trend, *(wave(angle) for angle in angles for wave in (np.sin, np.cos))])
