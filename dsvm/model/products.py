"""The sums of many rows, by a back end's product: in float64, or in float32 with a bound on their error."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dsvm.data.blocks import Matrix
from dsvm.kernels.backend import NO_BOUND, Backend
from dsvm.kernels.choice import choose_backend
from dsvm.kernels.locality import Sketch
from dsvm.kernels.matrices import Weights
from dsvm.kernels.rows import Precision, Rows
from dsvm.model.vectors import Estimate, Vectors
from dsvm.planner.models import is_worth_pruning, prediction_batch_rows, sample_of
from dsvm.planner.prediction import FLOAT32_SLACK, FLOAT32_WEIGHTS, probe_of
from dsvm.threads import team


@dataclass(frozen=True)
class Products:
    backend: Backend
    vectors: Vectors
    is_kept: bool  # the vectors are prepared once, and not read again for each batch of rows
    dtype: Precision = np.float64

    def _prepare(self) -> Iterator[tuple[Rows, Weights]]:
        for block, W in self.vectors.parts():
            yield self.backend.prepare(block.X, np.arange(len(block)), np.array(block.ids), self.dtype), W

    @cached_property
    def _prepared(self) -> list[tuple[Rows, Weights]] | None:
        return list(self._prepare()) if self.is_kept else None

    def __call__(self, X: Matrix, slack: float, error: np.ndarray | None = None) -> np.ndarray:
        """[row, output], from which pruning may drop `slack`. Each row's bound is written to `error`."""
        n_rows = X.shape[0]
        n_outputs = self.vectors.n_outputs
        backend = self.backend
        prepared = self._prepared
        prunes = slack > 0 and backend.plan.prunes and is_worth_pruning(n_rows, len(self.vectors.W.row))
        order = Sketch.learn(X[sample_of(n_rows)]).order(X) if prunes else np.arange(n_rows)
        size = prediction_batch_rows(backend.plan.storage.values_per_row + n_outputs)
        out = np.zeros((n_rows, n_outputs))

        def batch(start: int) -> None:
            rows = order[start : start + size]
            at = rows if prunes else slice(start, start + size)
            A = backend.prepare(X, rows, -1 - rows, self.dtype)  # ids that no support vector has
            bound = None if error is None else np.zeros(len(rows))
            for B, W in prepared or self._prepare():
                out[at] += backend.product(A, np.arange(len(rows)), B, W, n_outputs, slack if prunes else 0.0, bound)
            if error is not None:
                error[at] = bound

        team().map(batch, range(0, n_rows, size))
        return out

    @cached_property
    def _largest_weight(self) -> float:
        return float(np.abs(self.vectors.W.value).max())

    @cached_property
    def _float32(self) -> "Products | None":
        largest_value = float(abs(self.vectors.sample()).max())
        precision = self.backend.precision(largest_value, self._largest_weight)
        fits = precision == np.float32 and self._largest_weight > FLOAT32_WEIGHTS
        return replace(self, dtype=np.float32) if fits else None

    @cached_property
    def _unpacked(self) -> "Products":
        return replace(self, backend=choose_backend(self.backend.kernel, self.backend.preparation.unpacked()))

    @cached_property
    def _are_vectors_on_grid(self) -> bool:
        return all(np.isfinite(B.norms).all() for B, _ in self._prepared or self._prepare())

    def _is_off_grid(self, X: Matrix) -> bool:
        """A row that is missed here gets no bound, so it only costs time."""
        if self.backend.preparation.grid is None:
            return False
        rows = np.arange(X.shape[0])[probe_of(X.shape[0])]
        return not (
            np.isfinite(self.backend.prepare(X, rows, rows, self.dtype).norms).all() and self._are_vectors_on_grid
        )

    def estimate(self, X: Matrix) -> Estimate | None:
        """In float32, unless that does not suit the model."""
        products = self._float32
        if products is None:
            return None
        slack = FLOAT32_SLACK * self._largest_weight
        error = np.empty(X.shape[0])
        with np.errstate(over="ignore", invalid="ignore"):  # such a row gets no bound
            if products._is_off_grid(X):
                products = products._unpacked
            values = products(X, slack, error)
        return Estimate(values, np.where(error < NO_BOUND, error + slack, np.inf))
