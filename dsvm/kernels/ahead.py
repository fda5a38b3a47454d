"""A program that leaves the machine code of the kernel product in numba's cache, for a first fit to find there."""

import numpy as np

from dsvm.kernels.choice import backend_for
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.rows import Weights


def main() -> None:
    X = np.sqrt(np.arange(12.0)).reshape(4, 3)
    rows = np.arange(len(X))
    backend = backend_for(Kernel("rbf"), X)
    for dtype in (np.float64, np.float32):  # a small fit needs only the first
        A = backend.prepare(X, rows, rows, dtype)
        backend.product(A, rows, A, Weights.of(rows, np.ones(len(X))))


if __name__ == "__main__":
    main()
