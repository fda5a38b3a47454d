"""From a kernel and a sample of the rows to the back end that the planner chooses."""

from dsvm.jit import is_on_disk
from dsvm.kernels.backend import Backend
from dsvm.kernels.blocks import BlasBackend, GivenBackend
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.linear import DOT_PRODUCT, LinearBackend
from dsvm.kernels.preparation import Preparation
from dsvm.kernels.rows import Matrix
from dsvm.kernels.simd import PROCESSOR
from dsvm.kernels.tiles.backend import TileBackend
from dsvm.kernels.tiles.table import fill_panels
from dsvm.kernels.tiles.tile import Coefficients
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


def tile_formula(backend: Backend) -> Coefficients | None:
    """If the tiles compute this back end's entries, so that other compiled code can."""
    if isinstance(backend, TileBackend):
        return backend.formula
    return DOT_PRODUCT if isinstance(backend, LinearBackend) else None


def is_compiled() -> bool:
    """Whether an earlier process has compiled what a fit needs first."""
    return is_on_disk(fill_panels)
