"""Products whose result comes to the driver: on shared rows, and on the rows that a fold holds out."""

from collections.abc import Sequence

import numpy as np

from dsvm.data.blocks import Block
from dsvm.kernels.backend import Backend
from dsvm.kernels.rows import Precision, Weights
from dsvm.partitions.partition import Partition
from dsvm.partitions.partitioned import Partitions
from dsvm.partitions.positions import distinct
from dsvm.partitions.shared_rows import Excerpt, Message, SharedRows
from dsvm.planner.cascade import HELD_OUT_SLACK
from dsvm.runtime.tasks import Ref, Routine, results_of, task
from dsvm.solver.problem import is_marked


def _multiply(excerpt: Excerpt, backend: Backend, message: Ref[Message], columns: int, slack: float) -> np.ndarray:
    A, targets = excerpt.view()
    B, W = message.get()
    return backend.product(A, targets, B, W, columns, slack).astype(A.data.dtype)


def product(
    rows: SharedRows, backend: Backend, positions: np.ndarray, W: Weights, columns: int, slack: float
) -> Routine[np.ndarray]:
    """K @ W at some of the rows' positions, with a task for each shard."""
    out = np.zeros((len(positions), columns))
    shards = rows.by_shard(positions)
    for message, _ in rows.publish(W):
        tasks = [task("sweep", _multiply, excerpt, backend, message, columns, slack) for excerpt, _ in shards]
        results = yield from results_of(tasks)
        for (_, at), values in zip(shards, results, strict=True):
            out[at] += values
    return out


def _on_marked(
    partition: Ref[Partition],
    marks: Sequence[np.ndarray],
    backend: Backend,
    dtype: Precision,
    message: Ref[Message] | None,
    columns: int,
) -> list[Block]:
    held = partition.get().open()
    labels = held.labels
    blocks = []
    for k, bits in enumerate(marks):
        rows = is_marked(bits, labels.ids).nonzero()[0]
        values = np.zeros((len(rows), columns))
        if message is not None:
            B, W = message.get()
            own = W._replace(column=W.column - k * columns).take(W.column // columns == k)
            values = backend.product(held.rows(backend, dtype), rows, B, own, columns, HELD_OUT_SLACK)
        blocks.append(Block(values, labels.ids[rows], labels.y[rows], labels.weight[rows]))
    return blocks


def held_out_product(
    partitions: Partitions, backend: Backend, dtype: Precision, W: Weights, columns: int, marks: Sequence[np.ndarray]
) -> list[Block]:
    """K @ W on each set of marked rows, with the next `columns` of W: blocks in order of id, whose X is that."""
    totals: list[Block] = []
    published = partitions.fetch(distinct(W.row), backend, dtype).publish(W) if len(W.row) else [(None, None)]
    for message, _ in published:
        tasks = [task("predict", _on_marked, ref, marks, backend, dtype, message, columns) for ref in partitions.refs]
        blocks = [Block.join(parts) for parts in zip(*partitions.executor.run(tasks), strict=True)]
        for total, block in zip(totals, blocks, strict=False):
            block.X[:] += total.X
        totals = blocks
    return [block.take(block.ids.argsort()) for block in totals]
