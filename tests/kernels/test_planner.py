import numpy as np
import pytest

from dsvm.kernels.blocks import BlasBackend
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.rows import Weights
from dsvm.planner.product import Processor, RowFacts, plan_product, plan_storage, square_side, symmetry_pays

AVX512, AVX2 = Processor(64, True, True), Processor(32, False, False)


def plan(facts, processor, kernel="rbf", gamma=1.0):
    return plan_product(kernel, gamma, facts, plan_storage(facts, False, processor), processor)


def test_costs_follow_the_processor():
    facts = RowFacts(200, 200)
    assert plan(facts, AVX2).entry_cycles == 2 * plan(facts, AVX512).entry_cycles
    assert plan(facts, AVX2).is_expensive and not plan(facts, AVX512).is_expensive


@pytest.mark.parametrize(("width", "levels", "bits"), [(784, 256, 8), (784, 2, 1), (50, 256, 0), (784, 0, 0)])
def test_rows_are_packed_only_with_instructions_for_it(width, levels, bits):
    facts = RowFacts(width, width, levels=levels)
    assert plan(facts, AVX512).storage.packed_bits == bits and plan(facts, AVX2).storage.packed_bits == 0


def test_only_a_local_rbf_kernel_on_narrow_rows_is_pruned():
    narrow, wide = RowFacts(10, 10, spread=20), RowFacts(500, 500, spread=20)
    assert plan(narrow, AVX2).prunes
    assert not (plan(narrow, AVX2, gamma=0.1).prunes or plan(wide, AVX2).prunes or plan(narrow, AVX2, "poly").prunes)


def test_symmetry_is_for_many_rows_and_few_columns():
    def pays(rows, columns):
        return symmetry_pays(rows**2 / 2, rows, columns, 1.1, 4, AVX512)

    assert pays(20_000, 1) and not pays(500, 1) and not pays(20_000, 40)


@pytest.mark.parametrize("rows", [1, 5000, 10**7])
@pytest.mark.parametrize("cycles", [0.5, 50, 5000])
def test_a_square_is_whole_panels(rows, cycles):
    assert square_side(rows, cycles) > 0 and square_side(rows, cycles) % 64 == 0


@pytest.mark.parametrize(("processor", "uses_blas"), [(AVX2, True), (AVX512, False)])
def test_very_wide_float64_products_use_blas_where_it_is_faster(processor, uses_blas, prepared, reference, monkeypatch):
    X, kernel = np.random.default_rng(0).normal(size=(520, 1500)), Kernel("rbf", 1e-3)
    K, calls, block = reference(kernel, X), [], BlasBackend.block
    monkeypatch.setattr("dsvm.kernels.tiles.backend.PROCESSOR", processor)
    monkeypatch.setattr(BlasBackend, "block", lambda *arguments: calls.append(1) or block(*arguments))
    backend, A, rows = prepared(kernel, X, np.float64)
    np.testing.assert_allclose(backend.product(A, rows, A, Weights.of(rows, X[:, 0]))[:, 0], K @ X[:, 0], atol=1e-11)
    assert bool(calls) == uses_blas
