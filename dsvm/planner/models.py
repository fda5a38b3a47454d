"""How the estimators and their models use threads and memory. None of this changes a result."""

from typing import NamedTuple

MOST_HELD_VECTOR_BYTES = 64e6  # a model with more reads its support vectors from disk, a block at a time
MOST_HELD_DASK_BYTES = 128e6  # of a Dask collection evaluated in this process; the partitions need the memory more
LAZY_PIECE_BYTES = 32_000_000  # large enough to hide the cost of a task, small enough for any worker
LEARNING_PIECE_BYTES = 8_000_000  # a feature map learns on the driver, one such piece at a time
FEATURE_GROWTH = 16  # how much larger than its input a mapped row is assumed to be
RENUMBERED_AT_ONCE = 1 << 20  # coefficients, in place: those of many classes are the largest thing in memory
EVALUATIONS = 3  # of a Dask collection that changes whenever a lost worker's share is recomputed

HARD_MARGIN_GROWTH = 10  # of C from one solve to the next: few solves, each still close to the last
HARD_MARGIN_ROUGH_TOL = 0.05  # enough to tell whether a multiplier is on its bound

_ONE_THREAD_CELLS = 20_000  # below both of these, starting a thread costs a fit more than it saves
_ONE_THREAD_ROWS = 1000
_ONE_THREAD_QUERIES = 64  # likewise for the rows of a prediction

_BATCH_CELLS = 1 << 22  # 32 MB of prepared rows and values for each predicting thread
_FEWEST_BATCH_ROWS = 64  # fewer would not fill the product's tiles
_MOST_BATCH_ROWS = 16384  # so that a large prediction has batches for every thread
_PRUNING_ROWS = 1000  # with fewer rows or coefficients, ordering the rows costs more than pruning saves
_SAMPLE_ROWS = 512  # enough to find the centre and the main directions of some rows

_SPARE_VECTORS = 2  # with a share of the wanted ones: they widen the gap that sets the speed of block Lanczos
_SPARE_SHARE = 0.25
_DENSE_BLOCKS = 4  # a matrix of so few blocks, or rows, is quicker to form and decompose
_DENSE_ROWS = 200
_PROBE_COLUMNS = 8  # enough to tell the size of the kernel values


class EigenPlan(NamedTuple):
    is_dense: bool
    block: int  # vectors in each product
    probe_step: int  # between the columns that are looked at first


def plan_eigensolver(n_rows: int, n_components: int) -> EigenPlan:
    block = n_components + _SPARE_VECTORS + int(n_components * _SPARE_SHARE)
    return EigenPlan(n_rows <= max(_DENSE_BLOCKS * block, _DENSE_ROWS), block, n_rows // _PROBE_COLUMNS + 1)


def fits_on_one_thread(n_rows: int, n_cells: int) -> bool:
    return n_cells < _ONE_THREAD_CELLS and n_rows < _ONE_THREAD_ROWS


def predicts_on_one_thread(n_rows: int) -> bool:
    return n_rows < _ONE_THREAD_QUERIES


def prediction_batch_rows(cells_per_row: float) -> int:
    return max(min(int(_BATCH_CELLS // cells_per_row), _MOST_BATCH_ROWS), _FEWEST_BATCH_ROWS)


def is_worth_pruning(n_rows: int, n_coefficients: int) -> bool:
    return n_rows > _PRUNING_ROWS and n_coefficients > _PRUNING_ROWS


def sample_of(n_rows: int) -> slice:
    """Evenly spaced rows that stand for all of them."""
    return slice(None, None, n_rows // _SAMPLE_ROWS + 1)
