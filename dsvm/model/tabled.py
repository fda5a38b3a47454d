"""The sums of very many outputs, such as the pairs of many classes, each of which has only a few support vectors.

The kernel values of some rows go into a table first. Each output then reads its own lines of that.
"""

import numpy as np
from scipy import sparse

from dsvm.data.blocks import Matrix, load
from dsvm.jit import bare
from dsvm.kernels.backend import Backend
from dsvm.kernels.blocks import BlockBackend
from dsvm.kernels.rows import join
from dsvm.kernels.simd import full, lanes, lanes_of, padded, store
from dsvm.kernels.simd import load as load_lanes
from dsvm.model.vectors import Vectors
from dsvm.planner.prediction import TABLE_ROWS, table_sources
from dsvm.threads import scratch, team


class TabledSums:
    def __init__(self, backend: Backend, vectors: Vectors) -> None:
        self.backend = backend
        blocks = list(map(load, vectors.blocks))
        parts = [backend.prepare(block.X, np.arange(len(block)), np.array(block.ids), np.float64) for block in blocks]
        self.B = parts[0] if len(parts) == 1 else join([(part, np.arange(len(part.ids))) for part in parts])
        W = vectors.W
        n_vectors = len(self.B.ids)
        index = sparse.get_index_dtype(maxval=len(W.row))
        starts = W.row.searchsorted(np.arange(n_vectors + 1, dtype=W.row.dtype)).astype(index)
        self.weights = sparse.csc_array(
            (W.value, np.asarray(W.column, index), starts), (vectors.n_outputs, n_vectors)
        ).tocsr()

    def __call__(self, X: Matrix) -> np.ndarray:
        """[row, output]"""
        weights = self.weights
        out = np.empty((X.shape[0], weights.shape[0]))

        def batch(start: int) -> None:
            K = self._table(X, np.arange(start, min(start + TABLE_ROWS, len(out))))
            sums = scratch("sums of a pair", lanes_of(np.float64), np.float64)
            own = out[start : start + TABLE_ROWS]
            _weigh(K.reshape(-1), K.shape[1], weights.indptr, weights.indices, weights.data, sums, own)

        team().map(batch, range(0, len(out), TABLE_ROWS))
        return out

    def _table(self, X: Matrix, rows: np.ndarray) -> np.ndarray:
        """[support vector, row], padded to whole vectors. It is valid until this thread's next call."""
        backend = self.backend
        A = backend.prepare(X, rows, -1 - rows, np.float64)  # ids that no support vector has
        targets = np.arange(len(rows))
        n_vectors = len(self.B.ids)
        pitch = padded(len(rows), np.float64)
        K = scratch("table", n_vectors * pitch, np.float64)[: n_vectors * pitch].reshape(n_vectors, pitch)
        size = table_sources(backend.row_bytes(np.float64))
        for first in range(0, n_vectors, size):
            sources = np.arange(first, min(first + size, n_vectors))
            if isinstance(backend, BlockBackend):  # a precomputed kernel is known only from the new rows' side
                K[sources, : len(rows)] = backend.block(A, targets, self.B, sources).T
            else:
                backend.fill(K[first : first + size], 0, A, targets, self.B, sources)
        return K


@bare
def _weigh(
    K: np.ndarray,
    pitch: int,
    starts: np.ndarray,
    vector: np.ndarray,
    value: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    """`starts`, `vector` and `value` are the weights as a CSR matrix, [output, support vector]."""
    n = lanes(K)
    for output in range(out.shape[1]):
        for first in range(0, len(out), n):
            even = odd = full(K, 0)  # two sums hide the latency of a multiply-add
            for k in range(np.uint64(starts[output]), np.uint64(starts[output + 1])):
                even, odd = odd + load_lanes(K, vector[k] * pitch + first) * value[k], even
            store(sums, 0, even + odd)
            for lane in range(np.uint64(min(n, len(out) - first))):
                out[np.uint64(first) + lane, np.uint64(output)] = sums[lane]
