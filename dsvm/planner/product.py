"""How the kernel product is computed: how rows are held, by which back end, in which precision, and at what cost."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

# Work is counted in float32 multiply-adds, of which a processor does `Processor.rate` in a cycle.
FORMULA_WORK = 16  # from a dot product to a weighted kernel value, in the tiles
DENSE_WORK = 1.07  # for one value of a source row: a tile nearly keeps the multipliers busy
SPARSE_WORK = 2.7  # each multiply-add waits for a load
NARROWED_WORK = 4.6  # and for a look-up, in a panel that holds only the features that its rows use
PANEL_ENTRIES = 30  # cost as much as putting one target row in a panel
# Memory is about as fast whatever the width of the vectors, so these are in cycles.
READ_CYCLES = 0.5  # for a stored entry
MOVE_CYCLES = 8  # to transpose one
NUMPY_FORMULA_CYCLES = 14  # from a dot product to a kernel value in NumPy, which makes a pass for each operation
EXPENSIVE_CYCLES = 9  # a cheaper entry costs less than the fresh memory to keep it in
WIDE_CYCLES = 6  # beside such an entry, the solver's steps cost next to nothing

SAMPLE_CELLS = 1 << 16  # of the sample, that are looked at: enough for a median, and little beside a small fit
LEAST_SAMPLE_ROWS = 128  # however wide they are
CENTRE_ROWS = 64  # a centre need only lie among the rows
LEVEL_ROWS = 16  # show the spacing of a grid's levels, if there is one
RADIUS_QUANTILE = 0.9  # of the squared norms, so that a few outliers do not decide the precision
COMMON_ZEROS = 1 / 8  # of a feature's values. Zero is then a fair centre, and keeps the rows sparse
FAR_FROM_ORIGIN = 100  # |centre|² over the spread, at which the linear kernel loses two digits unless it is centred
CHUNK_CELLS = 1 << 18  # are prepared at a time, within the second-level cache

SPARSE_BELOW = 0.35  # the density under which the sparse product is the faster one
SPARSE_OVERHEAD = 2  # of a sparse row, in values
WIDEST_CENTRED = 4096  # wider sparse input is never made dense, not even a few rows at a time
WIDEST_PANEL = 2048  # features whose panel fits the second-level cache. A wider sparse panel is narrowed
WIDEST_WIPED = 256  # a narrower sparse panel is cleared faster as a whole than value by value
WIDEST_PRUNED = 128  # boxes say little in more dimensions
PRUNED_EXPONENT = 10  # γ × spread, from which most pairs of rows are too far apart to matter
LEAST_CULLED = 4096  # sources, from which it pays to drop those that are far from all the targets before they are boxed
CULLED_SLACK = 0.1  # of the slack goes to those
PACKING_GAIN = 0.8  # of the cost. A smaller saving does not repay checking every row against the grid
ROW_OVERHEAD_BYTES = 24  # a row's start, norm and id

TILE_SOURCES = 48  # whose values stay in the first-level cache, beside a narrow panel
BAND = 128  # dense features summed on their own, which keeps the rounding error of wide rows small
RUN = 8  # terms that are added up in registers. With a tile's six runs, that is about the shortest chain of roundings
SUMMED = 4 * TILE_SOURCES  # sparse weights added up in float32 before the total moves to float64
SOURCES_PER_PASS = 12 * SUMMED  # meet every target while they are in the second-level cache
TABLE_ABOVE = 0.35  # the density of W above which it is faster to multiply by its zeros too
STRIP = 4096  # targets whose sums stay in the first-level cache while stored rows are added
REMOTE_EXPONENT = 1e3, 1e4  # γ(|a|² + |b|²) from which distances are summed term by term, in float32 and float64
BLOCK_ROWS = 512  # NumPy works on squares of this size, in the second-level cache
BLAS_WIDTH = 1500  # from which BLAS repays NumPy's passes in float64, if the registers are narrower than AVX-512's
GIVEN_BLOCK_ROWS = 2048  # a user's function may have a high cost per call
LARGEST_CACHE = 4e9  # bytes
COARSE_LEAST_ROWS = 10_000  # on fewer, a float32 cache is too small for its fresh memory to matter
COARSE_LEAST_EXPONENT = 0.05  # γ|a|² of a typical row. Below it, all values crowd into the few levels next to 1
COARSE_CYCLES = 24  # for an entry, up to which computing the support's again costs less than twice the memory does
COARSE_ROWS, COARSE_COLUMNS = 3072, 128  # of the float32 block that a 16-bit cache is filled through

SYMMETRY_CYCLES = 5e5  # to set a two-sided product up
MATCHING_CYCLES = 600  # to match a row's id and rearrange its weights
MIRROR_WORK = 5  # to add an entry to two columns of its source, across the lanes
SQUARE_SIDES = 2 * SUMMED, 16 * SUMMED  # from what repays packing its targets, to what fits the second-level cache
SQUARES_ACROSS = 8  # make enough tasks for the threads
SQUARE_CYCLES = 1e8  # at most, so that Ctrl-C and deadlines are noticed
SQUARES_PER_THREAD = 32  # are computed before their sums are added up and freed

# float32 can steer the solver if nothing leaves its range, and its rounding errors stay well below the gradients.
SINGLE_RANGE = 1e12  # for the features and γ, and its inverse for γ: their squares and products stay normal numbers
SINGLE_NOISE = 300  # roundoffs in one kernel value
SINGLE_WEIGHTED_NOISE = 3e4  # the same, times the largest weight
SINGLE_LINEAR_VALUES = 1e-6, 1e3  # a linear kernel's typical value, times the largest weight


class Processor(NamedTuple):
    register_bytes: int  # of its widest vector register
    multiplies_bytes: bool  # one instruction multiplies and adds four bytes in each lane
    counts_bits: bool  # one instruction counts the bits of each lane

    @property
    def rate(self) -> int:
        """Float32 multiply-adds in a cycle: every current core starts at least two registers' worth."""
        return 2 * self.register_bytes // 4


