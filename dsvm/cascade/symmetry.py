"""The part of a sweep whose targets are sources too. Each entry among those rows is computed once, for both."""

from typing import NamedTuple

import numpy as np

from dsvm.kernels.backend import Backend
from dsvm.kernels.rows import Weights
from dsvm.partitions.shared_rows import Message
from dsvm.runtime.executor import Executor
from dsvm.runtime.tasks import Ref, task


class Known(NamedTuple):
    """A message's product on some rows."""

    values: np.ndarray  # [row, column]
    error: np.ndarray

    @classmethod
    def zeros(cls, n_rows: int, columns: int) -> "Known":
        return cls(np.zeros((n_rows, columns)), np.zeros(n_rows))


def _table(W: Weights, rows: np.ndarray, columns: int) -> np.ndarray:
    own = W.take(np.isin(W.row, rows))
    table = np.zeros((len(rows), columns))
    np.add.at(table, (rows.searchsorted(own.row), own.column), own.value)
    return table


def _within(backend: Backend, message: Ref[Message], rows: np.ndarray, others: np.ndarray, columns: int) -> list[Known]:
    """A block against itself, and against the sources that are in no block. `others` are in the other blocks."""
    B, W = message.get()
    error = np.zeros(len(rows))
    return [Known(backend.product(B, rows, B, W.take(~np.isin(W.row, others)), columns, 0.0, error), error)]


def _between(backend: Backend, message: Ref[Message], one: np.ndarray, other: np.ndarray, columns: int) -> list[Known]:
    B, W = message.get()
    errors = np.zeros(len(one)), np.zeros(len(other))
    values = backend.cross_product(B, one, _table(W, one, columns), B, other, _table(W, other, columns), 0.0, *errors)
    return [Known(*pair) for pair in zip(values, errors, strict=True)]


def mutual_product(
    executor: Executor, backend: Backend, message: Ref[Message], rows: np.ndarray, columns: int, n_blocks: int
) -> Known:
    """The message's product on some of its own `rows`, with a task for each pair of blocks."""
    blocks = [slice(i * len(rows) // n_blocks, (i + 1) * len(rows) // n_blocks) for i in range(n_blocks)]
    pairs = [(one, other) for i, one in enumerate(blocks) for other in blocks[i + 1 :]]
    tasks = [task("sweep", _within, backend, message, rows[at], np.delete(rows, at), columns) for at in blocks]
    tasks += [task("sweep", _between, backend, message, rows[one], rows[other], columns) for one, other in pairs]
    total = Known.zeros(len(rows), columns)
    for places, results in zip([*zip(blocks), *pairs], executor.run(tasks, spread=True), strict=True):
        for at, known in zip(places, results, strict=True):
            total.values[at] += known.values
            total.error[at] += known.error
    return total
