"""The functions that a problem is solved over. A *point* is one's coefficients, followed by its groups' intercepts."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dsvm.kernels.backend import Backend
from dsvm.kernels.linear import add_normal, apply_normals
from dsvm.kernels.rows import Matrix, Precision, Rows, Weights, join
from dsvm.kernels.span import Span, centre_gram, table
from dsvm.partitions.partition import Held
from dsvm.planner.linear import NEGLIGIBLE, SLACK, pass_cycles
from dsvm.solver.variables import GROUPS, Variables


class Shard(NamedTuple):
    """Some variables, which stand on `A[rows]`."""

    A: Rows
    rows: np.ndarray
    v: Variables

    def take(self, where: np.ndarray) -> "Shard":
        return Shard(self.A, self.rows[where], self.v.take(where))

    @staticmethod
    def packed(shards: Sequence["Shard"]) -> "Shard":
        """One shard that holds only its own rows, one for each variable."""
        A = join([(shard.A, shard.rows) for shard in shards])
        return Shard(A, np.arange(len(A.ids)), Variables.join([shard.v for shard in shards]))


@dataclass(frozen=True)
class Products(ABC):
    """What a task needs of a space: with Φ the rows' values on its basis functions, Φ @ coefficients and Φᵀ @ β."""

    backend: Backend

    def rows(self, held: Held, where: np.ndarray, dtype: Precision) -> tuple[Rows, np.ndarray]:
        """A partition's rows at `where`, prepared, and where they are among those."""
        if 2 * len(where) < len(held.order):
            return held.view(where, self.backend, dtype)
        return held.rows(self.backend, dtype), where

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of coefficients."""

    @property
    @abstractmethod
    def cycles(self) -> float:
        """Roughly, for one variable in one pass."""

    @property
    def prunes(self) -> bool:
        return self.backend.plan.prunes

    def near(self, shard: Shard, weights: np.ndarray) -> np.ndarray:
        """The basis functions that are not negligible on the weighted rows."""
        return (self.pull(shard, weights) > NEGLIGIBLE).nonzero()[0] if self.prunes else np.arange(self.size)

    @abstractmethod
    def basis_values(self, shard: Shard, columns: np.ndarray) -> Matrix:
        """Those of Φ that are `near`."""

    @abstractmethod
    def values(self, shard: Shard, coefficients: np.ndarray) -> np.ndarray:
        """[function, variable], from [function, coefficient]."""

    @abstractmethod
    def pull(self, shard: Shard, beta: np.ndarray) -> np.ndarray:
        """Φᵀβ."""

    def levels(self, shard: Shard, points: Sequence[np.ndarray]) -> np.ndarray:
        """`values` with their intercepts."""
        stacked = np.array(points)
        values = self.values(shard, np.ascontiguousarray(stacked[:, :-GROUPS]))
        for own, intercepts in zip(values, stacked[:, -GROUPS:], strict=True):
            own += intercepts[shard.v.group]
        return values


class LinearProducts(Products):
    @property
    def size(self) -> int:
        return self.backend.plan.storage.width

    @property
    def cycles(self) -> float:
        return pass_cycles(self.backend.plan, None)

    def basis_values(self, shard: Shard, columns: np.ndarray) -> Matrix:
        return shard.A.select(shard.rows).matrix()

    def rows(self, held: Held, where: np.ndarray, dtype: Precision) -> tuple[Rows, np.ndarray]:
        """A plain matrix serves as it is, since a copy would cost as much as several passes. It has no norms."""
        X = held.X
        is_plain = isinstance(X, np.ndarray) and X.dtype == np.float64 and X.flags.carray
        if not is_plain or self.backend.centre is not None or self.backend.plan.storage.is_sparse:
            return super().rows(held, where, dtype)
        first = int(held.order.min())
        n = int(held.order.max()) + 1 - first
        width = X.shape[1]
        data = X[first : first + n].reshape(-1)
        indptr = np.arange(0, (n + 1) * width, width)
        A = Rows(data, np.empty(0, np.uint32), indptr, np.zeros(n), np.zeros(n, np.int64), width, False)
        return A, held.order[where] - first

    def values(self, shard: Shard, coefficients: np.ndarray) -> np.ndarray:
        return apply_normals(shard.A, shard.rows, coefficients)

    def pull(self, shard: Shard, beta: np.ndarray) -> np.ndarray:
        normal = np.zeros(shard.A.width)
        add_normal(shard.A, shard.rows, beta, normal)
        return normal


@dataclass(frozen=True)
class CentreProducts(Products):
    centres: dict[np.dtype, Rows]  # by precision

    @property
    def size(self) -> int:
        return len(self.centres[np.dtype(np.float64)].ids)

    @property
    def cycles(self) -> float:
        return pass_cycles(self.backend.plan, self.size)

    def basis_values(self, shard: Shard, columns: np.ndarray) -> Matrix:
        return table(self.backend, shard.A, shard.rows, self.centres[shard.A.data.dtype], columns)

    def values(self, shard: Shard, coefficients: np.ndarray) -> np.ndarray:
        if not shard.v.size:
            return np.zeros((len(coefficients), 0))
        begins_row = _begins_row(shard)
        centres = self.centres[shard.A.data.dtype]
        W = Weights.dense(coefficients.T)
        values = self.backend.product(shard.A, shard.rows[begins_row], centres, W, len(coefficients), SLACK)
        return np.ascontiguousarray(values[begins_row.cumsum() - 1].T)

    def pull(self, shard: Shard, beta: np.ndarray) -> np.ndarray:
        begins_row = _begins_row(shard)
        centres = self.centres[shard.A.data.dtype]
        W = Weights.of(shard.rows[begins_row], np.bincount(begins_row.cumsum() - 1, beta))
        return self.backend.product(centres, np.arange(len(centres.ids)), shard.A, W, slack=SLACK)[:, 0]


def _begins_row(shard: Shard) -> np.ndarray:
    """A row's two variables share its kernel values."""
    return np.diff(shard.v.key >> 1, prepend=-1) != 0


