"""Models on a few centres: how those are chosen, for `basis` and for `compress`."""

import numpy as np

CANDIDATES, FEWEST_CANDIDATES = 4, 1.5  # for each centre. More choice costs as much again, and gains ever less
CANDIDATE_CELLS = 32e6  # candidates x centres, which the choice holds in float64
LEAST_CANDIDATES = 2000  # cost next to nothing, and give a handful of centres a real choice
PILOT_ROWS, LEAST_PILOT_ROWS = 8, 4000  # for each centre and in all, in the sample whose solution guides the choice
LEAST_PILOT_CLASS = 100  # rows of each class in that sample
PILOT_BOUND_POWER = 0.5  # its bounds are divided by its share to this power: 1 is unbiased, and 0 least noisy
PILOT_REDUCTION, PILOT_STEPS = 0.1, 10  # of its first gap, or steps for each variable: it only shows where detail lies
CHOSEN_AT_ONCE = 64  # enough for matrix products to run at full speed
SHORTLIST = 4  # candidates for each of those, among which they are chosen one by one
LEAF_ROWS = 1000  # among which centres are ranked together. The cost is the cube, and larger leaves gain little
LEAF_ALLOWANCE = 2.5  # times its share of the centres may come from one leaf
CHOICE_RIDGE = 0.1  # of a typical K(x, x), on the squared norm beside the squared errors
VANISHING = 1e-30  # of the same. Products of smaller kernel values would be subnormal, which is slow
LEAST_NORMAL_NOVELTY = 1e-11  # of the diagonal of the normal equations: about all that float64 resolves
LEAST_NOVELTY = 1e-7  # of K(x, x) must lie outside the span. A closer centre adds only rounding errors
JITTER = 1e-10  # of K(x, x) is added to it, so that equal centres have a Cholesky factor too
BLOCK = 512  # rows or columns of a matrix product that one thread takes
ROWS_AT_ONCE = 2048  # whose kernel values with all the centres are in memory together
FITTED = 32  # support vectors for each centre, at which a compressed model's errors are made small,
FITTING_WORK = 2e11  # unless that takes more multiply-adds than this, a few seconds' worth
FIT_RIDGE = 0.01  # of a typical K(x, x): a compressed model's pull toward the projection, beside the squared errors


def n_candidates(n_centres: int) -> int:
    each = min(max(CANDIDATE_CELLS / n_centres**2, FEWEST_CANDIDATES), CANDIDATES)
    return max(int(each * n_centres), LEAST_CANDIDATES)


def n_fitted(n_centres: int) -> int:
    return max(int(min(FITTED * n_centres, FITTING_WORK / n_centres**2)), n_candidates(n_centres))


def allot(total: int, demands: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Share out `total` by the `demands`, up to the `most` that each can take. Each gets one before any gets two."""
    owner = np.repeat(np.arange(len(most)), np.minimum(most, total))
    held = np.arange(len(owner)) - owner.searchsorted(owner)
    claims = np.where(held > 0, (demands[owner] + 1) / (held + 0.5), np.inf)
    return np.bincount(owner[np.argsort(-claims, kind="stable")[:total]], minlength=len(most))


def pilot_share(n_centres: int, n_rows: int) -> float:
    return min(max(PILOT_ROWS * n_centres, LEAST_PILOT_ROWS) / n_rows, 1.0)
