"""The linear system of `pairwise.probabilities` for many classes, by conjugate gradients on its diagonal's scale.

They take some twenty passes over the pairs, where elimination takes one for every class.
"""

import numpy as np

from dsvm.jit import reordered

RESIDUAL = 1e-26  # squared, of the first one: about what rounding leaves of a direct solution
PASSES_PER_CLASS = 4  # exact arithmetic would need one
VECTORS = 4


def solve_coupling(of_first: np.ndarray, n_classes: int) -> np.ndarray:
    """[row, class], not yet scaled to a sum of one. `of_first` is overwritten."""
    out = np.empty((len(of_first), n_classes))
    work = np.empty((VECTORS, n_classes))
    for own, solution in zip(of_first, out, strict=True):
        _solve(own, solution, *work)
    return out


@reordered
def _solve(
    pairs: np.ndarray,
    x: np.ndarray,
    diagonal: np.ndarray,
    residual: np.ndarray,
    direction: np.ndarray,
    image: np.ndarray,
) -> None:
    """Q x = 1. `pairs` first holds P(i | i or j), and then Q's entries above its diagonal."""
    n = len(x)
    for i in range(n):
        diagonal[i] = 1
    first_pair = 0
    for i in range(n):
        own = pairs[first_pair:]
        later = diagonal[i + 1 :]
        total = 0.0
        for j in range(len(later)):
            total += (1 - own[j]) ** 2
            later[j] += own[j] ** 2
            own[j] = 1 - own[j] * (1 - own[j])
        diagonal[i] += total
        first_pair += len(later)

    size = 0.0
    for i in range(n):
        x[i] = 0
        residual[i] = 1
        direction[i] = 1 / diagonal[i]
        size += direction[i]
    goal = RESIDUAL * size
    for _ in range(PASSES_PER_CLASS * n):
        for i in range(n):
            image[i] = diagonal[i] * direction[i]
        first_pair = 0
        curvature = 0.0
        for i in range(n):
            own = pairs[first_pair:]
            later = image[i + 1 :]
            others = direction[i + 1 :]
            here = direction[i]
            total = 0.0
            for j in range(len(later)):
                total += own[j] * others[j]
                later[j] += own[j] * here
            image[i] += total
            curvature += here * image[i]
            first_pair += len(later)
        former_size = size
        size = 0.0
        for i in range(n):
            x[i] += former_size / curvature * direction[i]
            residual[i] -= former_size / curvature * image[i]
            size += residual[i] ** 2 / diagonal[i]
        if not size > goal:
            return
        for i in range(n):
            direction[i] = residual[i] / diagonal[i] + size / former_size * direction[i]
