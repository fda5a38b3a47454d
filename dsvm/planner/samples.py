"""A large job's start from growing samples: their sizes, and what each one says about the next."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from dsvm.planner.machines import Machines
from dsvm.planner.product import ProductPlan

LEAST_ROWS = 50_000  # in one problem. On fewer, the samples cost as much as they save
PILOT_ROWS, PILOT_TOL = 800, 0.1  # a few milliseconds show whether many multipliers will end at a bound
LEAST_AT_BOUND = 20_000  # rows, at the pilot's rate. With fewer, leaves on all the rows are faster
GROWTH = 4  # from one sample to the next, so that all of them together cost a fifteenth of the job
FIRST_ROWS = 12_000  # at most, in the smallest sample
BOUND_POWER = 0.5  # a sample's bounds act as if divided by its share to this power: 1 is unbiased, and 0 least noisy
FIRST_REDUCTION = 0.05  # of the first sample's gap after its tree
PROBES = 16_384  # variables of a problem from which the driver finds its intercepts and the band's width

LEAST_BOUNDED = 0.25  # of the support, and
LEAST_GROWTH = 0.6  # the power of the rows that it grows with, for foretelling to pay
THIN_SUPPORT = 0.03  # of a sample's rows. Classes that overlap have more
FIRST_BAND = 0.5  # of the variables, while no estimate has been put to the test
CAUGHT = 0.97  # of the wrongly foretold variables should lie in the band. The rounds on all rows catch the others
NARROWING = 0.7  # of the band from one sample to the next: an estimate's error falls more slowly than 1 / √rows
LEAST_WRONG = 30  # probes, for that to be measured
BAND_PER_FREE = 4  # the band holds the free variables, and as many again that may become so, on each side
BAND_PER_SUPPORT = 60  # where nothing is foretold. The band is then cheap, and one more sweep is not
ROOM_SHARE = 0.8  # of the memory for a band is aimed at, since the probes give its width only roughly
WIDEST_BAND = 0.6  # a wider band saves nothing beside the rounds on all rows
# Of the gradient's interquartile range. The rows that are still to come undo any further digits.
SAMPLE_GOAL, BAND_GOAL = 0.3, 0.15
SMALL_SUPPORT_GOAL = 0.1  # its digits are cheap, and a poor estimate costs a second sweep
BALANCING = 0.01, 0.04, 0.16  # shares of the variables that may start between their bounds, to make the sums right
MOST_DRIFT = 0.5  # of the clearance outside a band. The intercept may drift as far as a row does
MOST_SWEEPS = 12  # of a sample or a band, which only have to come near

JOB_SWEEPS, AFTER_BAND_SWEEPS, LAST_SWEEPS = 1.4, 0.8, 0.35  # still to come: at first, after the band, after the sweep
CYCLES_PER_SECOND = 2.5e9  # of a modest core
TELLING_SECONDS = 0.2  # of arithmetic, from which a product's own pace is believed


class Finding(NamedTuple):
    """What the solution of one problem on one sample has shown."""

    share: float  # of the rows
    n_rows: float
    n_free: int
    n_bounded: int
    band: float | None  # the share of the variables that its own band should have had

    @property
    def n_support(self) -> int:
        return self.n_free + self.n_bounded


class BandPlan(NamedTuple):
    foretells: bool  # the variables start at their foretold bounds, and otherwise where the sample left them
    share: float  # of the variables, nearest to the margin
    probe_share: float  # of the rows


def plan_samples(largest_problem: int, product: ProductPlan) -> tuple[float, ...]:
    """The shares of the rows, ascending, or none.

    Where the kernel is pruned, local SVMs are nearly the answer already. A linear kernel's sweeps cost next to nothing.
    """
    if largest_problem < LEAST_ROWS or product.prunes or product.backend == "linear":
        return ()
    count = math.ceil(math.log(largest_problem / FIRST_ROWS, GROWTH))
    return tuple(float(GROWTH) ** -k for k in range(count, 0, -1))


def scale(share: float) -> float:
    """By which a sample's β is multiplied to stand for all the rows."""
    return share**-BOUND_POWER


def growth(findings: Sequence[Finding]) -> float:
    """The power of the rows with which the support grows. One sample alone only hints at it."""
    if len(findings) < 2 or not findings[-2].n_support or not findings[-1].n_support:
        return 0.5 if findings[-1].n_support < THIN_SUPPORT * findings[-1].n_rows else 1.0
    before, last = findings[-2:]
    return min(max(math.log(last.n_support / before.n_support, last.share / before.share), 0), 1)


def expected_support(findings: Sequence[Finding], share: float) -> float:
    return findings[-1].n_support * (share / findings[-1].share) ** growth(findings)


def plan_band(
    findings: Sequence[Finding], share: float, n_rows: float, has_mass: bool, room: float | None = None
) -> BandPlan:
    """For a problem's next sample. One that `has_mass` must be foretold, since its sums grow with the rows.

    If its rows are read in every pass, `room` is the share of them that memory can hold.
    """
    last = findings[-1]
    probe_share = min(PROBES / n_rows, 1)
    support_share = expected_support(findings, share) / n_rows
    is_bounded = last.n_bounded >= LEAST_BOUNDED * last.n_support > 0
    is_thick = support_share >= BALANCING[0]  # or the start would have more support than the solution
    if not has_mass and not (is_bounded and is_thick and growth(findings) >= LEAST_GROWTH):
        band = BAND_PER_SUPPORT * support_share
        if room is not None and ROOM_SHARE * room > BAND_PER_FREE * support_share:
            band = ROOM_SHARE * room
        return BandPlan(False, min(band, 1), probe_share)
    band = min(FIRST_BAND, 2 * support_share) if last.band is None else NARROWING * last.band
    free_share = last.n_free * math.sqrt(share / last.share) / n_rows
    return BandPlan(True, min(max(band, BAND_PER_FREE * free_share), 1), probe_share)


def entry_seconds(seconds: float, entries: float, product: ProductPlan, machines: Machines) -> float:
    """The pace of a job's entries, from a product that took `seconds`. A small one's time is mostly latency."""
    modelled = product.entry_cycles / (CYCLES_PER_SECOND * machines.threads)
    measured = seconds / max(entries, 1)
    return measured if entries * modelled > TELLING_SECONDS else min(measured, modelled)
