"""How a fitted model computes its values. None of this changes a label."""

DIRECT_ROWS = 4  # so few cost less in NumPy than a whole panel does in the tiles, and need no compiled code
DIRECT_FEATURES = 1 << 17  # a wider sparse row costs more to make dense than the tiles do
DIRECT_EXPONENT = 1e3  # γ(|a|² + |b|²), up to which rows that are not centred lose at most three digits
DIRECT_ERROR = 1e-10  # of the sum of the terms' sizes: far above what float64 loses either way
MOST_ROWS_AS_RECORDS = 32  # of a DataFrame, which are encoded sooner cell by cell than column by column

FLOAT32_ROWS = 128  # fewer do not repay the bound's pass over the support vectors
FLOAT32_COEFFICIENTS = 64  # with fewer, a row's bound costs more than float32 saves
FLOAT32_SLACK = 1e-5  # of the largest coefficient, that pruning may drop: about what rounding adds anyway
FLOAT32_WEIGHTS = 1e-12  # the largest coefficient is above this, so that no term that matters underflows
PROBE_ROWS = 64  # one panel, which shows whether float32 decides most rows
PROBED_ROWS = 16 * PROBE_ROWS  # from which a probe costs less than it may save
MOST_DOUBTFUL = 0.4  # of the rows. Beyond that, float32 and then float64 cost more than float64 alone

MANY_OUTPUTS = 400  # from which a product's sums outgrow the first-level cache, and a table of kernel values is faster
TABLE_ROWS = 64  # share each pass over the support vectors and their coefficients
TABLE_SOURCE_BYTES = 500_000  # of support vectors, which meet all those rows while they are in the second-level cache
LEAST_TABLE_SOURCES = 192  # however wide, to repay putting the rows in their panels again
INTERPRETED_CELLS = 1 << 19  # values that each thread holds at a time, before they become labels or scores
COMPILED_PAIRS = 5000  # of classes, from which even one row's votes repay loading the compiler
ELIMINATED_CLASSES = 32  # up to which LAPACK couples the pairs' probabilities about as fast as iteration would
REGISTER_ROWS = 8  # of float64 values, in the widest register

KEPT_MEMORY_SHARE = 1 / 16  # for a loaded model's support vectors, each form of which may take twice their stored size


def is_worth_float32(n_rows: int, n_coefficients: int) -> bool:
    return n_rows >= FLOAT32_ROWS and n_coefficients >= FLOAT32_COEFFICIENTS


def probe_of(n_rows: int) -> slice:
    """Evenly spaced rows that fill one panel."""
    return slice(None, None, -(-n_rows // PROBE_ROWS))


def table_sources(row_bytes: float) -> int:
    return max(int(TABLE_SOURCE_BYTES / row_bytes), LEAST_TABLE_SOURCES)


def interpreted_rows(n_outputs: int) -> int:
    """How many at a time, where the values of all rows at once may not fit in memory."""
    return max(INTERPRETED_CELLS // n_outputs // REGISTER_ROWS, 1) * REGISTER_ROWS


def normal_pays(n_features: int, n_outputs: int, n_coefficients: int) -> bool:
    """Whether a linear model's weight vectors are no larger than its coefficients, which are three numbers each."""
    return n_features * n_outputs <= 3 * n_coefficients


def may_keep_vectors(stored_bytes: float, memory: float) -> bool:
    return stored_bytes <= KEPT_MEMORY_SHARE * memory