class RowFacts(NamedTuple):
    """What a sample shows of the rows, once they are centred."""

    width: int
    nonzeros: float  # in a row
    spread: float = 0.0  # the median squared distance between two rows
    radius: float = 0.0  # a squared norm that nine rows in ten stay under
    levels: int = 0  # the evenly spaced values that all features take, if there are at most 256


@dataclass(frozen=True)
class StoragePlan:
    """How prepared rows are held."""

    width: int
    is_sparse: bool
    values_per_row: float
    packed_bits: int = 0  # for each value, in place of a float32; 0 if rows are not packed

    def row_bytes(self, itemsize: int) -> float:
        if self.packed_bits and itemsize == 4:
            return ROW_OVERHEAD_BYTES + 4 * packed_words(self.width, self.packed_bits)
        index_bytes = 4 if self.is_sparse else 0
        return ROW_OVERHEAD_BYTES + self.values_per_row * (itemsize + index_bytes)

    def entry_work(self) -> float:
        if self.packed_bits:
            return entry_work(packed_words(self.width, self.packed_bits), False, self.width)
        return entry_work(self.values_per_row, self.is_sparse, self.width)


BackendName = Literal["tiles", "blas", "linear", "given"]


@dataclass(frozen=True)
class ProductPlan:
    backend: BackendName
    storage: StoragePlan
    entry_cycles: float  # for one entry, in the cheapest precision
    prunes: bool  # terms that a bounding box proves negligible are skipped
    is_expensive: bool  # an entry is worth keeping in a cache

    @property
    def is_wide(self) -> bool:
        """Whether a solve's cost is nearly all in its kernel entries."""
        return self.entry_cycles > WIDE_CYCLES


