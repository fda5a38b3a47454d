"""Training in linear time: when it is used, its levels of smoothing, its Hessians, and the band that it finishes on."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from dsvm.planner.machines import Machines
from dsvm.planner.partitions import DataFacts, PartitionPlan, Wishes
from dsvm.planner.product import ProductPlan

LEAST_ROWS = 32_768  # in one problem of the linear kernel. On fewer, the cascade is as fast or faster,
LEAST_WIDE_ROWS = 4096  # unless they are sparse and wide
WIDEST_HESSIAN = 2048  # features of the linear kernel. Its factor then takes a twentieth of a second
CHEAP_HESSIAN = 256  # coefficients up to which every step has its own Hessian, and the levels go on to `tol`
TALL = 3  # variables for each coefficient. With fewer, all of them are the band, and there are no levels
WIDE_TALL = 10  # likewise where they are too many for a Hessian, and coordinate descent does well for longer
LEAST_APPROACHED = 500  # variables, likewise

FIRST_WIDTH, FIRST_FILL = 3, 0.5  # of the targets' spread, and of a bound: every variable starts inside the zone
NARROWING, CHEAP_NARROWING = 3, 6  # of the zone, from level to level. More takes fewer passes, and more steps
FULL_ZONE, FULL_NARROWING = 0.9, 10  # a zone that holds this share of the variables is still far too wide
SAMPLE_ROWS = 1.5  # x coefficients / (the zone's share)²: a sample's error is then about as large as the zone's width
LEAST_SAMPLE, LEAST_OF_CLASS = 4096, 200  # variables in all, and rows of the rarest class
LEAST_GROWTH = 4  # of the sample, once the zone narrows no more
REACH, GROWING_REACH = 0.1, 0.6  # of the last zone's width, beyond that zone; the second on a larger sample
LEAST_BAND, LEAST_BAND_PER_SIZE = 2000, 2  # variables in all, and for each coefficient
MOST_DRIFT, WIDENING = 0.7, 2  # of its reach, before a band is cut again, and so much wider
WIDEST_BAND = 0.6  # of the variables. A copy of more saves nothing
VARIABLE_BYTES = 80  # beside its row, in a band
MOST_STRAYS = 4  # in all. Then the rows are too unlike each other for one reach
LAST_WIDTH = 0.5  # of the tolerance: the smoothed β then meets the KKT conditions as it is
LAST_LEEWAY = 1.4  # times that width is near enough
FINEST = 1e-11  # of the first width. In a narrower zone, β would follow the rounding errors of the residuals
LAST_ZONE = 2  # variables for each coefficient. Newton steps gain little on a thinner zone, and SMO is quick
LEVEL_ERROR, LAST_ERROR, FINAL_ERROR = 0.07, 0.02, 0.02  # of the width: before a level, before SMO, and at `tol`
WORST_ERROR = 1.0  # of the width, on any row. A rare feature hardly shows in a mean, and cheap steps can settle it
LEVEL_STEPS = 80  # after which the line search is taken to be crawling
FLOAT32_NOISE = 2e-5  # of the coefficients' norm. A narrower zone is too close to the rounding of float32 values

PATH_WIDENING = 10  # of the zone in which the levels failed, for the primal-dual steps that take over
PATH_ERROR = 0.3  # of the width, for it to narrow
PATH_STEPS = 120  # after which the dual finishes from wherever they are
FIRST_DOUBT = 0.3  # of the way from a variable's response to its middle: its first estimate
HASTE = 0.55  # of the way, that an estimate goes toward a bound that its step would cross. More would forget too soon
LAST_HASTE = 0.9  # once the last zone has nearly settled
DUAL_ERROR = 0.5  # of the last width, if the band cannot hold that zone: SMO on a part of it would unsettle the rest
NOISE = 1e-8  # of the width. Rounding may allow no smaller error
FADED = 1e-4  # of the zone's curvature. Variables with less are sampled

SLACK = 1e-11  # all that pruning may drop from a product
NEGLIGIBLE = 0.01  # Σ √curvature x kernel value over a run of rows, which a Hessian can do without
PASS_CYCLES = 40  # for a variable, beside its products
VALUE_CYCLES = 1.5  # for a value of a row, in both products of the linear kernel
HESSIAN_PASSES = 2  # that a Hessian may cost
HESSIAN_RATE = 24  # of a row's coefficients², in one cycle
HESSIAN_ROWS = 2, 40  # for each coefficient, at least and at most: L-BFGS mends the rest
LEAST_HESSIAN_ROWS = 4096
PRUNED_HESSIAN_ROWS = 100  # for each centre, since a pruned kernel's rows are cheap and speak only for their region
PRUNED_RUN = 768  # neighbours that share their near centres
HESSIAN_CELLS = 2e6  # of basis values are in memory together
HESSIAN_STEPS = 12  # on one Hessian that is not cheap
HESSIAN_JITTERS = 1e-14, 1e-12, 1e-9, 1e-5  # of its diagonal, until it has a factor
INTERCEPT_DAMPING = 1e-3  # of one variable's curvature
SECANTS = 20  # that L-BFGS remembers
OVERSHOOT = 0.5  # of the first descent. A step that ends on a steeper ascent is shortened
LINE_ACCURACY, LINE_ATTEMPTS = 0.1, 40  # of the first descent, for that

DRIVER_CYCLES = 4e6  # of a pass over a band, below which threads gain nothing. A cluster's round trip costs
CLUSTER_CYCLES = 5e7  # as much as this
ONE_TASK_CYCLES = 2e8  # of a pass over all rows, below which a hundred round trips cost more than a cluster gains
SHARDS_PER_THREAD = 2  # to even out the load
PASS_ROWS = 30_000  # in a partition, whose variables then stay in the cache during a task
MOST_HELD_BYTES = 500e6  # of rows on each worker, for a basis

FINISH_REACH = 1.0  # widths of the last zone
JOINING, LEAST_JOINING = 3, 1000  # variables for each coefficient that may join the band in one round, and in all
UNEVENNESS = 4  # times its share of those may come from one partition
LEAST_FOUND = 16  # and so many from even the smallest, which leaves room for its worst pairs
BAND_COPIES = 4  # of its rows, while the band grows
FAR = 1e6  # added to an intercept, it makes all variables want one way
SUM_PENALTY = 0.02  # of a row's squared norm: more would couple all the steps of coordinate descent
RELAXATION = 1.4  # times the best step of one variable. Overshooting speeds up the last digits, as in SOR
WIDE_REDUCTION = 0.05  # of the gap, in one round
MOST_EPOCHS = 20_000  # of coordinate descent, before SMO takes over


@dataclass(frozen=True)
class LinearFacts:
    """About one problem."""

    n_variables: float
    rarest_class: float  # its rows
    size: int  # of the function: its features, or its centres
    row_bytes: float  # prepared
    feature_bytes: float  # of a row in the band on the driver
    has_kinks: bool  # in its loss
    is_wide: bool  # too much so for a Hessian
    may_use_float32: bool
    machines: Machines

    @property
    def is_cheap(self) -> bool:
        return self.size <= CHEAP_HESSIAN

    @property
    def is_approached(self) -> bool:
        return self.n_variables > max((WIDE_TALL if self.is_wide else TALL) * self.size, LEAST_APPROACHED)


class Goal(NamedTuple):
    error: float
    worst_error: float
    is_last: bool


class HessianPlan(NamedTuple):
    rows: float
    steps: int
    is_diagonal: bool = False


class FinishPlan(NamedTuple):
    reach: float
    share: float  # of a partition's variables, that may join the band in one round
    joining: int  # and in all
    most: int  # in the band


def suits(product: ProductPlan, largest_problem: int) -> bool:
    """For an exact fit. Dense rows that are wide beside their number are the cascade's own ground."""
    storage = product.storage
    if product.backend != "linear":
        return False
    if storage.is_sparse and storage.width > WIDEST_HESSIAN:
        return largest_problem >= min(LEAST_WIDE_ROWS, LEAST_ROWS)
    return largest_problem >= LEAST_ROWS and (storage.is_sparse or largest_problem > TALL * storage.width)


