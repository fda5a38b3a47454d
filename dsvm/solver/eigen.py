"""The leading eigenpairs of a centred kernel matrix, from as few products with it as possible."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dsvm.planner.solver import BASIS_BLOCKS, BASIS_CELLS

# Of a new direction: in the first pass, above rounding; in the second, most of a unit vector must be left.
LEAST_SQUARED_LENGTHS = 1e-14, 0.25


class Eigenpairs(NamedTuple):
    values: np.ndarray  # descending
    vectors: np.ndarray  # [row, pair], orthonormal
    means: np.ndarray  # of each column of K @ vectors
    residuals: np.ndarray  # ‖HKv - λv‖ over the largest |λ|, where H centres
    products: int


def _relative(R: np.ndarray, values: np.ndarray, noise: float) -> np.ndarray:
    """`noise` is the rounding error of a product, which no iteration can get below."""
    return np.maximum(np.linalg.norm(R, axis=0) - noise, 0) / (np.abs(values).max() or 1.0)


def dense_eigenpairs(K: np.ndarray, count: int, noise: float) -> Eigenpairs:
    means = K.mean(axis=0)
    centred = K - means - means[:, None] + means.mean()
    values, vectors = np.linalg.eigh(centred)
    top = values[::-1][:count]
    vectors = vectors[:, ::-1][:, :count]
    residuals = _relative(centred @ vectors - vectors * top, values, noise)
    vectors = vectors - vectors.mean(axis=0)
    return Eigenpairs(top, vectors, means @ vectors, residuals, 1)


def _directions(R: np.ndarray, V: np.ndarray) -> np.ndarray:
    """An orthonormal basis of what R adds to V and the constant vector. The second pass removes the first's error."""
    R = R / np.maximum(np.linalg.norm(R, axis=0), np.finfo(float).tiny)
    for least in LEAST_SQUARED_LENGTHS:
        R = R - R.mean(axis=0)
        R -= V @ (V.T @ R)
        squares, U = np.linalg.eigh(R.T @ R)
        R = R @ (U[:, squares > least] / np.sqrt(squares[squares > least]))
    return R


def krylov_eigenpairs(
    multiply: Callable[[np.ndarray], np.ndarray], start: np.ndarray, count: int, tol: float, noise: float = 0
) -> Iterator[Eigenpairs]:
    """Block Lanczos with thick restarts: the best pairs after each `multiply`, until all residuals are within `tol`.

    The basis V grows by the residuals of the leading Ritz vectors, one for each column of `start`. Those that have
    converged drop out, so that later products are narrower.
    """
    n, block = start.shape
    fewest, most = BASIS_BLOCKS
    room = min(max(BASIS_CELLS // n // 2, fewest * block), most * block)
    V = np.empty((n, room), order="F")
    image = np.empty((n, room), order="F")  # HKV
    T = np.zeros((room, room))  # VᵀKV, in its upper triangle
    means = np.zeros(room)
    R = start
    size = 0
    for products in itertools.count(1):
        new = _directions(R, V[:, :size])
        if not new.size:
            return
        at = slice(size, size + new.shape[1])
        size = at.stop
        product = multiply(new)
        means[at] = product.mean(axis=0)
        V[:, at] = new
        image[:, at] = product - means[at]
        T[:size, at] = V[:, :size].T @ image[:, at]
        values, S = np.linalg.eigh(T[:size, :size], "U")
        values = values[::-1]
        S = np.ascontiguousarray(S[:, ::-1])
        vectors = V[:, :size] @ S[:, :block]
        R = image[:, :size] @ S[:, :block] - vectors * values[:block]
        residuals = _relative(R, values, noise)
        yield Eigenpairs(values[:count], vectors[:, :count], means[:size] @ S[:, :count], residuals[:count], products)
        if residuals[:count].max() <= tol:
            return
        R = R[:, residuals > tol]
        if size + block > room:
            S = S[:, : room // 2]
            kept = S.shape[1]
            V[:, :kept] = V[:, :size] @ S
            image[:, :kept] = image[:, :size] @ S
            means[:kept] = means[:size] @ S
            T[:kept, :kept] = np.diag(values[:kept])
            size = kept
