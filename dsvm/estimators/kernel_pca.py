"""Kernel PCA, from products with the kernel matrix alone."""

import time
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from threadpoolctl import threadpool_limits

from dsvm.cascade.door import ClientChoice, Session
from dsvm.certificate import Certificate
from dsvm.errors import InputError
from dsvm.estimators.base import KernelMachine, Listener
from dsvm.estimators.containers import Column, Predicted, Rows, is_lazy
from dsvm.estimators.inputs import TrainingRows
from dsvm.estimators.kernel_choice import Gamma, KernelParameter, kernel_for
from dsvm.estimators.parameters import COUNT, NONE, NOT_NEGATIVE, RULES, Seed
from dsvm.estimators.support import collect
from dsvm.estimators.training import warn_unconverged
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.rows import Weights
from dsvm.model.expansion import SLACK, Expansion
from dsvm.model.model import STATISTICS, Model
from dsvm.planner.models import plan_eigensolver
from dsvm.solver.eigen import Eigenpairs, dense_eigenpairs, krylov_eigenpairs

DEFAULT_TOL = 1e-8
DEFAULT_PRODUCTS = 300
MOST_DENSE_ROWS = 4096  # for all the components, whose vectors are as large as the kernel matrix
ZERO = 1e-12  # of the largest eigenvalue, as in scikit-learn
ROUNDING = 2e-15  # of the size of the kernel matrix before it is centred


@dataclass(kw_only=True, eq=False, repr=False)
class KernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelMachine):
    """The leading components of the centred kernel matrix, like `sklearn.decomposition.KernelPCA`, without forming it.

    `tol` bounds each residual ‖Kv - λv‖ over the largest eigenvalue; 0 means 1e-8. `max_iter` counts products with
    the kernel matrix. `eigen_solver` and `copy_X` are accepted, and change nothing.
    """

    n_components: int | None = field(default=None, kw_only=False)
    kernel: KernelParameter = "linear"
    gamma: Gamma = None
    coef0: float = 1.0
    tol: float = 0.0
    max_iter: int | None = None
    max_time: float | None = None
    remove_zero_eig: bool = False
    random_state: Seed = None
    eigen_solver: str = "auto"
    copy_X: bool = True

    type = "kernel-pca"
    _rules = RULES | {"gamma": NONE | RULES["gamma"], "tol": NOT_NEGATIVE, "max_iter": COUNT | NONE}

    def fit(  # type: ignore[override]
        self, X: TrainingRows, y: Column = None, *, client: ClientChoice = None, progress: Listener | None = None
    ) -> Self:
        """As for the SVMs, except that rows have no weights."""
        return super().fit(X, client=client, progress=progress)

    def _check_against(self, session: Session) -> None:
        n_rows = session.statistics.n_rows
        tally = session.statistics.tally
        if tally.heaviest != 1 or tally.weights.sum() != n_rows:
            raise InputError("kernel PCA takes no sample weights")
        if self.n_components is None and n_rows > MOST_DENSE_ROWS:
            raise InputError(
                f"all the components of {n_rows:,} rows would fill a matrix of {n_rows:,} x {n_rows:,}: "
                "set n_components"
            )

    def _is_out_of_budget(self, products: int, began: float) -> bool:
        is_late = self.max_time is not None and time.time() > began + self.max_time
        return is_late or products >= (self.max_iter or DEFAULT_PRODUCTS)

    def _eigenpairs(self, session: Session, kernel: Kernel, tol: float) -> Eigenpairs:
        """Eigenvalues that are negative, or lost in rounding, are given as zero."""
        n_rows = session.statistics.n_rows
        count = min(self.n_components or n_rows, n_rows)
        plan = plan_eigensolver(n_rows, count)
        multiply = session.solvers.multiplier(kernel, SLACK)

        def columns(step: int) -> np.ndarray:
            which = np.arange(0, n_rows, step)
            return multiply(Weights(which, np.arange(len(which)), np.ones(len(which))), len(which))

        def times(vectors: np.ndarray) -> np.ndarray:
            return multiply(Weights.dense(vectors), vectors.shape[1])

        noise = ROUNDING * n_rows * float(np.abs(columns(plan.probe_step)).mean())
        if plan.is_dense:
            pairs = dense_eigenpairs(columns(1), count, noise)
        else:
            start = check_random_state(self.random_state or 0).standard_normal((n_rows, plan.block))
            for pairs in krylov_eigenpairs(times, start, count, tol, noise):
                session.log.report(
                    "eigenvectors",
                    round=pairs.products,
                    n_support=n_rows,
                    kkt_gap=float(pairs.residuals.max()),
                    objective=float(pairs.values.sum()),
                )
                if self._is_out_of_budget(pairs.products, session.log.began):
                    break
        smallest = max(ZERO * pairs.values[0], noise)
        return pairs._replace(values=np.where(pairs.values > smallest, pairs.values, 0))

    def _train(self, session: Session) -> Model:
        kernel = kernel_for(self, session)
        tol = self.tol or DEFAULT_TOL
        with threadpool_limits(1, "blas"):  # its idle threads would spin on the cores that the product needs
            pairs = self._eigenpairs(session, kernel, tol)
        drops_zeros = self.remove_zero_eig or self.n_components is None
        count = np.count_nonzero(pairs.values) if drops_zeros else len(pairs.values)
        values = pairs.values[:count]
        vectors = pairs.vectors[:, :count]
        worst = float(pairs.residuals[:count].max(initial=0))
        if worst > tol:
            warn_unconverged(f"Solver terminated early: a residual is {worst:.3g}, above {tol:g}")

        # A component is Σ v K(x, ·) / √λ, less its training mean; the largest entry of v is positive.
        sign = np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(count)])
        factor = np.divide(sign, np.sqrt(values), out=np.zeros(count), where=values > 0)
        W = Weights.dense(vectors * factor)
        intercept = -pairs.means[:count] * factor

        statistics = np.zeros(count, STATISTICS)
        statistics["unit"] = np.sqrt(values)
        statistics["norm"] = values
        statistics["objective"] = pairs.residuals[:count]
        statistics["steps"] = pairs.products
        support = collect(session, np.arange(session.statistics.n_rows))
        return Model(
            type=self.type,
            parameters=self.parameters(),
            expansion=Expansion(kernel, session.statistics.sample.X.shape[1], support.blocks, W, intercept),
            ids=support.ids,
            labels=support.class_numbers,
            sides=np.zeros(len(W.row), np.int8),
            statistics=statistics,
            n_rows=session.statistics.n_rows,
            certificate=Certificate(worst <= tol, worst, float(values.sum()), None),
        )

    @property
    def eigenvalues_(self) -> np.ndarray:
        return self._model.statistics["norm"].copy()

    @property
    def eigenvectors_(self) -> np.ndarray:
        """[training row, component]; zero for an eigenvalue of zero."""
        model = self._model
        W = model.expansion.W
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

    def transform(self, X: Rows) -> Predicted:
        return self._apply(Model.predict, X)

    def fit_transform(
        self, X: Rows, y: Column = None, *, client: ClientChoice = None, progress: Listener | None = None
    ) -> Predicted:
        """The training rows' components are √λ v, so rows in memory need no further product."""
        self.fit(X, client=client, progress=progress)
        return self.transform(X) if is_lazy(X) else self.eigenvectors_ * np.sqrt(self.eigenvalues_)
