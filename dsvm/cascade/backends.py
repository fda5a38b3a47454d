"""The back ends of one data set, and what its sample says about a kernel."""

from collections.abc import Sequence

import numpy as np

from dsvm.cascade.summary import KernelScale
from dsvm.kernels.backend import Backend
from dsvm.kernels.choice import choose_backend
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.preparation import Preparation
from dsvm.partitions.partitioned import Partitions
from dsvm.partitions.statistics import DataStatistics
from dsvm.planner import cascade as planner
from dsvm.planner.plan import ProblemFacts
from dsvm.solver.problem import Labels, Problem


class Backends:
    """Kernels of one name share a preparation, and so the prepared rows."""

    def __init__(self, statistics: DataStatistics) -> None:
        self.statistics = statistics
        self._preparations: dict[tuple[str, bool], Preparation] = {}
        self._on_grid: set[bytes] = set()

    def for_kernel(self, kernel: Kernel, may_shift: bool = False) -> Backend:
        """If the origin `may_shift`, a linear kernel on rows that lie far from it is centred."""
        name = kernel.name, may_shift
        if name not in self._preparations:
            self._preparations[name] = Preparation.learn(kernel, self.statistics.sample.X, may_shift)
        return choose_backend(kernel, self._preparations[name])

    def for_problems(
        self, kernel: Kernel, problems: Sequence[Problem], partitions: Partitions | None = None
    ) -> Backend:
        """With Σβ = 0, a shift of the origin changes only the intercept. Packing must suit all the `partitions`."""
        may_shift = kernel.name == "linear" and not any(sum(problem.formulation.sums()) for problem in problems)
        backend = self.for_kernel(kernel, may_shift)
        if partitions is None or not backend.preparation.grid or backend.token in self._on_grid:
            return backend
        if partitions.is_on_grid(backend):
            self._on_grid.add(backend.token)
            return backend
        self._preparations[kernel.name, may_shift] = backend.preparation.unpacked()
        return self.for_kernel(kernel, may_shift)

    def facts(self, backend: Backend, problems: Sequence[Problem]) -> ProblemFacts:
        """Judged by the sizes of X, and of the bounds and targets of two heavy rows."""
        tally = self.statistics.tally
        problem = problems[-1]
        is_numeric = tally.y.count > 0
        y = [tally.y.mean + tally.y.variance**0.5] * 2 if is_numeric else [problem.roles[0], 1]
        role = np.resize(problem.roles, 2)
        probe = Labels(np.arange(2), np.array(y, float), np.full(2, tally.heaviest), role, np.arange(2))
        v = Problem(problem.formulation, problem.roles).variables(probe)
        with np.errstate(divide="ignore"):
            weight = np.minimum(v.high - v.low, 1 / v.ridge).max()
        entries = self.statistics.entries
        largest_value = abs(entries.mean) + abs(entries.squares) ** 0.5
        fits_float32 = planner.problem_fits_float32(weight, np.abs(v.target).max())
        fits_float32 = fits_float32 and backend.precision(largest_value, weight) == np.float32
        return ProblemFacts(fits_float32, has_bounds=bool(np.isfinite(v.high - v.low).all()))

    def scale(self, backend: Backend) -> KernelScale:
        if backend.kernel.is_radial:
            return KernelScale()
        diagonal = float(np.abs(self._gram(backend, planner.DIAGONAL_ROWS).diagonal()).mean())
        return KernelScale(diagonal or 1.0, 0.0 if backend.centre is None else float(np.linalg.norm(backend.centre)))

    def radius(self, kernel: Kernel) -> float:
        K = self._gram(self.for_kernel(kernel, may_shift=kernel.name == "linear"), planner.RADIUS_ROWS)
        return float(np.sqrt(abs(K.diagonal().mean() - K.mean()))) or 1.0

    def _gram(self, backend: Backend, most_rows: int) -> np.ndarray:
        sample = self.statistics.sample
        rows = np.arange(0, len(sample), len(sample) // most_rows + 1)
        A = backend.prepare(sample.X, rows, sample.ids[rows], np.float64)
        return backend.gram(A, np.arange(len(rows)))[:, : len(rows)]
