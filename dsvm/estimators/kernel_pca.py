"""Kernel PCA on the tile product."""

import time
import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from threadpoolctl import threadpool_limits

from dsvm.cascade import (
    Session,
)
from dsvm.certificate import Certificate
from dsvm.errors import InputError
from dsvm.estimators import inputs
from dsvm.estimators.base import KernelMachine
from dsvm.estimators.parameters import RULES
from dsvm.estimators.support import collect
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.rows import Weights
from dsvm.model.expansion import SLACK, Expansion
from dsvm.model.model import STATISTICS, Model
from dsvm.solver.eigen import Eigenpairs, dense_eigenpairs, krylov_eigenpairs

DEFAULT_TOL = 1e-8
MOST_PRODUCTS = 300
MOST_DENSE_ROWS = 4096  # for all the components, whose vectors are as large as the kernel matrix
ZERO = 1e-12  # of the largest eigenvalue, as in scikit-learn
ROUNDING = 2e-15  # of the size of the kernel matrix before it is centred


@dataclass(kw_only=True, eq=False, repr=False)
class KernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelMachine):
    """The leading components of the centred kernel matrix, like `sklearn.decomposition.KernelPCA`, without forming it.

    `tol` bounds each residual ‖Kv - λv‖ over the largest eigenvalue; 0 means 1e-8. `max_iter` counts products with
    the kernel matrix. `eigen_solver` and `copy_X` are accepted, and change nothing.
    """

    n_components: int | None = None
    kernel: Any = "linear"
    gamma: Any = None
    coef0: float = 1.0
    tol: float = 0.0
    max_iter: int | None = None
    max_time: float | None = None
    remove_zero_eig: bool = False
    random_state: Any = None
    eigen_solver: str = "auto"
    copy_X: bool = True

    type = "kernel-pca"
    _rules = RULES | {
        "gamma": (lambda value: value is None or RULES["gamma"][0](value), f"None, {RULES['gamma'][1]}"),
        "tol": RULES["epsilon"],
        "max_iter": RULES["n_components"],
        "remove_zero_eig": RULES["verbose"],
    }

    def fit(self, X: Any, y: Any = None, *, client: Any = None, progress: Any = None) -> Self:  # type: ignore[override]
        """As for the SVMs, except that rows have no weights."""
        return super().fit(X, client=client, progress=progress)

    def _eigenpairs(self, session: Session, kernel: Kernel, tol: float) -> Eigenpairs:
        """Eigenvalues that are negative, or lost in rounding, are given as zero."""
        n, log = session.statistics.n_rows, session.log
        if self.n_components is None and n > MOST_DENSE_ROWS:
            raise InputError(f"all the components of {n:,} rows would fill a matrix of {n:,} x {n:,}: set n_components")
        count, rows = min(self.n_components or n, n), np.arange(n)
        multiply = session.multiplier(kernel, SLACK)

        def columns(which: np.ndarray) -> np.ndarray:
            return multiply(Weights(which, np.arange(len(which)), np.ones(len(which))), len(which))

        noise, block = ROUNDING * n * float(np.abs(columns(rows[:: n // 8 + 1])).mean()), count + 2 + count // 4
        if n <= max(4 * block, 200):
            pairs = dense_eigenpairs(columns(rows), count, noise)
        else:
            start = check_random_state(self.random_state or 0).standard_normal((n, block))
            for pairs in krylov_eigenpairs(lambda V: multiply(Weights.dense(V), V.shape[1]), start, count, tol, noise):
                gap, variance = float(pairs.residuals.max()), float(pairs.values.sum())
                log.report("eigenvectors", round=pairs.products, n_support=n, kkt_gap=gap, objective=variance)
                is_late = self.max_time is not None and time.time() > log.began + self.max_time
                if is_late or pairs.products >= (self.max_iter or MOST_PRODUCTS):
                    break
        return pairs._replace(values=np.where(pairs.values > max(ZERO * pairs.values[0], noise), pairs.values, 0))

    def _train(self, session: Session) -> Model:
        data, kernel, tol = session.statistics, self._kernel(session), self.tol or DEFAULT_TOL
        if data.tally.heaviest != 1 or data.tally.weights.sum() != data.n_rows:
            raise InputError("kernel PCA takes no sample weights")
        with threadpool_limits(1, "blas"):  # its idle threads would spin on the cores that the product needs
            pairs = self._eigenpairs(session, kernel, tol)
        values = pairs.values
        count = np.count_nonzero(values) if self.remove_zero_eig or self.n_components is None else len(values)
        values, vectors, gap = values[:count], pairs.vectors[:, :count], float(pairs.residuals[:count].max(initial=0))
        if gap > tol:
            warnings.warn(f"Solver terminated early: a residual is {gap:.3g}, above {tol:g}", ConvergenceWarning, 4)
        # A component is Σ v K(x, ·) / √λ, less its training mean; the largest entry of v is positive.
        sign = np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(count)])
        factor = np.divide(sign, np.sqrt(values), out=np.zeros(count), where=values > 0)
        statistics, W = np.zeros(count, STATISTICS), Weights.dense(vectors * factor)
        statistics["unit"], statistics["norm"] = np.sqrt(values), values
        statistics["objective"], statistics["steps"] = pairs.residuals[:count], pairs.products
        blocks, ids, _ = collect(session, np.arange(data.n_rows))
        return Model(
            self.type,
            self.parameters(),
            Expansion(kernel, data.sample.X.shape[1], blocks, W, -pairs.means[:count] * factor),
            ids,
            np.zeros(len(ids), np.int32),
            np.zeros(len(W.row), np.int8),
            statistics,
            data.n_rows,
            Certificate(gap <= tol, gap, float(values.sum()), None),
        )

    @property
    def eigenvalues_(self) -> np.ndarray:
        return self._model.statistics["norm"].copy()

    @property
    def eigenvectors_(self) -> np.ndarray:
        """[training row, component]; zero for an eigenvalue of zero."""
        model, W = self._model, self._model.expansion.W
        vectors = np.zeros((len(model.ids), len(model.statistics)))
        vectors[W.row, W.column] = W.value
        return vectors[model.ids.argsort()] * model.statistics["unit"]

    @property
    def residuals_(self) -> np.ndarray:
        """‖Kv - λv‖ over the largest eigenvalue, for each component."""
        return self._model.statistics["objective"].copy()

    @property
    def n_iter_(self) -> int:
        return int(self._model.statistics["steps"].max(initial=1))

    @property
    def gamma_(self) -> float:
        return self._model.expansion.kernel.gamma

    @property
    def _n_features_out(self) -> int:
        return len(self._model.statistics)

    def transform(self, X: Any) -> Any:
        return self._apply("predict", X)

    def fit_transform(self, X: Any, y: Any = None, **options: Any) -> Any:
        """The training rows' components are √λ v, so rows in memory need no further product."""
        self.fit(X, **options)
        return self.transform(X) if inputs.is_lazy(X) else self.eigenvectors_ * np.sqrt(self.eigenvalues_)
