"""Platt's A and B in P(first class) = 1 / (1 + exp(A·value + B)), by the Newton method of Lin, Lin and Weng (2007)."""

import math

import numpy as np

from dsvm.jit import bare, step

NEWTON_STEPS = 100
HALVINGS = 30  # of a step that does not lower the loss
RIDGE = 1e-12  # keeps the Hessian regular when all values are equal
CONVERGED = 1e-10  # the gain that a step promises, relative to the loss


def fit_sigmoids(values: np.ndarray, is_first: np.ndarray, weight: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """[pair, (A, B)], from the pairs' decision values laid end to end. `starts` ends with their number."""
    sigmoids = np.empty((len(starts) - 1, 2))
    _fit_each(values, is_first, weight, starts, sigmoids)
    return sigmoids


@bare
def _fit_each(
    values: np.ndarray, is_first: np.ndarray, weight: np.ndarray, starts: np.ndarray, sigmoids: np.ndarray
) -> None:
    for pair in range(len(sigmoids)):
        at = slice(starts[pair], starts[pair + 1])
        sigmoids[pair, 0], sigmoids[pair, 1] = _fit(values[at], is_first[at], weight[at])


@step
def _fit(values: np.ndarray, is_first: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    """The values are taken from their mean, so that equal ones leave A at zero."""
    first = second = total = 0.0
    for i in range(len(values)):
        total += weight[i] * values[i]
        if is_first[i]:
            first += weight[i]
        else:
            second += weight[i]
    mean = total / (first + second) if first + second else 0.0
    targets = 1 / (second + 2), (first + 1) / (first + 2)  # Platt's smoothed ones

    A = 0.0
    B = math.log((second + 1) / (first + 1))
    loss, gain, step_A, step_B = _newton(values, mean, is_first, weight, targets, A, B)
    for _ in range(NEWTON_STEPS):
        if not gain > CONVERGED * loss:
            break
        length = 1.0
        for _ in range(HALVINGS):
            there = _newton(values, mean, is_first, weight, targets, A - length * step_A, B - length * step_B)
            if there[0] < loss:
                break
            length /= 2
        if not there[0] < loss:
            break
        A -= length * step_A
        B -= length * step_B
        loss, gain, step_A, step_B = there
    return A, B - A * mean


@step
def _newton(
    values: np.ndarray,
    mean: float,
    is_first: np.ndarray,
    weight: np.ndarray,
    targets: tuple[float, float],
    A: float,
    B: float,
) -> tuple[float, float, float, float]:
    """The loss at a point, the gain that Newton's step from there promises, and that step."""
    loss = slope_A = slope_B = cross = 0.0
    bend_A = bend_B = RIDGE
    for i in range(len(values)):
        value = values[i] - mean
        target = targets[1] if is_first[i] else targets[0]
        z = A * value + B
        small = math.exp(-abs(z))
        loss += weight[i] * (max(z, 0) + math.log1p(small) - (1 - target) * z)
        error = weight[i] * (target - (small if z > 0 else 1) / (1 + small))
        bend = weight[i] * small / (1 + small) ** 2
        slope_A += error * value
        slope_B += error
        bend_A += bend * value * value
        bend_B += bend
        cross += bend * value
    determinant = bend_A * bend_B - cross * cross
    step_A = (bend_B * slope_A - cross * slope_B) / determinant
    step_B = (bend_A * slope_B - cross * slope_A) / determinant
    return loss, step_A * slope_A + step_B * slope_B, step_A, step_B
