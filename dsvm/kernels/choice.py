"""From a kernel and a sample of the rows to the back end that the planner chooses."""

from dsvm.jit import is_on_disk
from dsvm.kernels.backend import Backend
from dsvm.kernels.blocks import BlasBackend, GivenBackend
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.linear import LinearBackend
from dsvm.kernels.preparation import Preparation
from dsvm.kernels.rows import Matrix
from dsvm.kernels.simd import PROCESSOR
from dsvm.kernels.tiles.backend import TileBackend
from dsvm.kernels.tiles.table import fill_panels
from dsvm.planner.product import BackendName, plan_product

BACKENDS: dict[BackendName, type[Backend]] = {
    "tiles": TileBackend,
    "blas": BlasBackend,
    "linear": LinearBackend,
    "given": GivenBackend,
}


def choose_backend(kernel: Kernel, preparation: Preparation) -> Backend:
    """One preparation, and the rows that it prepared, serve every kernel of the name that it was learnt for."""
    plan = plan_product(kernel.name, kernel.gamma, preparation.facts, preparation.storage, PROCESSOR)
    return BACKENDS[plan.backend](kernel, preparation, plan)


def backend_for(kernel: Kernel, sample: Matrix, centre_linear: bool = False) -> Backend:
    """With `centre_linear`, the linear kernel may become (a - c)·(b - c), where c is the back end's `centre`."""
    return choose_backend(kernel, Preparation.learn(kernel, sample, centre_linear))


def is_compiled() -> bool:
    """Whether an earlier process has compiled what a fit needs first."""
    return is_on_disk(fill_panels)
