"""How a fitted model computes its values. None of this changes a label."""

DIRECT_ROWS = 8  # so few cost less in NumPy than a whole panel does in the tiles, and need no compiled code
DIRECT_EXPONENT = 1e3  # γ(|a|² + |b|²), up to which rows that are not centred lose at most three digits
DIRECT_ERROR = 1e-10  # of the sum of the terms' sizes: far above what float64 loses either way
MOST_CELLS_AS_RECORDS = 2000  # of a DataFrame, which are encoded sooner one by one than column by column

FLOAT32_ROWS = 128  # fewer do not repay the bound's pass over the support vectors
FLOAT32_COEFFICIENTS = 64  # with fewer, a row's bound costs more than float32 saves
FLOAT32_SLACK = 1e-5  # of the largest coefficient, that pruning may drop: about what rounding adds anyway
FLOAT32_WEIGHTS = 1e-12  # the largest coefficient is above this, so that no term that matters underflows
PROBE_ROWS = 64  # one panel, which shows whether float32 decides most rows
PROBED_ROWS = 16 * PROBE_ROWS  # from which a probe costs less than it may save
MOST_DOUBTFUL = 0.4  # of the rows. Beyond that, float32 and then float64 cost more than float64 alone

KEPT_MEMORY_SHARE = 1 / 16  # for a loaded model's support vectors, each form of which may take twice their stored size


def is_worth_float32(n_rows: int, n_coefficients: int) -> bool:
    return n_rows >= FLOAT32_ROWS and n_coefficients >= FLOAT32_COEFFICIENTS


def probe_of(n_rows: int) -> slice:
    """Evenly spaced rows that fill one panel."""
    return slice(None, None, -(-n_rows // PROBE_ROWS))


def may_keep_vectors(stored_bytes: float, memory: float) -> bool:
    return stored_bytes <= KEPT_MEMORY_SHARE * memory
