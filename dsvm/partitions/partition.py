"""One partition, as a task sees it. A row's position counts through all the partitions, in order."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from dsvm.data.blocks import Block, Matrix, Piece, StoredPiece, load, matrix_bytes
from dsvm.data.location import Location
from dsvm.kernels.backend import Backend
from dsvm.kernels.locality import Sketch
from dsvm.kernels.rows import Precision, Rows
from dsvm.solver.problem import Labels


def labels_of(block: Block, classes: np.ndarray | None, first: int, order: np.ndarray | slice = slice(None)) -> Labels:
    """Of the rows `block[order]`, which take the positions from `first` on."""
    ids = block.ids[order]
    y = np.zeros(len(ids)) if block.y is None else block.y[order]
    weight = np.ones(len(ids)) if block.weight is None else block.weight[order]
    role = np.zeros(len(ids), np.int16)
    if classes is not None:
        y = np.minimum(classes.searchsorted(y), len(classes) - 1)  # a class that has no weight is not listed
        role = y.astype(np.int16) if len(classes) > 2 else role
    return Labels(ids, np.asarray(y, float), weight, role, np.arange(first, first + len(ids)))


class Partition(Protocol):
    def open(self, with_rows: bool = True) -> "Held":
        """Without rows, only the labels are needed."""


@dataclass
class Held:
    """A partition in memory: the rows `X[order]`, where X may be the caller's whole matrix."""

    X: Matrix
    order: np.ndarray
    labels: Labels
    _prepared: tuple[bytes, Precision, Rows] | None = field(default=None, repr=False)

    @classmethod
    def of(cls, block: Block, order: np.ndarray, classes: np.ndarray | None, first: int) -> "Held":
        return cls(block.X, order, labels_of(block, classes, first, order))

    def __getstate__(self) -> dict[str, object]:
        """Only the partition's own rows travel."""
        order = np.arange(len(self.order))
        is_whole = self.X.shape[0] == len(order) and np.array_equal(self.order, order)
        return {"X": self.X if is_whole else self.X[self.order], "order": order, "labels": self.labels}

    def __sizeof__(self) -> int:
        """Dask decides what to spill by this. The prepared rows are about as large again."""
        return 2 * (matrix_bytes(self.X) // max(self.X.shape[0], 1) + self.order.itemsize) * len(self.order)

    def open(self, with_rows: bool = True) -> "Held":
        return self

    def _kept(self, backend: Backend, dtype: Precision) -> Rows | None:
        prepared = self._prepared
        return prepared[2] if prepared is not None and prepared[:2] == (backend.token, dtype) else None

    def rows(self, backend: Backend, dtype: Precision) -> Rows:
        """All the rows, prepared once for as long as the same preparation and type are asked for."""
        rows = self._kept(backend, dtype)
        if rows is None:
            rows = backend.prepare(self.X, self.order, self.labels.ids, dtype)
            self._prepared = backend.token, dtype, rows
        return rows

    def view(self, where: np.ndarray, backend: Backend, dtype: Precision) -> tuple[Rows, np.ndarray]:
        """Prepared rows, and where the wanted ones are among them."""
        rows = self._kept(backend, dtype)
        if rows is not None:
            return rows, where
        return backend.prepare(self.X, self.order[where], self.labels.ids[where], dtype), np.arange(len(where))


@dataclass(frozen=True)
class Stored:
    """A partition that a task reads when it needs it: one of ours in zarr, or a source's own chunks."""

    origin: Location | Block | Piece
    classes: np.ndarray | None
    first: int

    def open(self, with_rows: bool = True) -> Held:
        from dsvm.data.block_files import read_block

        if isinstance(self.origin, Location):
            block = read_block(self.origin, with_rows)
        elif not with_rows and isinstance(self.origin, StoredPiece):
            block = self.origin.labels()
        else:
            block = load(self.origin)
        return Held(block.X, np.arange(len(block)), labels_of(block, self.classes, self.first))


def hold(block: Block, sketch: Sketch | None, classes: np.ndarray | None, first: int) -> Held:
    """With a `sketch`, in order of locality."""
    return Held.of(block, sketch.order(block.X) if sketch else np.arange(len(block)), classes, first)
