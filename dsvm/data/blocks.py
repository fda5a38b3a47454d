"""What training and prediction ask of any data: numbered rows, a bounded block at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, TypeAlias, TypeGuard, runtime_checkable

import numpy as np
from scipy import sparse

if TYPE_CHECKING:
    from dsvm.data.location import Location

MOST_CLASSES = 1000
Matrix: TypeAlias = np.ndarray | sparse.csr_array
"""A C-ordered 2-D array, or a `scipy.sparse.csr_array` with sorted and unique indices; float32 or float64."""


def matrix_bytes(X: Matrix) -> int:
    return X.nbytes if isinstance(X, np.ndarray) else X.data.nbytes + X.indices.nbytes + X.indptr.nbytes


def matrix_arrays(X: Matrix) -> dict[str, np.ndarray]:
    """The plain arrays that a matrix consists of, under the names that every file of dsvm gives them."""
    if isinstance(X, np.ndarray):
        return {"X": X}
    return {"data": X.data, "indices": X.indices, "indptr": X.indptr}


def stack(matrices: Sequence[Matrix]) -> Matrix:
    """Join matrices of one width, top to bottom."""
    if len(matrices) == 1:
        return matrices[0]
    if any(sparse.issparse(X) for X in matrices):
        return sparse.vstack([sparse.csr_array(X) for X in matrices], format="csr")
    return np.concatenate(matrices)


@dataclass(frozen=True)
class Block:
    """Some rows, ready for a kernel. A block may be empty."""

    X: Matrix
    ids: np.ndarray  # int64: each row's place in the original input, whichever rows were left out
    y: np.ndarray | None = None  # numbers, or class names as a NumPy string array
    weight: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def __sizeof__(self) -> int:
        """Dask decides what to spill by this."""
        return matrix_bytes(self.X) + sum(a.nbytes for a in (self.ids, self.y, self.weight) if a is not None)

    def take(self, index: np.ndarray | slice) -> "Block":
        y = None if self.y is None else self.y[index]
        weight = None if self.weight is None else self.weight[index]
        return Block(self.X[index], self.ids[index], y, weight)

    def arrays(self) -> dict[str, np.ndarray]:
        """The block taken apart, for a file or a message. Nothing is copied."""
        columns = {"ids": self.ids, "y": self.y, "weight": self.weight}
        return matrix_arrays(self.X) | {name: values for name, values in columns.items() if values is not None}

    @staticmethod
    def from_arrays(arrays: Mapping[str, np.ndarray], width: int) -> "Block":
        """The reverse of `arrays`. Sparse rows do not tell their `width`."""
        ids = arrays["ids"]
        if "X" in arrays:
            X = arrays["X"]
        else:
            X = sparse.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), shape=(len(ids), width))
        return Block(X, ids, arrays.get("y"), arrays.get("weight"))

    @staticmethod
    def join(blocks: Sequence["Block"]) -> "Block":
        return Block(
            stack([block.X for block in blocks]),
            np.concatenate([block.ids for block in blocks]),
            _joined([block.y for block in blocks]),
            _joined([block.weight for block in blocks]),
        )


def _joined(columns: Sequence[np.ndarray | None]) -> np.ndarray | None:
    present = [column for column in columns if column is not None]
    return np.concatenate(present) if present else None


class Piece(Protocol):
    """A small, picklable recipe for one block. A task runs it where the rows are needed."""

    def load(self) -> Block: ...


@runtime_checkable
class StoredPiece(Piece, Protocol):
    """A piece of a zarr store."""

    @property
    def chunk_bytes(self) -> int:
        """The most that is decoded at once, however few rows the piece has."""

    def labels(self) -> Block:
        """The block without its features, which are not read."""


class Source(Protocol):
    """Rows that need not fit in memory. Estimators take one in place of `X` and `y`."""

    @property
    def n_rows(self) -> int:
        """Rows in the original input: every id is below this."""

    @property
    def n_features(self) -> int: ...

    @property
    def paths(self) -> Sequence["Location"]:
        """The places that the pieces read, which every worker must be able to see."""

    def pieces(self, max_bytes: int) -> Sequence[Piece]:
        """Cover the rows in order, with blocks of at most about `max_bytes` each."""


def is_source(X: object) -> TypeGuard[Source]:
    return hasattr(type(X), "pieces")  # of the type, because a DataFrame's columns are attributes too


def load(piece: Block | Piece) -> Block:
    return piece if isinstance(piece, Block) else piece.load()
