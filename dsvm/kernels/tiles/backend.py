"""The RBF, polynomial and sigmoid kernels, on dense, sparse or packed rows."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from dsvm.kernels.backend import Backend, ErrorBound
from dsvm.kernels.blocks import BlasBackend
from dsvm.kernels.rows import Precision, Rows, Weights
from dsvm.kernels.simd import PROCESSOR
from dsvm.kernels.sources import Sources
from dsvm.kernels.tiles.product import tile_product
from dsvm.kernels.tiles.pruning import within_reach
from dsvm.kernels.tiles.rounding import DotBound, RadialBound
from dsvm.kernels.tiles.symmetric import Side, two_sided_product
from dsvm.kernels.tiles.table import tile_table
from dsvm.kernels.tiles.tile import POLYNOMIAL, RBF, SIGMOID, Coefficients
from dsvm.planner.product import CULLED_SLACK, LEAST_CULLED, blas_is_faster, formula_fits_float32, symmetry_pays

KINDS = {"rbf": RBF, "poly": POLYNOMIAL, "sigmoid": SIGMOID}
LARGEST_VALUE = 1e75  # of a polynomial kernel; the solver multiplies and squares such values


class TileBackend(Backend):
    @cached_property
    def formula(self) -> Coefficients:
        kernel = self.kernel
        return Coefficients(KINDS[kernel.name], float(kernel.gamma), float(kernel.coef0), int(kernel.degree))

    @property
    def has_close_bound(self) -> bool:
        return self.formula.kind != POLYNOMIAL

    def precision(self, largest_value: float, largest_weight: float) -> Precision:
        kind, gamma, coef0, degree = self.formula
        argument = gamma * self.preparation.facts.radius + (0 if kind == RBF else abs(coef0))
        noise = 1 + argument
        if kind == POLYNOMIAL:
            with np.errstate(over="ignore"):
                noise = 1 + degree * float(np.float64(argument) ** degree)
            if not noise < LARGEST_VALUE:
                raise self.kernel.overflow()
        return np.float32 if formula_fits_float32(gamma, noise, largest_value, largest_weight) else np.float64

    def product(
        self,
        A: Rows,
        targets: np.ndarray,
        B: Rows,
        W: Weights,
        columns: int = 1,
        slack: float = 0.0,
        error: np.ndarray | None = None,
    ) -> np.ndarray:
        """Targets that are sources too meet each other in a two-sided product, if they are many."""
        n_shared = min(len(targets), len(W.row))  # at most
        if error is None or not self._symmetry_pays(n_shared**2 / 2, len(targets) + len(W.row), B, columns, slack):
            return self._one_sided(A, targets, B, W, columns, slack, error)
        begins_source = np.diff(W.row, prepend=-1) != 0
        sources = W.row[begins_source]
        _, shared, among = np.intersect1d(A.ids[targets], B.ids[sources], return_indices=True)
        if not self._symmetry_pays(len(shared) ** 2 / 2, len(shared), B, columns, slack):
            return self._one_sided(A, targets, B, W, columns, slack, error)

        shared = shared[among.argsort()]  # in the order of W
        is_shared = np.isin(begins_source.cumsum() - 1, among)
        others = np.delete(np.arange(len(targets)), shared)
        result = _Result(A, targets, np.zeros((len(targets), columns)), error)
        self._add_one_sided(result, others, B, W)
        self._add_one_sided(result, shared, B, W.take(~is_shared))
        side = Side(B, Sources.tabled(B, W.take(is_shared), columns))
        bound = self._bound(side.rows, side.W, error)
        sums, _ = two_sided_product(self.formula, side, side, self.cycles_among(B))
        result.add(shared, sums, bound)
        return result.values

    def cross_product(
        self,
        A: Rows,
        a_rows: np.ndarray,
        Wa: np.ndarray,
        B: Rows,
        b_rows: np.ndarray,
        Wb: np.ndarray,
        slack: float = 0.0,
        a_error: np.ndarray | None = None,
        b_error: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        columns = Wa.shape[1]
        a_weighs = np.count_nonzero(Wa, axis=1) > 0
        b_weighs = np.count_nonzero(Wb, axis=1) > 0
        pairs = int(a_weighs.sum()) * int(b_weighs.sum())
        if not self._symmetry_pays(pairs, len(a_rows) + len(b_rows), B, columns, slack):
            return super().cross_product(A, a_rows, Wa, B, b_rows, Wb, slack, a_error, b_error)

        on_a = _Result(A, a_rows, np.zeros(Wa.shape), a_error)
        on_b = _Result(B, b_rows, np.zeros(Wb.shape), b_error)
        self._add_one_sided(on_a, (~a_weighs).nonzero()[0], B, Weights.dense(Wb, b_rows))
        self._add_one_sided(on_b, (~b_weighs).nonzero()[0], A, Weights.dense(Wa, a_rows))
        a = _side(A, a_rows, Wa)
        b = _side(B, b_rows, Wb)
        a_bound = self._bound(B, b.W, a_error)
        b_bound = self._bound(A, a.W, b_error)
        a_sums, b_sums = two_sided_product(self.formula, a, b, self.cycles_among(B))
        on_a.add(a_weighs.nonzero()[0], a_sums, a_bound)
        on_b.add(b_weighs.nonzero()[0], b_sums, b_bound)
        return on_a.values, on_b.values

    def fill(self, K: np.ndarray, column: int, A: Rows, targets: np.ndarray, B: Rows, sources: np.ndarray) -> None:
        tile_table(self.formula, K, column, A, targets, B, sources, self.cycles_among(B))

    def error_bound(self, B: Rows, W: Sources) -> ErrorBound:
        if self.formula.kind == RBF:
            return RadialBound(self.formula.gamma, B, W)
        return DotBound(self.formula, B, W)

    def _bound(self, B: Rows, W: Sources, error: np.ndarray | None) -> ErrorBound | None:
        return None if error is None or B.data.dtype == np.float64 else self.error_bound(B, W)

    def _symmetry_pays(self, pairs: float, rows: int, B: Rows, columns: int, slack: float) -> bool:
        if self.plan.prunes and slack:  # which saves more
            return False
        return symmetry_pays(pairs, rows, columns, self.cycles_among(B), B.data.itemsize, PROCESSOR)

    def _one_sided(
        self, A: Rows, targets: np.ndarray, B: Rows, W: Weights, columns: int, slack: float, error: np.ndarray | None
    ) -> np.ndarray:
        if not len(targets) or not len(W.row):
            return np.zeros((len(targets), columns))
        if blas_is_faster(self.plan.storage, B.data.itemsize, min(len(targets), len(W.row) // columns), PROCESSOR):
            return BlasBackend(self.kernel, self.preparation, self.plan).product(A, targets, B, W, columns)
        slack = slack if self.plan.prunes else 0.0
        culled = CULLED_SLACK * slack if len(W.row) > LEAST_CULLED else 0.0
        if culled:
            W = within_reach(A, targets, B, W, self.formula.gamma, culled)
        if error is not None and B.data.dtype != np.float64:
            error += slack
        if not len(W.row):
            return np.zeros((len(targets), columns))
        sources = Sources.of(B, W, columns)
        bound = self._bound(B, sources, error)
        sums = tile_product(self.formula, A, targets, B, sources, slack - culled, self.cycles_among(B))
        if bound and error is not None:
            error += bound(A, targets, sums[:, -1])
        return sums[:, :-1]

    def _add_one_sided(self, result: "_Result", at: np.ndarray, B: Rows, W: Weights) -> None:
        error = None if result.error is None else result.error[at]
        result.values[at] += self._one_sided(result.A, result.targets[at], B, W, result.values.shape[1], 0.0, error)
        if result.error is not None:
            result.error[at] = error


class _Result(NamedTuple):
    """A product that is put together from parts."""

    A: Rows
    targets: np.ndarray
    values: np.ndarray
    error: np.ndarray | None

    def add(self, at: np.ndarray, sums: np.ndarray, bound: ErrorBound | None) -> None:
        """`sums` are for `targets[at]`, and end with their mass."""
        self.values[at] += sums[:, :-1]
        if bound and self.error is not None:
            self.error[at] += bound(self.A, self.targets[at], sums[:, -1])


def _side(A: Rows, rows: np.ndarray, W: np.ndarray) -> Side:
    """One source for each line of W that has a weight, even where two lines stand for the same row."""
    by_line = Sources.tabled(A, Weights.dense(W), W.shape[1])
    return Side(A, by_line._replace(row=rows[by_line.row]))
