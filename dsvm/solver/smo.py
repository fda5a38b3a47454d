"""Second-order SMO on a dense block of the kernel matrix (Fan, Chen and Lin, 2005), a vector at a time."""

import numpy as np

from dsvm.jit import bare
from dsvm.kernels.simd import LEVELS, full, index_of, lanes, larger, largest, load, load_stored, padded, store, tag
from dsvm.kernels.stored import add_rows
from dsvm.solver.variables import Variables
from dsvm.threads import scratch

BARRED = 1e30  # added to a gradient to keep its variable from being chosen; finite, so that it can carry a tag
FLATTEST = 1e-12  # stands in for a curvature that is not positive, as in LIBSVM
DUST = 1e-12  # of a step or a β: what rounding leaves of it must not make a variable free
UNNOTICED = 0.01  # of `tol`: all that sweeping dust away may do to a gradient. On a far outlier, a tiny β counts
WORK_ROWS = 6


def smo(K: np.ndarray, v: Variables, where: np.ndarray, tol: float, max_steps: int) -> tuple[np.ndarray, int]:
    """Optimise `v[where]`, whose Gram matrix is K's leading square, until their gap is below `tol`.

    A place where `where` is -1 is left out. Updates β and gradient, and returns each place's change of β and the steps.
    """
    size = len(where)
    dtype = np.float32 if K.dtype == np.uint16 else K.dtype
    stride = padded(size, dtype)
    beta = v.beta[where]
    work = scratch("smo", WORK_ROWS * stride, dtype)
    steps = smo_steps(K.reshape(-1), K.shape[1], stride, v, where, beta, work, tol, max_steps)
    change = beta - v.beta[where]
    moved = change.nonzero()[0]
    effect = add_rows(K, moved, change[moved], 0, size) + v.ridge[where] * change
    filled = (where >= 0).nonzero()[0]
    v.gradient[where[filled]] -= effect[filled]
    v.beta[where[filled]] = beta[filled]
    return change, steps


@bare
def smo_steps(
    K: np.ndarray,
    pitch: int,
    stride: int,
    v: Variables,
    where: np.ndarray,
    beta: np.ndarray,
    work: np.ndarray,
    tol: float,
    max_steps: int,
) -> int:
    """`work` holds rows of `stride`: gradient, diagonal, and for each group the bars on rising and on falling."""
    n, size, groups = lanes(work), len(where), 1
    unit = 1 / LEVELS if K.itemsize == 2 else 1.0  # of K
    mask = n - 1  # the low bits of a value that carry its index
    while mask < stride - 1:
        mask = 2 * mask + 1
    first = second = 0.0  # a gradient from each group is subtracted, which leaves the digits for the differences
    for t in range(size):
        if v.group[where[t]]:
            groups = 2
        if v.low[where[t]] < beta[t] < v.high[where[t]]:
            first, second = (first, v.gradient[where[t]]) if v.group[where[t]] else (v.gradient[where[t]], second)
    for t in range(stride):
        work[t] = work[stride + t] = 0
        for row in range(2, WORK_ROWS):
            work[row * stride + t] = BARRED
        if t < size and where[t] >= 0:
            i = where[t]
            work[t] = v.gradient[i] - (second if v.group[i] else first)
            work[stride + t] = unit * K[t * pitch + t] + v.ridge[i]
            bars = (2 + 2 * v.group[i]) * stride + t
            work[bars], work[bars + stride] = BARRED * (beta[t] >= v.high[i]), BARRED * (beta[t] <= v.low[i])
    i = j = steps = settled = group = 0
    move = base = other_base = 0.0
    while steps < max_steps and settled < groups:
        if groups == 2:  # the groups take turns
            group, base, other_base = 1 - group, other_base, base
        rise, fall, best = (2 + 2 * group) * stride, (3 + 2 * group) * stride, full(work, -BARRED)
        for t in range(0, stride, n):
            gradient = load(work, t) - (load_stored(K, i * pitch + t) - load_stored(K, j * pitch + t)) * (unit * move)
            store(work, t, gradient)
            best = larger(best, tag(gradient - base - load(work, rise + t), t, mask))
        move, settled, i = 0.0, settled + 1, min(index_of(largest(best), mask), size - 1)
        if work[rise + i]:
            continue
        base, best, widest = work[i], full(work, 0), full(work, 0)
        for t in range(0, stride, n):
            slope = larger(base - load(work, t) - load(work, fall + t), 0)
            twice = load_stored(K, i * pitch + t) * (2 * unit)
            curvature = larger(load(work, stride + t) + work[stride + i] - twice, FLATTEST)
            widest, best = larger(widest, slope), larger(best, tag(slope * slope / curvature, t, mask))
        j = min(index_of(largest(best), mask), size - 1)
        if not largest(widest) >= tol or work[fall + j] or not base > work[j]:
            continue
        bend = max(np.float64(work[stride + i]) + work[stride + j] - 2 * unit * K[i * pitch + j], FLATTEST)
        top, bottom = v.high[where[i]], v.low[where[j]]
        move = min((base - work[j]) / bend, top - beta[i], beta[j] - bottom)
        dust = DUST * max(move, abs(beta[i]), abs(beta[j]))
        dust = min(dust, UNNOTICED * tol / max(abs(work[stride + i]), abs(work[stride + j])))
        beta[i] = top if top - beta[i] - move <= dust else beta[i] + move
        beta[j] = bottom if beta[j] - bottom - move <= dust else beta[j] - move
        work[i], work[j] = work[i] - v.ridge[where[i]] * move, work[j] + v.ridge[where[j]] * move
        work[rise + i], work[fall + i] = BARRED * (beta[i] >= top), 0
        work[rise + j], work[fall + j] = 0, BARRED * (beta[j] <= bottom)
        steps, settled = steps + 1, 0
    return steps
