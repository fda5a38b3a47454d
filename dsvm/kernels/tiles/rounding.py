"""How far a product of float32 tiles may be from its float64 value. Errors are counted in roundoffs, u = 2⁻²⁴.

An RBF term w K(a, b) has a relative error of at most u (x(a) + x(b)). A row's x is half of the roundings after the
exponent, plus its part in those of the exponent 2γ a·b - γ|a|² - γ|b|². That part comes from 2|aₖbₖ| ≤ aₖ² + bₖ², so
it is γ Σ cₖ aₖ², where cₖ counts the roundings that the k-th product goes through.

For any t, x(a) + x(b) ≤ √(x(a)² + t²) √(x(b)² / t² + 1), by Cauchy and Schwarz, with equality where both are t. So t
is a typical x, a source's share is |w| times the second factor, and a sum's bound is u times the first, times the mass.
"""

import numpy as np

from dsvm.jit import bare, reordered
from dsvm.kernels.backend import NO_BOUND, ErrorBound
from dsvm.kernels.grid import OFF_GRID
from dsvm.kernels.rows import Rows
from dsvm.kernels.simd import EXP2_FLOOR, IS_FUSED
from dsvm.kernels.sources import Sources
from dsvm.kernels.tiles.sums import longest_chain
from dsvm.kernels.tiles.tile import SIGMOID, Coefficients
from dsvm.planner.product import BAND, REMOTE_EXPONENT

ROUNDOFF = 2.0**-24
UNFUSED = 0 if IS_FUSED else 1  # a product is rounded before it is added
IN_TERM = 3 + 2 * UNFUSED  # `exp2` is good to two roundoffs, and the weight is rounded
# Times γ(|a|² + |b|²): the rows are rounded (2), a norm is rounded and scaled (3), the norms are added (1), 2γ is
# rounded (1), and so is the exponent, which is at most twice that size (2).
IN_EXPONENT = 9 + 2 * UNFUSED
IN_SPARSE_NORM = 2  # it is that of the rounded values
IN_PACKED_EXPONENT = 6  # an exact distance is converted and scaled, by a rounded factor
IN_DIFFERENCES = 6  # beside their sum: a difference is rounded and squared, the sum is scaled, the rows are rounded
IN_BASE = 6  # γ a·b + coef0, and its squarings
IN_OTHER_FORMULA = 20  # tanh or the power, generously: those bounds are far from close anyway
SECOND_ORDER = 1.01  # for products of errors, and the mass's own rounding
FARTHER = 10  # times a target's x. A source with more is so far from it that their term is nothing


@reordered
def _weighted_norms(X: np.ndarray, rows: np.ndarray, counts: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(rows)):
        row, total = np.uint64(rows[i]), 0.0
        for k in range(np.uint64(len(counts))):
            total += counts[k] * np.float64(X[row, k]) ** 2
        out[i] = total


