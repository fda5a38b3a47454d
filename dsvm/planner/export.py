"""How an exported graph divides its work."""

import numpy as np

CHUNK_CELLS = 1 << 17  # a megabyte of kernel values stays in the second-level cache
FEWEST_CHUNK_ROWS = 16  # fewer would not fill the registers of a matrix multiplication
MOST_CHUNK_ROWS = 1024  # beside which the nodes' own cost is nothing
MOST_CHUNK_VALUES = 1 << 20  # even if that leaves a single row: votes and probabilities need several such tables
GROUPS_PER_CLASS = 8  # of support vectors: filling each class's last one then adds a sixteenth to the work

REMOTE_EXPONENT = 1e4  # γ|v|², from which |x|² + |v|² - 2x·v loses four digits of a term
REMOTE_TERM = 1e7  # the same, times the coefficient in raw units: from here the loss passes 1e-9


def chunk_rows(n_vectors: int, n_features: int, n_outputs: int) -> int:
    wanted = max(CHUNK_CELLS // max(n_vectors, n_features, n_outputs, 1), FEWEST_CHUNK_ROWS)
    return min(wanted, MOST_CHUNK_ROWS, MOST_CHUNK_VALUES // (n_outputs + 1) + 1)


def group_size(n_vectors: int, n_classes: int) -> int:
    return n_vectors // (GROUPS_PER_CLASS * n_classes) + 1


def is_remote(exponents: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Which RBF support vectors lie so far from the centre that their distances are summed term by term."""
    return (exponents > REMOTE_EXPONENT) & (exponents * weights > REMOTE_TERM)
