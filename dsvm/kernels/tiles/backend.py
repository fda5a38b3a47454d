"""The RBF, polynomial and sigmoid kernels, on dense, sparse or packed rows."""

from functools import cached_property

import numpy as np

from dsvm.kernels.backend import Backend
from dsvm.kernels.rows import Precision, Rows, Weights
from dsvm.kernels.sources import Sources
from dsvm.kernels.tiles.product import tile_product
from dsvm.kernels.tiles.rounding import rounding_error
from dsvm.kernels.tiles.symmetric import mutual_product
from dsvm.kernels.tiles.table import tile_table
from dsvm.kernels.tiles.tile import POLYNOMIAL, RBF, SIGMOID, Coefficients
from dsvm.planner.product import formula_fits_float32

KINDS = {"rbf": RBF, "poly": POLYNOMIAL, "sigmoid": SIGMOID}
LARGEST_VALUE = 1e75  # of a polynomial kernel; the solver multiplies and squares such values


class TileBackend(Backend):
    @cached_property
    def _formula(self) -> Coefficients:
        kernel = self.kernel
        return Coefficients(KINDS[kernel.name], float(kernel.gamma), float(kernel.coef0), int(kernel.degree))

    @property
    def has_close_bound(self) -> bool:
        return self._formula.kind != POLYNOMIAL

    def precision(self, largest_value: float, largest_weight: float) -> Precision:
        kind, gamma, coef0, degree = self._formula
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
        if not len(targets) or not len(W.row):
            return np.zeros((len(targets), columns))
        slack = slack if self.plan.prunes else 0.0
        sources = Sources.of(B, W, columns)
        if self.plan.is_expensive and columns == 1 and error is not None and A.data.dtype == np.float64:
            return self._mutual(A, targets, B, sources)
        out = tile_product(self._formula, A, targets, B, sources, columns, slack, self.cycles_among(B))
        if error is not None and A.data.dtype == np.float32:
            error += self.rounding_error(A, targets, B, sources, out[:, -1]) + slack
        return out[:, :-1]

    def _mutual(self, A: Rows, targets: np.ndarray, B: Rows, W: Sources) -> np.ndarray:
        _, shared, among = np.intersect1d(A.ids[targets], B.ids[W.row], return_indices=True)
        order = np.concatenate([among, np.delete(np.arange(len(W.row)), among)])
        w, others = W.value[W.indptr[:-1]], np.delete(np.arange(len(targets)), shared)
        out, cycles = np.zeros((len(targets), 1)), self.cycles_among(B)
        if len(others):
            out[others] = tile_product(self._formula, A, targets[others], B, W, 1, 0, cycles)[:, :1]
        out[shared, 0] = mutual_product(self._formula, B, W.row[order], w[order], len(shared), cycles)
        return out

    def fill(self, K: np.ndarray, column: int, A: Rows, targets: np.ndarray, B: Rows, sources: np.ndarray) -> None:
        tile_table(self._formula, K, column, A, targets, B, sources, self.cycles_among(B))

    def rounding_error(self, A: Rows, targets: np.ndarray, B: Rows, W: Sources, mass: np.ndarray) -> np.ndarray:
        return rounding_error(self._formula, A, targets, B, W, mass)
