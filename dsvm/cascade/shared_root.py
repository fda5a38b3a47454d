"""A root that other workers help. Nearly all its time goes into passing each step on, and they share that product."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dsvm.cascade import nodes
from dsvm.cascade.nodes import Allowance, Improved
from dsvm.kernels.backend import Backend, ErrorBound
from dsvm.kernels.rows import Precision, Rows, Weights
from dsvm.kernels.sources import Sources
from dsvm.partitions.shared_rows import Excerpt, assemble
from dsvm.planner.crew import product_shares
from dsvm.runtime.executor import Executor
from dsvm.runtime.mailbox import Mailbox
from dsvm.runtime.tasks import Ref, task
from dsvm.solver.variables import Essentials
from dsvm.threads import team


def _part(common: Ref[tuple[Backend, Rows]], targets: np.ndarray, W: Weights, columns: int, slack: float) -> np.ndarray:
    backend, A = common.get()
    return backend.product(A, targets.astype(np.int64), A, W, columns, slack).astype(A.data.dtype)


def _with_rows(backend: Backend, excerpts: Sequence[Excerpt]) -> tuple[Backend, Rows]:
    return backend, assemble(excerpts)


@dataclass(frozen=True, eq=False)
class HelpedBackend(Backend):
    """Another back end, whose products among some rows are shared with an executor's idle helpers."""

    executor: Executor
    common: Ref[tuple[Backend, Rows]]

    @property
    def _plain(self) -> Backend:
        return self.common.get()[0]

    @property
    def has_close_bound(self) -> bool:
        return self._plain.has_close_bound

    def cycles_among(self, A: Rows) -> float:
        return self._plain.cycles_among(A)

    def precision(self, largest_value: float, largest_weight: float) -> Precision:
        return self._plain.precision(largest_value, largest_weight)

    def error_bound(self, B: Rows, W: Sources) -> ErrorBound:
        return self._plain.error_bound(B, W)

    def fill(self, K: np.ndarray, column: int, A: Rows, targets: np.ndarray, B: Rows, sources: np.ndarray) -> None:
        self._plain.fill(K, column, A, targets, B, sources)

    def product(
        self,
        A: Rows,
        targets: np.ndarray,
        B: Rows,
        W: Weights,
        columns: int = 1,
        slack: float = 0.0,
        error: np.ndarray | None = None,
    ) -> np.ndarray:
        backend, rows = self.common.get()
        cycles = len(targets) * len(W.row) * backend.cycles_among(A)
        shares = product_shares(cycles, backend.plan, team().size, self.executor.idle_helpers)
        if len(shares) == 1 or A is not rows or B is not rows or error is not None:
            return backend.product(A, targets, B, W, columns, slack, error)
        parts = np.split(targets.astype(np.int32), (np.cumsum(shares[:-1]) * len(targets)).astype(int))
        tasks = [task("root", _part, self.common, own, W, columns, slack) for own in parts]
        return np.concatenate(self.executor.run(tasks), dtype=float)


def improve_with_help(
    excerpts: Sequence[Excerpt],
    backend: Backend,
    essentials: Essentials,
    allowance: Allowance,
    executor: Executor,
    _: Mailbox,
) -> Improved:
    [common] = executor.derive([task("gather", _with_rows, backend, excerpts)])
    helped = HelpedBackend(backend.kernel, backend.preparation, backend.plan, executor, common)
    [improved] = executor.run([task("root", nodes.improve_on, common.get()[1], helped, essentials, allowance)])
    return improved
