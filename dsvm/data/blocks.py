"""What training and prediction ask of any data: numbered rows, a bounded block at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
from scipy import sparse

MOST_CLASSES = 1000
Matrix: TypeAlias = np.ndarray | sparse.csr_array
"""A C-ordered 2-D array, or a `scipy.sparse.csr_array` with sorted and unique indices; float32 or float64."""


def matrix_bytes(X: Matrix) -> int:
    return int(X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if sparse.issparse(X) else X.nbytes)


def matrix_arrays(X: Matrix) -> dict[str, np.ndarray]:
    """The plain arrays that a matrix consists of, under the names that every file of dsvm gives them."""
    if sparse.issparse(X):
        return {"data": X.data, "indices": X.indices, "indptr": X.indptr}
    return {"X": X}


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
        y, weight = (None if a is None else a[index] for a in (self.y, self.weight))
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
        def column(name: str) -> Any:
            return None if getattr(blocks[0], name) is None else np.concatenate([getattr(b, name) for b in blocks])

        return Block(stack([block.X for block in blocks]), column("ids"), column("y"), column("weight"))


class Piece(Protocol):
    """A small, picklable recipe for one block. A task runs it where the rows are needed."""

    def load(self) -> Block: ...


class Source(Protocol):
    """Rows that need not fit in memory. Estimators take one in place of `X` and `y`."""

    @property
    def n_rows(self) -> int:
        """Rows in the original input: every id is below this."""

    @property
    def n_features(self) -> int: ...

    @property
    def paths(self) -> Sequence[Any]:
        """The `Location`s that the pieces read, which every worker must be able to see."""

    def pieces(self, max_bytes: int) -> Sequence[Piece]:
        """Cover the rows in order, with blocks of at most about `max_bytes` each."""


def is_source(X: Any) -> bool:
    return hasattr(type(X), "pieces")  # of the type, because a DataFrame's columns are attributes too


def load(piece: Block | Piece) -> Block:
    return piece if isinstance(piece, Block) else piece.load()
