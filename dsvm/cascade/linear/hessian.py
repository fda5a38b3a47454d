"""The Hessian M + ΦᵀDΦ of the smoothed objective, bordered by the intercepts."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from dsvm.cascade.linear.spaces import Products, Shard, Space
from dsvm.kernels.algebra import add_gram, blocks
from dsvm.kernels.linear import add_normal
from dsvm.planner import linear as planner
from dsvm.solver.variables import GROUPS
from dsvm.threads import single_threaded_blas, team


class Curvature(NamedTuple):
    """Some variables' part of ΦᵀDΦ."""

    places: np.ndarray  # of a point's entries that it concerns, ascending
    block: np.ndarray  # only its lower triangle counts


def curvature_of(shard: Shard, products: Products, D: np.ndarray) -> Curvature:
    """Where the kernel is pruned, each run of neighbours is near a few centres only."""
    root = np.sqrt(D)
    runs = [
        np.arange(at.start, at.stop) for at in blocks(shard.v.size, planner.hessian_run(products.size, products.prunes))
    ]
    near = [products.near(shard.take(run), root[run]) for run in runs]
    intercepts = products.size + np.arange(GROUPS)
    places = np.unique(np.concatenate([*near, intercepts]))
    block = np.zeros((len(places), len(places)))
    with single_threaded_blas():
        for run, columns in zip(runs, near, strict=True):
            team().check()
            own = places.searchsorted(np.concatenate([columns, intercepts]))
            part = block if len(own) == len(places) else np.zeros((len(own), len(own)))
            _add_run(part, shard.take(run), products, columns, root[run])
            if part is not block:
                block[np.ix_(own, own)] += part
    return Curvature(places, block)


def _add_run(total: np.ndarray, shard: Shard, products: Products, columns: np.ndarray, root: np.ndarray) -> None:
    m = len(columns)
    scaled = products.basis_values(shard, columns)
    if sparse.issparse(scaled):
        scaled = sparse.diags_array(root) @ scaled
        total[:m, :m] += (scaled.T @ scaled).toarray()
    else:
        scaled = root[:, None] * scaled
        add_gram(total[:m, :m], scaled)
    groups = root * (shard.v.group == np.arange(GROUPS)[:, None])
    total[m:, :m] += groups @ scaled
    total[m:, m:] += groups @ groups.T


class Hessian:
    def __init__(self, space: Space, parts: Iterable[Curvature], unit: float) -> None:
        """`unit` is a typical variable's curvature in the zone, since a group may have none there."""
        m = space.size
        H = np.zeros((m + GROUPS, m + GROUPS))
        H[:m, :m] = space.metric()
        H[m:, m:] = planner.INTERCEPT_DAMPING * unit * np.eye(GROUPS)
        for places, block in parts:
            H[... if len(places) == len(H) else np.ix_(places, places)] += block
        diagonal = H.diagonal().copy()
        for jitter in planner.HESSIAN_JITTERS:
            np.fill_diagonal(H, diagonal * (1 + jitter))
            self._factor, failure = linalg.lapack.dpotrf(H.T, clean=False)
            if not failure:
                return
        raise space.products.backend.kernel.overflow()

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        return linalg.blas.dtrsv(self._factor, linalg.blas.dtrsv(self._factor, gradient, trans=1))


class Diagonal:
    """Stands in for the Hessian of the linear kernel, where the features are too many for the whole of it."""

    def __init__(self, shard: Shard, D: np.ndarray, unit: float) -> None:
        squares = np.zeros(shard.A.width)
        add_normal(shard.A._replace(data=np.square(shard.A.data)), shard.rows, D, squares)
        self._entries = np.concatenate([1 + squares, unit + np.bincount(shard.v.group, D, GROUPS)])

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        return gradient / self._entries
