"""What a run will cost, from fits of growing samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dsvm.planner.partitions import VARIABLE_BYTES

# The samples.
FIRST_ROWS = 1000  # a smaller fit is all overhead
MOST_ROWS = 256_000  # with SAMPLE_BYTES, this keeps an estimate cheap on any machine
SAMPLE_BYTES = 128e6
READ_BYTES = 32_000_000  # at a time, while drawing them
LONG_FIT_SECONDS = 4  # no larger sample follows a fit this long
PLAUSIBLE_GROWTH = 8  # in time, when the rows double. A slower fit has probably compiled code, and is timed again
QUICK_FIT_SECONDS = 0.5  # compiling anything takes longer

# The extrapolation.
TRIALS_USED = 3  # the largest ones: the small ones have not yet reached the power law
LEAST_MARGINAL_SHARE = 1 / 4  # of the average cost of a kernel entry; a lower slope is noise in the timings
SWEEP_POWER = 0.2  # more rows make more partitions, which take more sweeps to agree
POWER_DOUBT = 0.1  # about either exponent
TIMING_DOUBT = 1.3  # the factor by which two timings of one fit may differ

# The whole run.
DASK_COST = 1.2  # over the thread pool
READINGS = 3  # a run counts, shuffles and loads the rows
ROW_COPIES = 3  # in memory: as stored, and as prepared in float64
DISK_DOUBT = 2  # compression depends on the values


class Trial(NamedTuple):
    rows: int
    n_support: int
    seconds: float


class Range(NamedTuple):
    low: float
    expected: float
    high: float


class RunFacts(NamedTuple):
    """About the run that is to be foretold."""

    rows: int
    row_bytes: float
    reading_seconds: float  # of one pass, on one thread
    converted_bytes: float  # of the input's copy in the work folder, if it needs one
    is_shuffled: bool
    threads: int
    trial_threads: int
    uses_dask: bool
    idle_bytes: float  # of all its processes, before they hold any data


@dataclass(frozen=True)
class Forecast:
    n_rows: int
    threads: int
    n_support: Range
    seconds: Range
    memory_bytes: Range  # of all processes
    disk_bytes: Range
    trials: tuple[Trial, ...]


def sample_share(rows: int, row_bytes: float) -> float:
    return min(MOST_ROWS, SAMPLE_BYTES / row_bytes) / rows


def trial_sizes(sample_rows: int) -> list[int]:
    """Doubling, up to the whole sample."""
    sizes = [sample_rows]
    while sizes[0] // 2 >= FIRST_ROWS:
        sizes.insert(0, sizes[0] // 2)
    return sizes


def may_have_compiled(seconds: float, earlier: Sequence[Trial]) -> bool:
    return not earlier or seconds >= max(PLAUSIBLE_GROWTH * earlier[-1].seconds, QUICK_FIT_SECONDS)


def are_enough(trials: Sequence[Trial]) -> bool:
    return len(trials) > 1 and trials[-1].seconds > LONG_FIT_SECONDS


def extrapolate(trials: Sequence[Trial], rows: int) -> tuple[Range, Range]:
    """Support vectors follow a power law in the rows. Time beyond the last trial grows with rows x support vectors.

    The ranges widen with the distance from the last trial.
    """
    tiny = 1e-9  # a trial may have no support vector
    sizes, support, seconds = np.maximum(np.array(trials[-TRIALS_USED:], float).T, tiny)
    entries = sizes * support
    power = 1.0
    entry_seconds = seconds[-1] / entries[-1]
    if len(sizes) > 1:
        power = np.clip(np.polyfit(np.log(sizes), np.log(support), 1)[0], 0, 1)
        slope = (seconds[-1] - seconds[-2]) / max(entries[-1] - entries[-2], tiny)  # it leaves out the fixed costs
        entry_seconds = np.clip(slope, LEAST_MARGINAL_SHARE * entry_seconds, entry_seconds)

    growth = rows / sizes[-1]
    sides = np.array([-1, 0, 1])
    counts = np.minimum(support[-1] * growth ** (power + POWER_DOUBT * sides), rows)
    times = seconds[-1] + entry_seconds * np.maximum(rows * counts - entries[-1], 0)
    times *= growth**SWEEP_POWER * (TIMING_DOUBT * growth**POWER_DOUBT) ** sides
    return Range(*np.rint(counts).astype(int).tolist()), Range(*times.tolist())


def forecast(trials: Sequence[Trial], run: RunFacts) -> Forecast:
    support, fitting = extrapolate(trials, run.rows)
    pace = run.trial_threads / run.threads
    if run.uses_dask:
        pace *= DASK_COST
    reading = READINGS * run.reading_seconds / run.threads

    # The support vectors must be in memory. The other rows stay there only as far as they fit.
    held_row_bytes = ROW_COPIES * run.row_bytes + VARIABLE_BYTES
    held_rows = support.low, support.expected + run.rows / 2, support.high + run.rows

    disk = run.converted_bytes
    if run.is_shuffled:
        disk += run.rows * run.row_bytes
    return Forecast(
        n_rows=run.rows,
        threads=run.threads,
        n_support=support,
        seconds=Range(*(reading + pace * seconds for seconds in fitting)),
        memory_bytes=Range(*(run.idle_bytes + rows * held_row_bytes for rows in held_rows)),
        disk_bytes=Range(disk / DISK_DOUBT, disk, disk * DISK_DOUBT),
        trials=tuple(trials),
    )
