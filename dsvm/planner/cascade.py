"""How far each stage of the cascade solves, and on how many variables."""

import math

from dsvm.planner.machines import Machines
from dsvm.planner.partitions import LEAF_ROWS

NODE_ROWS = 16384  # a larger node holds up the other workers for longer than it saves rounds
LEAST_NODE_ROWS = 16
ROOT_SHARE = 1 / 2  # of a task's memory; the rest is for its cache and its inputs
FEEDBACK_ENTRIES = 3  # that feedback computes on a band for each one that a single root does
TASK_SECONDS = 30  # a longer solve hands back what it has, so that it can be checkpointed
MOST_KEPT_VARIABLES = 600_000  # that one process keeps between tasks, to save making them again

LOOSE = 0.15  # a node of the tree stops at this share of its gap at β = 0: the next merge undoes further digits
TARGET_SPREAD = 4  # standard deviations of the targets that count as that gap, so that outliers do not
STEPS_PER_ROW, LEAF_STEPS = 200, 100_000  # a node of the tree only has to come near

# Which variables the rounds take. The next sweep finds any others that still matter.
NEWCOMERS, NEWCOMERS_SHARE = 2048, 1 / 2  # the worst violators at zero: so many, and this share of the support
PARTITION_NEWCOMERS = 16  # more for each partition, since violators are not spread evenly
NEAR_SHARE, NEAR_TOLERANCES = 0.3, 90  # of the gap, and at most: rows just short of a violation usually save a sweep

# Of the gap, between two sweeps. The cheaper the digits are beside a sweep, the more of them are solved.
ROUNDS_REDUCTION, ROOT_REDUCTION, CHEAP_REDUCTION = 0.1, 0.03, 0.0005
CHEAP_SHARE = 1 / 3  # of the rows, up to which a root is cheap
LAST_GOAL = 5  # times the final goal: any nearer, and another sweep would cost more than finishing now

STEP_REDUCTION = 0.1  # of the gap, in one feedback or root solve: the next one changes their gradient anyway
STEP_GOAL = 1 / 2  # of the rounds' goal, since the parts' gaps add up
KEPT_FREE = 1 / 2  # of the root may go to the variables that the last root left free
RUNS = 4  # of neighbours, that make a feedback leaf
DISAGREEMENT = 0.1  # of the gap between the leaves' intercepts, above which a leaf's runs come from anywhere
CUT_PROBES, PLANE_PROBES = 4096, 384  # variables that stand for all when leaves are cut by planes, and for one cut
RANDOM_PLANES, AXIS_PLANES, PLANE_QUANTILES = 16, 8, (0.3, 0.5, 0.7)  # the directions and the places that are tried
LEAST_BALANCE = 0.1  # of the work lies on a plane's lighter side
LARGEST_LEAF = 2.5  # times an even share, if there are many. Cuts that fall where nothing is disturbed are seldom even
LIVE_SHARE = 0.1  # of the gap. A variable that is further from a violation will not move in this round
ROOTLESS_REDUCTION = 1 / 2  # of the gap. While such leaves achieve that, a root would only hold them up
MOST_STEP_SIZES = 32  # each is a column of a product
STEP_SIZE_PASSES, STEP_SIZE_TOL = 20, 1e-3  # a rough step serves as well
ROUNDED_UP, ROUNDED_GAIN = (0.5, 0.8), 0.6  # steps above these become whole, if that keeps this share of the gain

LOCAL_MUTUAL_CYCLES, MUTUAL_CYCLES = 2e7, 1e8  # that symmetry must save, to repay its own batch of tasks
MUTUAL_TASKS = 4  # for each thread of a cluster, to even out the load

PROBES = 128  # support vectors that give an intercept when no time is left for a sweep
GRACE_SHARE, LEAST_GRACE_SECONDS = 1 / 4, 1.0  # of `max_time`, that the last sweep may overrun it
HELD_OUT_SLACK = 1e-6  # that pruning may drop from a fold's decision values
SLOW_SECONDS = 3600  # a fit that expects to take longer names the choices
FIRST_CHECKPOINT_SECONDS = 0.1
CHECKPOINT_PAUSE = 30  # times the last write, so that checkpoints cost about 3% of a run
RADIUS_ROWS, DIAGONAL_ROWS = 256, 16  # give the data's size in feature space, and a typical K(x, x)
LEAST_FLOAT32_BOUND, LARGEST_FLOAT32_TARGET = 1e-6, 1e6  # beyond these, a step is lost in a float32 gradient's rounding


def problem_fits_float32(largest_bound: float, largest_target: float) -> bool:
    return largest_bound > LEAST_FLOAT32_BOUND and largest_target <= LARGEST_FLOAT32_TARGET


def root_is_faster(machines: Machines) -> bool:
    """Than feedback, on a band. A root has only one worker's threads."""
    return machines.is_crew or FEEDBACK_ENTRIES / machines.workers > 1


def newcomers(n_support: int, n_partitions: int) -> int:
    """How many variables at zero each partition may send to the rounds, on each side."""
    return int(NEWCOMERS + NEWCOMERS_SHARE * n_support) // n_partitions + PARTITION_NEWCOMERS


def near(gap: float, tol: float) -> float:
    return min(NEAR_SHARE * gap, NEAR_TOLERANCES * tol)


def rounds_goal(gap: float, final_goal: float, size: int, n_rows: float, root_rows: int, is_wide: bool) -> float:
    """The gap at which rounds on `size` variables give way to a sweep of `n_rows`."""
    if size > root_rows:
        reduction = ROUNDS_REDUCTION
    elif is_wide or size <= CHEAP_SHARE * n_rows:
        reduction = CHEAP_REDUCTION
    else:
        reduction = ROOT_REDUCTION
    return reduction * gap if reduction * gap > LAST_GOAL * final_goal else final_goal


def feedback_leaves(size: int, node_rows: int, threads: int) -> int:
    """As few as fit, since smaller leaves need more rounds; then as many more as occupy the threads evenly."""
    fewest = math.ceil(size / node_rows)
    even = math.ceil(fewest / threads) * threads
    return max(fewest, min(even, size // LEAF_ROWS))


def largest_leaf(count: int) -> float:
    """Its share of the work, if planes are to cut about so many leaves."""
    return LARGEST_LEAF / (count + LARGEST_LEAF)


def mutual_blocks(n_rows: int, entry_cycles: float, machines: Machines) -> int:
    """Into how many blocks to cut the rows of a sweep that are sources too, or 0 to leave them to their partitions."""
    saved_cycles = n_rows**2 / 2 * entry_cycles
    each = LOCAL_MUTUAL_CYCLES if machines.is_crew else MUTUAL_CYCLES
    if saved_cycles < (LOCAL_MUTUAL_CYCLES if machines.is_local else each * machines.threads):
        return 0
    return 1 if machines.workers == 1 else math.ceil(math.sqrt(2 * MUTUAL_TASKS * machines.threads))


def grace(max_time: float) -> float:
    return max(GRACE_SHARE * max_time, LEAST_GRACE_SECONDS) if max_time < math.inf else 0.0