class Space(ABC):
    """The driver's side. A function's squared norm is cᵀMc for its coefficients c, and w·w in its *coordinates*."""

    products: Products

    @property
    def size(self) -> int:
        return self.products.size

    @abstractmethod
    def metric(self) -> np.ndarray:
        """M."""

    @abstractmethod
    def weigh(self, coefficients: np.ndarray) -> np.ndarray:
        """M @ coefficients."""

    @abstractmethod
    def features(self, shard: Shard) -> Rows:
        """A row for each variable, whose dot product with w is the function's value."""

    @abstractmethod
    def coordinates(self, pull: np.ndarray) -> np.ndarray:
        """w of the function that belongs to a β with this Φᵀβ."""

    @abstractmethod
    def coefficients(self, w: np.ndarray) -> np.ndarray: ...


class LinearSpace(Space):
    """The coefficients are the normal vector w."""

    def __init__(self, backend: Backend) -> None:
        self.products = LinearProducts(backend)

    def metric(self) -> np.ndarray:
        return np.eye(self.size)

    def weigh(self, coefficients: np.ndarray) -> np.ndarray:
        return coefficients

    def features(self, shard: Shard) -> Rows:
        """Of a packed shard."""
        return shard.A if shard.A.is_sparse else Rows.of(shard.A.matrix())

    def coordinates(self, pull: np.ndarray) -> np.ndarray:
        return pull

    def coefficients(self, w: np.ndarray) -> np.ndarray:
        return w


class CentreSpace(Space):
    """The coefficients are those of the centres, and the features are Nyström's."""

    def __init__(self, products: CentreProducts) -> None:
        self.products = products
        self._span = Span.of(products.backend, products.centres[np.dtype(np.float64)])

    def metric(self) -> np.ndarray:
        return centre_gram(self._span.backend, self._span.centres)

    def weigh(self, coefficients: np.ndarray) -> np.ndarray:
        return self._span.factor @ (coefficients @ self._span.factor)

    def features(self, shard: Shard) -> Rows:
        return Rows.of(self._span.features(shard.A, shard.rows))

    def coordinates(self, pull: np.ndarray) -> np.ndarray:
        return self._span.coordinates(pull)

    def coefficients(self, w: np.ndarray) -> np.ndarray:
        return self._span.coefficients(w)
