"""The kernel values of a pair's working set against all the pair's rows: a *line* for each member.

Lines are either rows of the tile's Gram matrix, or they are computed as their members join. The second suits larger
pairs, most of whose rows never do.
"""

from typing import NamedTuple

import numpy as np

from dsvm.jit import FALSE, ZERO, step
from dsvm.kernels.linear import DOT_PRODUCT
from dsvm.kernels.rows import Rows
from dsvm.kernels.simd import spread_pitch
from dsvm.kernels.tiles.table import fill_panels
from dsvm.kernels.tiles.tile import Coefficients, Tile
from dsvm.solver.variables import Variables
from dsvm.threads import scratch


class Lines(NamedTuple):
    """A variable's `key` is its row of A, and its `name` is its column of K."""

    K: np.ndarray
    flat: np.ndarray  # the same
    is_gram: bool
    line: np.ndarray  # each member's row of K
    sources: np.ndarray  # and of A
    formula: Coefficients
    A: Rows
    tile: Tile
    entries: np.ndarray  # one number: how many have been computed

    @classmethod
    def of_gram(cls, K: np.ndarray, A: Rows) -> "Lines":
        return cls._on(K, True, DOT_PRODUCT, A)

    @classmethod
    def on_demand(cls, formula: Coefficients, A: Rows, n_members: int, n_rows: int) -> "Lines":
        pitch = spread_pitch(n_rows, np.float64)
        K = scratch("tile gram", n_members * pitch, np.float64)[: n_members * pitch].reshape(n_members, pitch)
        return cls._on(K, False, formula, A)

    @classmethod
    def _on(cls, K: np.ndarray, is_gram: bool, formula: Coefficients, A: Rows) -> "Lines":
        line, sources = np.empty((2, len(K)), np.int64)
        tile = Tile.for_rows(A, A.most_values(np.arange(len(A.ids))))
        return cls(K, K.reshape(-1), is_gram, line, sources, formula, A, tile, np.zeros(1, np.int64))


@step
def provide(lines: Lines, v: Variables, members: np.ndarray, first: int) -> None:
    """The lines of `members[first:]`."""
    for a in range(first, len(members)):
        lines.sources[a] = v.key[members[a]]
        lines.line[a] = lines.sources[a] if lines.is_gram else a
    if not lines.is_gram and first < len(members):
        pitch = lines.K.shape[1]
        out = lines.flat[first * pitch :]
        sources = lines.sources[first : len(members)]
        n = len(v.key)
        A = lines.A
        lines.entries[0] += fill_panels(lines.formula, out, pitch, A, v.key, A, sources, FALSE, ZERO, n, lines.tile)
