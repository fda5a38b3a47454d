"""What a source of rows may ask of validation."""

from typing import NamedTuple

import numpy as np


class Study(NamedTuple):
    """The arrays are by row id."""

    groups: np.ndarray | None = None  # equal for the rows that must stay on one side of a fold
    times: np.ndarray | None = None  # a fold trains only on rows from before those that it holds out
    positive: int | None = None  # the number of the class that two-class scores speak of

    @property
    def ties_rows(self) -> bool:
        return self.groups is not None or self.times is not None


NO_STUDY = Study()


def study_of(rows: object) -> Study:
    """Of the type, because a DataFrame's columns are attributes too."""
    method = getattr(type(rows), "study", None)
    return NO_STUDY if method is None else method(rows)
