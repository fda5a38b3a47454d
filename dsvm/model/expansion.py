"""f(x) = Σ coefficient · K(x, support vector) + intercept, for several outputs at once, in float64."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from dsvm.data.blocks import Block, Matrix, Piece, load, stack
from dsvm.data.location import Location
from dsvm.kernels.backend import Backend
from dsvm.kernels.choice import backend_for
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.locality import Sketch
from dsvm.kernels.rows import Rows, Weights
from dsvm.model.archive import Archived
from dsvm.model.spool import Carried
from dsvm.planner.certification import FEASIBLE
from dsvm.planner.models import is_worth_pruning, prediction_batch_rows, sample_of
from dsvm.threads import team

SLACK = 1e-13  # all that pruning may drop from a value


def _beside(X: Matrix, column: np.ndarray) -> Matrix:
    return sparse.hstack([sparse.csr_array(X), sparse.csr_array(column)], format="csr")


@dataclass
class Expansion:
    """`W.row` counts through the `blocks` of support vectors, which are read when needed if they are `Piece`s."""

    kernel: Kernel
    n_features: int
    blocks: Sequence[Block | Piece]
    W: Weights
    intercept: np.ndarray

    def __getstate__(self) -> dict[str, object]:
        """Without what is cached."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def files(self) -> list[Location]:
        """The model files that a pickle of this would read its support vectors from."""
        return list({block.location for block in self.blocks if isinstance(block, Archived)})

    def self_contained(self) -> Self:
        if not self.files:
            return self
        return replace(self, blocks=[Carried(block) if isinstance(block, Archived) else block for block in self.blocks])

    def parts(self) -> Iterator[tuple[Block, Weights]]:
        """Each block with its own coefficients."""
        first = 0
        for block in map(load, self.blocks):
            at = slice(*self.W.row.searchsorted((first, first + len(block))))
            yield block, Weights(self.W.row[at] - first, self.W.column[at].copy(), self.W.value[at].copy())
            first += len(block)

    def vectors(self) -> Matrix:
        return stack([load(block).X for block in self.blocks]) if self.blocks else np.empty((0, self.n_features))

    @cached_property
    def normal(self) -> Matrix:
        """The linear kernel's weight vectors, [output, feature]; sparse if the support vectors are.

        Far from the origin the terms of Σβx would cancel. With Σβ = 0 it equals Σβ(x - c), whose terms do not.
        """
        outputs = len(self.intercept)
        centre = backend_for(self.kernel, self._sample(), centre_linear=True).centre if self._is_balanced() else None
        total: Matrix = sparse.csr_array((outputs, self.n_features))
        for block, W in self.parts():
            X = block.X if centre is None else block.X - centre
            total = total + sparse.csr_array((W.value, (W.column, W.row)), (outputs, len(block))) @ X
        return total

    def _is_balanced(self) -> bool:
        sums, masses = (np.bincount(self.W.column, values) for values in (self.W.value, np.abs(self.W.value)))
        return len(sums) > 0 and bool((np.abs(sums) <= FEASIBLE * masses).all())

    def uncentred(self, centre: np.ndarray | None) -> Self:
        """The same linear function on raw rows, if its intercept was found for rows less their `centre`."""
        return self if centre is None else replace(self, intercept=self.intercept - self.normal @ centre)

    def _sample(self) -> Matrix:
        X = load(self.blocks[0]).X
        return X[sample_of(X.shape[0])]

    @cached_property
    def _backend(self) -> Backend:
        return backend_for(self.kernel, self._sample())

    def _prepare(self) -> Iterator[tuple[Rows, Weights]]:
        for block, W in self.parts():
            yield self._backend.prepare(block.X, np.arange(len(block)), np.array(block.ids), np.float64), W

    @cached_property
    def _prepared(self) -> list[tuple[Rows, Weights]] | None:
        return list(self._prepare()) if all(isinstance(block, Block) for block in self.blocks) else None

    def __call__(self, X: Matrix, pruned: bool = True) -> np.ndarray:
        """[row, output]. Columns beyond `n_features` are ones that every support vector has at zero."""
        out = self._sums(X, pruned) if X.shape[1] <= self.n_features else self._wider_sums(X, pruned)
        out += self.intercept
        if self.kernel.name != "rbf" and not np.isfinite(out).all():
            raise self.kernel.overflow()
        return out

    def _wider_sums(self, X: Matrix, pruned: bool) -> np.ndarray:
        """Extra columns add to every distance alike, as in LIBSVM, and to no dot product."""
        known = X[:, : self.n_features]
        if not self.kernel.is_radial:
            return self._sums(known, pruned)
        extra = X[:, self.n_features :].astype(float)
        squares = (extra * extra).sum(axis=1)[:, None]
        if self.kernel.name == "rbf":  # a factor, so the support vectors stay as they were prepared
            return self._sums(known, pruned) * np.exp(-self.kernel.gamma * squares)
        blocks = [replace(block, X=_beside(block.X, np.zeros((len(block), 1)))) for block in map(load, self.blocks)]
        wider = replace(self, n_features=self.n_features + 1, blocks=blocks)
        return wider._sums(_beside(known, np.sqrt(squares)), pruned)

    def _sums(self, X: Matrix, pruned: bool) -> np.ndarray:
        """The values without their intercepts."""
        if not X.shape[0] or not len(self.W.row):
            return np.zeros((X.shape[0], len(self.intercept)))
        if self.kernel.name == "linear":
            out = X @ self.normal.T
            return out if isinstance(out, np.ndarray) else out.toarray()
        return self._products(X, pruned)

    def _products(self, X: Matrix, may_prune: bool) -> np.ndarray:
        n_rows = X.shape[0]
        n_outputs = len(self.intercept)
        backend = self._backend
        prepared = self._prepared
        prunes = may_prune and backend.plan.prunes and is_worth_pruning(n_rows, len(self.W.row))
        order = Sketch.learn(X[sample_of(n_rows)]).order(X) if prunes else np.arange(n_rows)
        size = prediction_batch_rows(backend.plan.storage.values_per_row + n_outputs)
        out = np.zeros((n_rows, n_outputs))

        def batch(start: int) -> None:
            rows = order[start : start + size]
            A = backend.prepare(X, rows, rows, np.float64)
            for B, W in prepared or self._prepare():
                values = backend.product(A, np.arange(len(rows)), B, W, n_outputs, SLACK if prunes else 0.0)
                out[rows if prunes else slice(start, start + size)] += values

        team().map(batch, range(0, n_rows, size))
        return out
