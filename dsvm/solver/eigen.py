"""The leading eigenpairs of a centred kernel matrix, from as few products with it as possible."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dsvm.planner.solver import BASIS_BLOCKS, BASIS_CELLS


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
    top, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
    residuals = _relative(centred @ vectors - vectors * top, values, noise)
    vectors = vectors - vectors.mean(axis=0)
    return Eigenpairs(top, vectors, means @ vectors, residuals, 1)


def _directions(R: np.ndarray, V: np.ndarray) -> np.ndarray:
    """An orthonormal basis of what R adds to V and the constant vector. The second pass removes the first's error."""
    R = R / np.maximum(np.linalg.norm(R, axis=0), 1e-300)
    for least in (1e-14, 0.25):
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
    V, image = np.empty((n, room), order="F"), np.empty((n, room), order="F")  # image = HKV
    T, means = np.zeros((room, room)), np.zeros(room)  # T = VᵀKV, in its upper triangle
    R, size, products = start, 0, 0
    while (new := _directions(R, V[:, :size])).size:
        at, size, products = slice(size, size + new.shape[1]), size + new.shape[1], products + 1
        product = multiply(new)
        means[at] = product.mean(axis=0)
        V[:, at], image[:, at] = new, product - means[at]
        T[:size, at] = V[:, :size].T @ image[:, at]
        values, S = np.linalg.eigh(T[:size, :size], "U")
        values, S = values[::-1], np.ascontiguousarray(S[:, ::-1])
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
            V[:, :kept], image[:, :kept], means[:kept] = V[:, :size] @ S, image[:, :size] @ S, means[:size] @ S
            T[:kept, :kept], size = np.diag(values[:kept]), kept
