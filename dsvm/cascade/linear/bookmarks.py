"""Where each problem's approach stands, kept in a checkpoint's arrays."""

import threading
from typing import NamedTuple

import numpy as np

from dsvm.cascade.checkpoint import Keeper, Snapshot
from dsvm.cascade.linear.effort import Level
from dsvm.cascade.start import NO_GUESS, Guess
from dsvm.solver.smoothing import Smoothing

LEVEL_NUMBERS = 5
NO_ID = -1


class Bookmark(NamedTuple):
    centres: np.ndarray  # the row ids of its whole fold's, if there is a basis
    point: np.ndarray
    level: Level

    def as_guess(self) -> Guess:
        """The centres' ids, and then numbers that have no id."""
        smoothing, *others = self.level
        numbers = np.concatenate([smoothing, others, self.point])
        ids = np.concatenate([self.centres, np.full(len(numbers), NO_ID)])
        return Guess(ids, np.concatenate([np.zeros(len(self.centres)), numbers]))

    @classmethod
    def of(cls, guess: Guess) -> "Bookmark":
        numbers = guess.beta[guess.name == NO_ID]
        width, fill, *others = numbers[:LEVEL_NUMBERS].tolist()
        return cls(guess.name[guess.name != NO_ID], numbers[LEVEL_NUMBERS:], Level(Smoothing(width, fill), *others))


class Bookmarks:
    def __init__(self, checkpoint: Keeper | None, start: Snapshot) -> None:
        self._checkpoint = checkpoint
        self._lock = threading.Lock()
        self.marks = [Bookmark.of(guess) if len(guess.name) else None for guess in start.guesses]

    def keep(self, q: int, centres: np.ndarray, point: np.ndarray, level: Level) -> None:
        self.marks[q] = Bookmark(centres, point, level)
        if self._checkpoint and self._checkpoint.is_due():
            self.write()

    def write(self) -> None:
        if self._checkpoint and any(self.marks):
            with self._lock:
                self._checkpoint.write(Snapshot([mark.as_guess() if mark else NO_GUESS for mark in self.marks]))
