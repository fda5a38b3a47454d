"""scikit-learn's view of a fitted SVM, in which support vectors are ordered by class and then by row."""

from typing import TypeAlias

import numpy as np
from scipy import sparse

from dsvm.data.blocks import Block
from dsvm.model.model import Model

DenseOrSparse: TypeAlias = "np.ndarray | sparse.csr_matrix"


def _one_or_each(values: np.ndarray) -> float | np.ndarray:
    return values.item() if len(values) == 1 else values.copy()


class SupportVectorAttributes:
    """All are computed from the model when they are asked for, so none can disagree with it."""

    @property
    def _model(self) -> Model:
        raise NotImplementedError

    @property
    def _order(self) -> np.ndarray:
        return np.lexsort((self._model.ids, self._model.labels))

    @property
    def _sign(self) -> int:
        """scikit-learn turns a binary classifier round, so that positive means `classes_[1]`."""
        classes = self._model.classes
        return -1 if classes is not None and len(classes) == 2 else 1

    @property
    def _is_sparse(self) -> bool:
        return any(isinstance(block, Block) and sparse.issparse(block.X) for block in self._model.expansion.blocks)

    @property
    def _gamma(self) -> float:
        return self._model.expansion.kernel.gamma

    @property
    def support_(self) -> np.ndarray:
        return self._model.ids[self._order]

    @property
    def support_vectors_(self) -> DenseOrSparse:
        if self._model.expansion.kernel.name == "precomputed":
            return np.empty((0, 0))
        X = self._model.expansion.vectors()[self._order].astype(float)
        return sparse.csr_matrix(X) if sparse.issparse(X) else X

    @property
    def n_support_(self) -> np.ndarray:
        classes = self._model.classes
        return np.bincount(self._model.labels, minlength=1 if classes is None else len(classes)).astype(np.int32)

    @property
    def dual_coef_(self) -> DenseOrSparse:
        """For a support vector of class c, row r holds its coefficient against class r, or r + 1 from c on."""
        model = self._model
        W = model.expansion.W
        n_classes = max(len(self.n_support_), 2)
        first, second = np.triu_indices(n_classes, 1)
        own = model.labels[W.row]
        other = first[W.column] + second[W.column] - own
        rows = np.where(other > own, other - 1, other)
        coefficients = np.zeros((n_classes - 1, len(model.ids)))
        np.add.at(coefficients, (rows, W.row), self._sign * W.value)
        coefficients = coefficients[:, self._order]
        return sparse.csr_matrix(coefficients) if self._is_sparse else coefficients

    @property
    def intercept_(self) -> np.ndarray:
        return self._sign * self._model.expansion.intercept

    @property
    def coef_(self) -> DenseOrSparse:
        if self._model.expansion.kernel.name != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        normal = self._sign * self._model.expansion.normal
        if self._is_sparse:
            return sparse.csr_matrix(normal)
        return normal if isinstance(normal, np.ndarray) else normal.toarray()

    @property
    def n_iter_(self) -> int | np.ndarray:
        steps = self._model.statistics["steps"]
        return int(steps[0]) if self._model.classes is None else steps.copy()

    @property
    def fit_status_(self) -> int:
        certificate = self._model.certificate
        return 0 if certificate is None or certificate.converged else 1

    @property
    def shape_fit_(self) -> tuple[int, int]:
        return self._model.n_rows, self._model.n_inputs

    @property
    def margin_(self) -> float | np.ndarray:
        """The margin's width 2 / ‖w‖ in feature space; with three or more classes, one for each pair."""
        return _one_or_each(self._model.margin)

    @property
    def n_free_support_(self) -> float | np.ndarray:
        """Support vectors strictly between their bounds, which lie on the margin."""
        return _one_or_each(self._model.statistics["free"])

    @property
    def n_bounded_support_(self) -> float | np.ndarray:
        return _one_or_each(self._model.statistics["bounded"])
