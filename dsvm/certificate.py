"""What a fit proves about its answer."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Certificate:
    """`converged`: the bounds and sums hold, and the KKT gap over every training row is at most `tol`, in float64.

    With a kernel that is not known to be positive definite this proves stationarity only, and there is no duality gap.
    When a time limit left no room to measure them, the gap is infinite and the objective NaN.

    A model that is not `exact` is restricted to a few centres. If it was trained so, the other fields describe that
    restricted problem. If it was compressed, they claim nothing.
    """

    converged: bool
    kkt_gap: float
    dual_objective: float
    relative_duality_gap: float | None
    exact: bool = True
