"""What a run will cost, from fits of growing samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dsvm.planner.linear import MOST_HELD_BYTES
from dsvm.planner.partitions import VARIABLE_BYTES

# The samples.
FIRST_ROWS = 1000  # a smaller fit is all overhead
MOST_ROWS = 256_000  # with SAMPLE_BYTES, this keeps an estimate cheap on any machine
SAMPLE_BYTES = 128e6
READ_BYTES = 32_000_000  # at a time, while drawing them
LONG_FIT_SECONDS = 4  # no larger sample follows a fit this long
PLAUSIBLE_GROWTH = 8  # in time, when the rows double. A slower fit has probably compiled code, and is timed again
QUICK_FIT_SECONDS = 0.5  # compiling anything takes longer
HELD_OUT_SHARE, MOST_HELD_OUT = 0.2, 20_000  # of the sample. An accuracy is then known to about 0.3 points
LEAST_GROWTH = 1.5  # of a trial over the last, unless it is quick

# The offers of a basis.
BASES = 125, 500, 2000
LEAST_SAVING = 2  # times as many support vectors as centres, for a basis to be worth trying
SMALLER_TRIAL = 3  # times fewer rows, to tell a basis's fixed costs from those of a row
COMPILING_ROWS = 3000  # enough for a first fit to compile all that the timed ones run
BASIS_SQUARES = 10  # matrices of centres x centres in float64, with the band's features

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
    score: float | None = None  # on held-out rows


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
    is_linear: bool = False  # its kernel
    basis: int | None = None
    scoring: str | None = None


class Offer(NamedTuple):
    """One way to train: on a basis, or exactly. All scores are of fits to one sample."""

    basis: int | None
    n_support: int
    seconds: Range  # on all the rows
    score: float | None


@dataclass(frozen=True)
class Forecast:
    n_rows: int
    threads: int
    n_support: Range
    seconds: Range
    memory_bytes: Range  # of all processes
    disk_bytes: Range
    trials: tuple[Trial, ...]  # exact
    scoring: str | None
    offers: tuple[Offer, ...]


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


def are_enough(trials: Sequence[Trial], next_rows: int) -> bool:
    if len(trials) < 2:
        return False
    is_little_more = next_rows < LEAST_GROWTH * trials[-1].rows
    return trials[-1].seconds > (QUICK_FIT_SECONDS if is_little_more else LONG_FIT_SECONDS)


def held_out_rows(sample_rows: int) -> int:
    return min(int(HELD_OUT_SHARE * sample_rows), MOST_HELD_OUT)


def last_scored(trials: Sequence[Trial]) -> Trial:
    return next((trial for trial in reversed(trials) if trial.score is not None), trials[-1])


def bases_to_try(n_support: int, given: int | None) -> list[int]:
    worthwhile = {basis for basis in BASES if LEAST_SAVING * basis <= n_support}
    return sorted(worthwhile | {given} if given else worthwhile)


def basis_trial_sizes(rows: int) -> list[int]:
    return [rows // SMALLER_TRIAL, rows] if rows >= SMALLER_TRIAL * FIRST_ROWS else [rows]


def extrapolate_linearly(trials: Sequence[Trial], rows: int) -> Range:
    """The time of a fit whose further rows all cost the same."""
    last = trials[-1]
    row_seconds = last.seconds / last.rows
    if len(trials) > 1:
        before = trials[-min(len(trials), TRIALS_USED)]
        slope = (last.seconds - before.seconds) / (last.rows - before.rows)
        row_seconds = min(max(slope, LEAST_MARGINAL_SHARE * row_seconds), row_seconds)
    seconds = last.seconds + row_seconds * (rows - last.rows)
    doubt = TIMING_DOUBT * (rows / last.rows) ** POWER_DOUBT
    return Range(seconds / doubt, seconds, seconds * doubt)


def extrapolate(trials: Sequence[Trial], rows: int) -> tuple[Range, Range]:
    """Support vectors follow a power law in the rows. Time beyond the last trial grows with rows x support vectors.

    The ranges widen with the distance from the last trial.
    """
    tiny = 1e-9  # a trial may have no support vector
    used = [(trial.rows, trial.n_support, trial.seconds) for trial in trials[-TRIALS_USED:]]
    sizes, support, seconds = np.maximum(np.array(used, float).T, tiny)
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


def forecast(trials: Sequence[Trial], on_bases: Mapping[int, Sequence[Trial]], run: RunFacts) -> Forecast:
    """From exact `trials`, and those on some bases, the run's own among them."""
    support, fitting = extrapolate(trials, run.rows)
    if run.is_linear:
        fitting = extrapolate_linearly(trials, run.rows)
    pace = run.trial_threads / run.threads
    if run.uses_dask:
        pace *= DASK_COST
    reading = READINGS * run.reading_seconds / run.threads

    def in_all(times: Range) -> Range:
        return Range(*(reading + pace * seconds for seconds in times))

    offers = [
        Offer(basis, own[-1].n_support, in_all(extrapolate_linearly(own, run.rows)), own[-1].score)
        for basis, own in on_bases.items()
    ]
    offers.append(Offer(None, int(support.expected), in_all(fitting), last_scored(trials).score))
    [chosen] = (offer for offer in offers if offer.basis == run.basis)

    # The support vectors must be in memory. The other rows stay there only as far as they fit.
    held_row_bytes = ROW_COPIES * run.row_bytes + VARIABLE_BYTES
    held = [rows * held_row_bytes for rows in (support.low, support.expected + run.rows / 2, support.high + run.rows)]
    if run.basis:
        support = Range(*[chosen.n_support] * len(support))
        squares = BASIS_SQUARES * 8 * chosen.n_support**2
        rows_bytes = min(run.rows * held_row_bytes, MOST_HELD_BYTES * run.threads)
        held = [squares, squares + rows_bytes / 2, squares + rows_bytes]

    disk = run.converted_bytes
    if run.is_shuffled and not run.is_linear:
        disk += run.rows * run.row_bytes
    return Forecast(
        n_rows=run.rows,
        threads=run.threads,
        n_support=support,
        seconds=chosen.seconds,
        memory_bytes=Range(*(run.idle_bytes + nbytes for nbytes in held)),
        disk_bytes=Range(disk / DISK_DOUBT, disk, disk * DISK_DOUBT),
        trials=tuple(trials),
        scoring=run.scoring,
        offers=tuple(offers),
    )