def _dense_counts(width: int) -> np.ndarray:
    """A product is rounded with every later one in its band, and then with every band that is added."""
    feature = np.arange(width)
    band_ends = np.minimum((feature // BAND + 1) * BAND, width)
    return band_ends - feature + float((width - 1) // BAND)


def _exponent_errors(A: Rows, rows: np.ndarray) -> np.ndarray:
    """Σ cₖ aₖ² for each of the rows."""
    if A.bits:  # they may have moved onto their grid
        return (IN_PACKED_EXPONENT + 4 * OFF_GRID[A.bits] / ROUNDOFF) * A.norms[rows]
    if A.is_sparse:  # adding a zero is exact, so either row's number of values limits the roundings
        values = A.indptr[rows + 1] - A.indptr[rows]
        return (IN_EXPONENT + IN_SPARSE_NORM + values) * A.norms[rows]
    weighted = np.empty(len(rows))
    _weighted_norms(A.matrix(), rows, IN_EXPONENT + _dense_counts(A.width), weighted)
    return weighted


@bare
def _radial_errors(x: np.ndarray, t: float, extra: np.ndarray, mass: np.ndarray, floor: float) -> None:
    """Turn each target's x into its bound. There may be no `extra` roundoffs."""
    for i in range(len(x)):
        roundoffs = np.sqrt(x[i] * x[i] + t * t) + (extra[i] if len(extra) else 0.0)
        largest = FARTHER * ROUNDOFF * x[i]  # error of an exponent. Below 1, exp(δ) - 1 ≤ δ (1 + largest)
        bound = ROUNDOFF * roundoffs * (SECOND_ORDER + largest) * mass[i] + floor
        x[i] = bound if largest < 1 and bound < NO_BOUND else NO_BOUND


class RadialBound(ErrorBound):
    """For the RBF kernel."""

    def __init__(self, gamma: float, B: Rows, W: Sources) -> None:
        self.gamma = gamma
        self.B = B
        self.W = W
        self.after_exponent = IN_TERM + longest_chain(W)
        x = self._x(B, W.row)
        middle = len(x) // 2
        self.t = float(np.partition(x, middle)[middle])
        W.scale_shares(np.sqrt((x / self.t) ** 2 + 1))

    def _x(self, A: Rows, rows: np.ndarray) -> np.ndarray:
        return self.after_exponent / 2 + self.gamma * _exponent_errors(A, rows)

    def __call__(self, A: Rows, targets: np.ndarray, mass: np.ndarray) -> np.ndarray:
        error = self._x(A, targets)
        floor = 2 * 2.0 ** EXP2_FLOOR[0] * self.W.size.sum()
        _radial_errors(error, self.t, self._in_differences(A, targets, mass), mass, floor)
        return error

    def _in_differences(self, A: Rows, targets: np.ndarray, mass: np.ndarray) -> np.ndarray:
        """One remote row makes a whole panel sum squared differences. Their errors are in proportion to the exponent,
        -log K, whose mean over the mass is at most log(Σ share / mass), by Jensen's inequality."""
        largest = 2 * max(A.norms.max(), self.B.norms.max())  # any two rows may have met in a tile
        if A.bits or SECOND_ORDER * self.gamma * largest < REMOTE_EXPONENT[0]:
            return np.empty(0)
        values = min(A.most_values(targets) + self.B.most_values(self.W.row), A.width)
        shares = self.W.value[self.W.indptr[1:] - 1].sum(dtype=float)
        return (values + IN_DIFFERENCES) * np.log1p(shares / np.maximum(mass, np.finfo(np.float32).tiny))


class DotBound(ErrorBound):
    """For the polynomial and sigmoid kernels, from the norms alone: each rounding moves a·b by up to u|a||b|."""

    def __init__(self, formula: Coefficients, B: Rows, W: Sources) -> None:
        self.formula = formula
        self.size = W.size
        norms = B.norms[W.row]
        self.typical = float(norms.mean()) + np.finfo(float).tiny
        self.larger = np.sqrt(np.maximum(norms / self.typical, 1))  # than a typical source
        in_chain = B.most_values(W.row) if B.is_sparse else _dense_counts(B.width)[0]
        self.in_dot = IN_EXPONENT + in_chain
        self.in_sum = IN_OTHER_FORMULA + longest_chain(W)

    def __call__(self, A: Rows, targets: np.ndarray, mass: np.ndarray) -> np.ndarray:
        kind, gamma, coef0, degree = self.formula
        dot = gamma * np.sqrt(A.norms[targets] * self.typical)  # at most, against a typical source
        base = dot + abs(coef0)
        in_base = self.in_dot * dot + IN_BASE * base
        if kind == SIGMOID:
            return ROUNDOFF * (self.in_sum * self.size.sum() + in_base * (self.size * self.larger).sum())
        with np.errstate(over="ignore", invalid="ignore"):
            in_power = degree * in_base * base ** max(degree - 1, 0)
            weight = (self.size * self.larger**degree).sum()
            return np.fmin(ROUNDOFF * (self.in_sum * base**degree + in_power) * weight, NO_BOUND)
