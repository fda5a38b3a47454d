"""What is kept of solved pairs: arrays, since an object for each pair would cost more than solving it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dsvm.cascade.solution import Reason
from dsvm.cascade.start import Guess
from dsvm.certificate import Certificate
from dsvm.kernels.rows import Weights
from dsvm.planner.pairs import NARROWED_COEFFICIENTS

UNFINISHED, SOLVED, STALLED = range(3)
OUTCOME = np.dtype(
    [
        *[(name, "f8") for name in ("gap", "objective", "duality_gap", "norm", "mass", "unit", "intercept", "width")],
        ("steps", "i8"),
        ("n_free", "i4"),
        ("n_bounded", "i4"),
        ("status", "i1"),
    ],
    align=True,
)
"""One record for each problem, with the names of a `Summary`, and its `Formulation.scaling`."""


def no_outcomes(count: int) -> np.ndarray:
    outcomes = np.zeros(count, OUTCOME)
    outcomes["gap"] = np.inf
    outcomes["unit"] = 1
    return outcomes


class Entries(NamedTuple):
    """β by problem and by row id, in any order."""

    problem: np.ndarray
    ids: np.ndarray
    beta: np.ndarray

    @classmethod
    def of(cls, guesses: Sequence[Guess]) -> "Entries":
        names, betas, _ = zip(*guesses, strict=True)
        problem = np.repeat(np.arange(len(guesses)), [len(name) for name in names])
        return cls(problem, np.concatenate(names) >> 1, np.concatenate(betas))

    @classmethod
    def join(cls, parts: Sequence["Entries"]) -> "Entries":
        return cls(*map(np.concatenate, zip(NO_ENTRIES, *parts, strict=True)))

    def split(self, part_of_entry: np.ndarray, n_parts: int) -> list["Entries"]:
        order = part_of_entry.argsort(kind="stable")
        cuts = part_of_entry[order].searchsorted(np.arange(1, n_parts))
        return [Entries(*(column[at] for column in self)) for at in np.split(order, cuts)]


NO_ENTRIES = Entries(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))


class TileSupport(NamedTuple):
    beta: sparse.csr_array  # [row of the tile, problem of the tile]
    problems: np.ndarray  # the number of each of those
    positions: np.ndarray  # of the rows
    ids: np.ndarray

    def entries(self) -> Entries:
        beta = self.beta
        return Entries(self.problems[beta.indices], np.repeat(self.ids, np.diff(beta.indptr)), beta.data)


@dataclass(frozen=True)
class PairSolution:
    """Stands in for a `Solution`."""

    tiles: Sequence[TileSupport]
    outcomes: np.ndarray
    certificate: Certificate
    stop: Reason
    centre: np.ndarray | None

    @property
    def steps(self) -> np.ndarray:
        return self.outcomes["steps"]

    @property
    def summaries(self) -> np.recarray:
        return self.outcomes.view(np.recarray)

    @cached_property
    def support(self) -> list[Guess]:
        entries = Entries.join([tile.entries() for tile in self.tiles])
        return [Guess(2 * own.ids, own.beta) for own in entries.split(entries.problem, len(self.outcomes))]

    def coefficients(self) -> Weights:
        """β in each problem's unit, by position. Each tile's are written straight to their places."""
        n_positions = 1 + max((int(tile.positions.max()) for tile in self.tiles), default=0)
        counts = np.zeros(n_positions, np.int64)
        for tile in self.tiles:
            counts[tile.positions] += np.diff(tile.beta.indptr)
        is_large = counts.sum() > NARROWED_COEFFICIENTS
        index = sparse.get_index_dtype(maxval=n_positions) if is_large else np.int64
        row = np.repeat(np.arange(n_positions, dtype=index), counts)
        W = Weights(row, np.empty(len(row), index), np.empty(len(row)))
        next_place = counts.cumsum() - counts
        for beta, problems, positions, _ in self.tiles:
            own_counts = np.diff(beta.indptr)
            at = np.repeat(next_place[positions] - beta.indptr[:-1], own_counts) + np.arange(beta.nnz)
            W.column[at] = problems[beta.indices]
            W.value[at] = beta.data / self.outcomes["unit"][problems][beta.indices]
            next_place[positions] += own_counts
        return W
