"""A start from the solution on nearly the same rows."""

import math

from dsvm.planner.product import ProductPlan
from dsvm.planner.samples import PROBES, BandPlan

LEAST_ROWS = 10_000  # on fewer, a sweep takes less time than storing its result
MOST_ROWS = 20_000_000  # the driver holds 20 bytes for each
DEPARTED_BYTES = 16e6  # of the rows that have left, in one message
MOST_FREE = 0.4  # of the support. With more, a new row's bound is a worse start than zero, and a band saves nothing
BAND_PER_FREE = 3  # the free variables, and those that may become so on each side
BAND_PER_CHANGE = 0.7  # of the support, if every row were new. Half or twice as much costs about the same


def carries(n_rows: int, product: ProductPlan) -> bool:
    """A linear kernel's sweeps cost next to nothing."""
    return LEAST_ROWS <= n_rows <= MOST_ROWS and product.backend != "linear"


def plan_band(n_rows: int, n_kept: int, n_free: int, n_departed: int, n_new: int) -> BandPlan | None:
    """The function moves as a sample's mean does: with the root of the share of the rows that have changed."""
    if n_free >= MOST_FREE * n_kept:
        return None
    changed = n_departed / max(n_kept + n_departed, 1) + n_new / n_rows
    share = (BAND_PER_FREE * n_free + BAND_PER_CHANGE * math.sqrt(changed) * n_kept) / n_rows
    return BandPlan(True, min(share, 1), min(PROBES / n_rows, 1))