def for_passes(
    cut: PartitionPlan, facts: DataFacts, machines: Machines, wishes: Wishes, basis: int | None
) -> PartitionPlan:
    """Partitions that keep all threads busy. Beside a basis's kernel values, reading rows again costs little."""
    count = wishes.partitions or max(SHARDS_PER_THREAD * machines.threads, facts.n_rows // PASS_ROWS)
    if wishes.partitions is None:
        count = min(count, math.ceil(facts.n_rows * pass_cycles(facts.product, basis) / DRIVER_CYCLES))
    count = min(max(count, math.ceil(facts.n_rows / cut.most_rows)), facts.n_rows)
    is_large = facts.n_rows * facts.held_row_bytes > MOST_HELD_BYTES * machines.workers
    is_read_again = basis is not None and is_large and cut.route == "chunks"
    is_one_task = cut.has_crew and facts.n_rows * pass_cycles(facts.product, basis) < ONE_TASK_CYCLES
    return replace(cut, count=count, is_held=cut.is_held and not is_read_again, has_crew=is_one_task)


def is_wide(product: ProductPlan, n_variables: float) -> bool:
    width = product.storage.width
    return width > WIDEST_HESSIAN or n_variables <= TALL * width


def pass_cycles(product: ProductPlan, n_centres: int | None) -> float:
    if n_centres is None:
        return PASS_CYCLES + VALUE_CYCLES * product.storage.values_per_row
    return PASS_CYCLES + 2 * n_centres * product.entry_cycles


def level_share(facts: LinearFacts, zone_share: float) -> float:
    """A sample of over half the rows saves too little."""
    wanted = max(SAMPLE_ROWS * facts.size / max(zone_share, 1 / facts.n_variables) ** 2, LEAST_SAMPLE)
    share = max(wanted / facts.n_variables, LEAST_OF_CLASS / max(facts.rarest_class, 1))
    return share if 2 * share < 1 else 1.0


def narrowing(facts: LinearFacts, zone_share: float) -> float:
    if zone_share > FULL_ZONE:
        return FULL_NARROWING
    return CHEAP_NARROWING if facts.is_cheap else NARROWING


def reach(facts: LinearFacts, zone: float, fill: float, is_growing: bool) -> float:
    """In widths of the last level's zone, which held so many variables."""
    least = max(LEAST_BAND, LEAST_BAND_PER_SIZE * facts.size) / (2 * max(zone, 1))
    return max(max(fill, 1 - fill) + (GROWING_REACH if is_growing else REACH), least)


def level_goal(facts: LinearFacts, width: float, least: float, share: float, zone: float) -> Goal:
    """What the band cannot hold of the last zone must be right as it is, and its errors all land on the band."""
    worst = WORST_ERROR * width if facts.is_cheap and share == 1 else math.inf
    if share == 1 and width <= LAST_LEEWAY * least:
        return Goal(FINAL_ERROR * width * min(joining(facts) / max(zone, 1), 1), worst, True)
    if share == 1 and facts.has_kinks and not facts.is_cheap and zone <= LAST_ZONE * facts.size:
        return Goal(LAST_ERROR * width, worst, True)
    return Goal(LEVEL_ERROR * width, worst, False)


def float32_steers(facts: LinearFacts, magnitude: float, width: float) -> bool:
    return facts.may_use_float32 and width > FLOAT32_NOISE * magnitude and facts.has_kinks


def band_pays(facts: LinearFacts, share: float, band: float) -> bool:
    nbytes = share * band * facts.n_variables * (facts.row_bytes + VARIABLE_BYTES)
    return share * band < WIDEST_BAND and 2 * nbytes < facts.machines.held_bytes


def stays_on_driver(cycles: float, machines: Machines) -> bool:
    return cycles < (DRIVER_CYCLES if machines.is_local else CLUSTER_CYCLES)


def band_shards(machines: Machines) -> int:
    return SHARDS_PER_THREAD * machines.threads


def plan_hessian(facts: LinearFacts, pass_cycles: float, prunes: bool) -> HessianPlan:
    size = facts.size
    if facts.is_wide:
        return HessianPlan(HESSIAN_ROWS[-1] * size, HESSIAN_STEPS, is_diagonal=True)
    if prunes:
        return HessianPlan(PRUNED_HESSIAN_ROWS * size, HESSIAN_STEPS)
    affordable = HESSIAN_PASSES * pass_cycles * HESSIAN_RATE / size**2
    fewest, most = (each * size for each in HESSIAN_ROWS)
    rows = max(min(max(affordable, fewest), most), LEAST_HESSIAN_ROWS)
    return HessianPlan(rows, 1 if size <= CHEAP_HESSIAN else HESSIAN_STEPS)


def hessian_run(size: int, prunes: bool) -> int:
    return PRUNED_RUN if prunes else int(HESSIAN_CELLS // size) + 1


def joining(facts: LinearFacts) -> int:
    return max(JOINING * facts.size, LEAST_JOINING)


def band_goal(facts: LinearFacts, goal: float, gap: float) -> float:
    """Coordinate descent pays for every digit, and the variables that are yet to join would undo the last ones."""
    return max(goal, WIDE_REDUCTION * gap) if facts.is_wide else goal


def plan_finish(facts: LinearFacts, width: float | None) -> FinishPlan:
    """After a last level of that `width`. Without one, the band takes all the variables that fit."""
    machines = facts.machines
    fitting = int(machines.worker_bytes / (BAND_COPIES * (facts.feature_bytes + VARIABLE_BYTES)))
    most = max(fitting, LEAST_JOINING)
    count = min(joining(facts), most) if width is not None else most
    if width is None and facts.n_variables > most:
        count = most // 2
    reach = math.inf if width is None else FINISH_REACH * width
    return FinishPlan(reach, min(UNEVENNESS * count / max(facts.n_variables, 1), 1), count, most)
