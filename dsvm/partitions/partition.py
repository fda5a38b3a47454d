"""Partitions as tasks see them. A row's position counts through all partitions, in order."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dsvm.data.blocks import Block, Piece, load
from dsvm.data.location import Location
from dsvm.kernels.backend import Backend
from dsvm.kernels.locality import Sketch
from dsvm.kernels.rows import Rows
from dsvm.solver.problem import Labels


def labels_of(block: Block, classes: np.ndarray | None, first: int) -> Labels:
    n = len(block)
    y, role = np.zeros(n) if block.y is None else block.y, np.zeros(n, np.int16)
    if classes is not None:
        y = np.minimum(classes.searchsorted(y), len(classes) - 1)  # a class that has no weight is not listed
        role = y.astype(np.int16) if len(classes) > 2 else role
    return Labels(block.ids, np.asarray(y, float), np.ones(n) if block.weight is None else block.weight, role, first)


@dataclass
class Held:
    """A partition in memory: the rows `X[order]`, which may be a view of the caller's whole matrix."""

    X: Any
    order: np.ndarray
    labels: Labels
    _kept: tuple[Any, Rows] | None = field(default=None, repr=False)

    @classmethod
    def of(cls, block: Block, order: np.ndarray, classes: np.ndarray | None, first: int) -> "Held":
        without_rows = Block(np.empty((len(block), 0)), block.ids, block.y, block.weight)
        return cls(block.X, order, labels_of(without_rows.take(order), classes, first))

    def __getstate__(self) -> dict[str, Any]:
        """Only the partition's own rows travel."""
        return {"X": self.X[self.order], "order": np.arange(len(self.order)), "labels": self.labels}

    def __sizeof__(self) -> int:
        return 2 * Block(self.X, self.order).__sizeof__() * len(self.order) // max(self.X.shape[0], 1)

    def open(self, with_rows: bool = True) -> "Held":
        return self

    def rows(self, backend: Backend, dtype: Any) -> Rows:
        """All the rows, prepared once for as long as the same preparation and type are asked for."""
        key, kept = (backend.token, dtype), self._kept
        if kept is None or kept[0] != key:
            self._kept = kept = key, backend.prepare(self.X, self.order, self.labels.ids, dtype)
        return kept[1]

    def view(self, where: np.ndarray, backend: Backend, dtype: Any) -> tuple[Rows, np.ndarray]:
        """Prepared rows, and where the wanted ones are among them."""
        if (kept := self._kept) is not None and kept[0] == (backend.token, dtype):
            return kept[1], where
        return backend.prepare(self.X, self.order[where], self.labels.ids[where], dtype), np.arange(len(where))


@dataclass(frozen=True)
class Stored:
    """A partition that a task reads when it needs it: one of ours in zarr, or a source's own chunks."""

    origin: Location | Piece
    classes: np.ndarray | None
    first: int

    def open(self, with_rows: bool = True) -> Held:
        from dsvm.data.block_files import read_block

        block = read_block(self.origin, with_rows) if isinstance(self.origin, Location) else self.origin.load()
        return Held(block.X, np.arange(len(block)), labels_of(block, self.classes, self.first))


def hold(block: Block | Piece, sketch: Sketch | None, classes: np.ndarray | None, first: int) -> Held:
    block = load(block)
    return Held.of(block, sketch.order(block.X) if sketch else np.arange(len(block)), classes, first)