def packed_words(width: int, bits: int) -> int:
    """A packed row's length in 32-bit words. Two integers follow its levels."""
    return -(-width * bits // 32) + 2


def entry_work(values: float, is_sparse: bool, width: int) -> float:
    """The multiply-adds for one float32 entry, against a source row of so many values."""
    if not is_sparse:
        return FORMULA_WORK + values * DENSE_WORK
    return FORMULA_WORK + values * (SPARSE_WORK if width <= WIDEST_PANEL else NARROWED_WORK)


def is_sparse_enough(facts: RowFacts) -> bool:
    return facts.nonzeros + SPARSE_OVERHEAD < SPARSE_BELOW * facts.width


def plan_storage(facts: RowFacts, is_sparse: bool, processor: Processor) -> StoragePlan:
    """Pack the rows if the processor has instructions for that. Narrow bytes would gain less than pruning does."""
    plain = StoragePlan(facts.width, is_sparse, facts.nonzeros if is_sparse else facts.width)
    if facts.levels == 2 and processor.counts_bits:
        bits = 1
    elif facts.levels and processor.multiplies_bytes and facts.width > WIDEST_PRUNED:
        bits = 8
    else:
        return plain
    packed = StoragePlan(facts.width, is_sparse, plain.values_per_row, bits)
    return packed if packed.entry_work() < PACKING_GAIN * plain.entry_work() else plain


def plan_product(kernel: str, gamma: float, facts: RowFacts, storage: StoragePlan, processor: Processor) -> ProductPlan:
    """The tiles serve the formulas that they know, and BLAS any other."""
    cycles = storage.entry_work() / processor.rate
    if kernel == "linear":
        return ProductPlan("linear", storage, cycles, prunes=False, is_expensive=False)
    if kernel in ("precomputed", "callable"):
        return ProductPlan("given", storage, cycles, prunes=False, is_expensive=False)
    if kernel not in ("rbf", "poly", "sigmoid"):
        cycles += NUMPY_FORMULA_CYCLES
        return ProductPlan("blas", storage, cycles, prunes=False, is_expensive=True)
    has_boxes = kernel == "rbf" and facts.width <= WIDEST_PRUNED and not storage.packed_bits
    prunes = has_boxes and gamma * facts.spread > PRUNED_EXPONENT
    return ProductPlan("tiles", storage, cycles, prunes, is_expensive=cycles > EXPENSIVE_CYCLES)


def blas_is_faster(storage: StoragePlan, itemsize: int, rows: int, processor: Processor) -> bool:
    """For a product with at least so many rows on each side.

    With AVX-512 the tiles keep up with a bare matrix multiplication at every width. With narrower registers a float64
    panel holds too few targets for each source row that it reads from memory.
    """
    is_starved = processor.register_bytes < 64 and itemsize == 8
    return is_starved and not storage.is_sparse and storage.width >= BLAS_WIDTH and rows >= BLOCK_ROWS


def coarse_cache_pays(n_rows: int, entry_cycles: float, exponent: float, nbytes: float) -> bool:
    """Whether to keep 16 bits of each entry. However dear the entries, that is better than leaving many out."""
    is_cramped = 4 * n_rows**2 > 2 * min(nbytes, LARGEST_CACHE)
    is_suitable = n_rows >= COARSE_LEAST_ROWS and exponent > COARSE_LEAST_EXPONENT
    return is_suitable and (entry_cycles < COARSE_CYCLES or is_cramped)


def boxes_pay(n_targets: int, n_sources: int, lanes: int) -> bool:
    """A box is a vector's worth of rows, and one or two of them exclude nothing."""
    return min(n_targets, n_sources) > 2 * lanes


def symmetry_pays(
    pairs: float, rows: int, columns: int, entry_cycles: float, itemsize: int, processor: Processor
) -> bool:
    """Whether to compute the entries of so many pairs once and not twice, if that means handling so many rows."""
    column_pairs = columns // 2 + 1
    mirror_cycles = column_pairs * MIRROR_WORK * itemsize / 4 / processor.rate
    return pairs * (entry_cycles - mirror_cycles) > SYMMETRY_CYCLES + MATCHING_CYCLES * rows * columns


def square_side(rows: int, entry_cycles: float) -> int:
    """For a two-sided product. It is a whole number of panels and of tiles."""
    smallest, largest = SQUARE_SIDES
    wanted = min(rows / SQUARES_ACROSS, math.sqrt(SQUARE_CYCLES / entry_cycles), largest)
    return max(int(wanted // SUMMED) * SUMMED, smallest)


def formula_fits_float32(gamma: float, noise: float, largest_value: float, largest_weight: float) -> bool:
    """`noise` is the rounding error of a typical kernel value, in roundoffs."""
    in_range = largest_value < SINGLE_RANGE and 1 / SINGLE_RANGE < gamma < SINGLE_RANGE
    return in_range and noise < SINGLE_NOISE and noise * largest_weight < SINGLE_WEIGHTED_NOISE


def linear_fits_float32(facts: RowFacts, largest_value: float, largest_weight: float) -> bool:
    least, most = SINGLE_LINEAR_VALUES
    return largest_value < SINGLE_RANGE and least < facts.radius * largest_weight < most
