"""Finding the format of a column of dates, and the cycles that they cover."""

import numpy as np

from dsvm.data.cells import Cells
from dsvm.data.preprocessing.dates import PERIODS, day_numbers, formats_of
from dsvm.data.preprocessing.encoding import Place, stray_date
from dsvm.data.preprocessing.kinds import Calendar, Cycle
from dsvm.data.preprocessing.scaling import Measures
from dsvm.errors import InputError

LEAST_TURN = 0.75  # of a cycle; over less of it, its waves only repeat the trend


class DateProfile:
    """The first word proposes formats, and each is dropped at the first word that it cannot read."""

    def __init__(self, name: str, format: str | None) -> None:
        self.name = name
        self.given_format = format
        self.readings: dict[str | None, Measures] | None = None  # the days, in each format that still fits
        self.has_clock = False
        self.fault = ""  # why the last format was dropped

    @property
    def fits(self) -> bool:
        return bool(self.readings)

    def add(self, cells: Cells, place: Place) -> None:
        """`cells` hold a word, and no marker of an empty cell."""
        if self.readings is None:
            self.readings = {format: Measures(1) for format in self._proposed(cells[cells.is_word][:1])}
        for format, measures in list(self.readings.items()):
            days = day_numbers(cells, format)
            strays = np.flatnonzero(np.isnan(days) & ~cells.is_empty)
            if len(strays):
                self.fault = str(stray_date(place.cell(self.name, strays[0]), cells[strays[:1]].spellings()[0], format))
                del self.readings[format]
                continue
            days = days[~np.isnan(days)]
            measures.add(days[:, None])
            self.has_clock = self.has_clock or bool((days % 1).any())

    def _proposed(self, first: Cells) -> list[str | None]:
        if self.given_format is not None and not np.isnan(day_numbers(first, self.given_format)[0]):
            return [self.given_format]
        return formats_of(first.spellings()[0])

    def calendar(self, imputes: bool) -> Calendar:
        assert self.readings
        (format, measures), *others = self.readings.items()
        for other_format, other in others:
            if other.moments.mean[0] != measures.moments.mean[0]:
                raise InputError(
                    f"column {self.name!r}: its dates may be {format} or {other_format}. Set data.date_format to one"
                )
        span = measures.high[0] - measures.low[0]
        possible: list[Cycle] = ["year", "week", "day"] if self.has_clock else ["year", "week"]
        cycles = tuple(cycle for cycle in possible if span >= LEAST_TURN * PERIODS[cycle])
        return Calendar(format=format, origin=float(measures.moments.mean[0]), cycles=cycles, imputes=imputes)

    @property
    def measures(self) -> Measures:
        assert self.readings
        return next(iter(self.readings.values()))
