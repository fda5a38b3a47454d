"""How far a product of float32 tiles may be from its float64 value."""

import numpy as np

from dsvm.kernels.backend import NO_BOUND
from dsvm.kernels.grid import OFF_GRID
from dsvm.kernels.rows import Rows
from dsvm.kernels.sources import Sources
from dsvm.kernels.tiles.tile import RBF, SIGMOID, Coefficients
from dsvm.planner.product import BAND, SUMMED, TILE_SOURCES

ROUNDOFF = 2.0**-24


def rounding_error(
    formula: Coefficients, A: Rows, targets: np.ndarray, B: Rows, W: Sources, mass: np.ndarray
) -> np.ndarray:
    """Each rounding in a·b moves it by up to u|a||b|; the formula and the sums add roundings of their own."""
    in_dot = 10 + (B.most_values(W.row) if B.is_sparse else min(B.width, BAND) + B.width // BAND)
    if B.bits:  # packed rows have exact distances, but may have moved onto their grid
        in_dot = 7 + int(4 * OFF_GRID[B.bits] / ROUNDOFF)
    in_sum = 20 + (TILE_SOURCES + 4 if len(W.table) else SUMMED)
    if formula.kind == RBF:  # a source's share is raised by the factor by which its norm exceeds the typical one
        exponent = formula.gamma * (A.norms[targets] + W.typical)
        return ROUNDOFF * mass * (in_sum + in_dot * exponent) + 2.0**-79 * W.size.sum()
    dot = formula.gamma * np.sqrt(A.norms[targets] * W.typical)  # at most, against a typical source
    base = dot + abs(formula.coef0)
    larger = np.sqrt(np.maximum(B.norms[W.row] / W.typical, 1))
    if formula.kind == SIGMOID:
        return ROUNDOFF * (in_sum * W.size.sum() + (in_dot * dot + 4 * base) * (W.size @ larger))
    degree = formula.degree
    with np.errstate(over="ignore", invalid="ignore"):
        in_power = degree * (in_dot * dot + 6 * base) * base ** max(degree - 1, 0)
        return np.fmin(ROUNDOFF * (in_sum * base**degree + in_power) * (W.size @ larger**degree), NO_BOUND)
