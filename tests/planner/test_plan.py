from dataclasses import replace

import pytest

from dsvm.planner.machines import Machines
from dsvm.planner.partitions import DataFacts, Wishes, leaves, plan_partitions
from dsvm.planner.plan import ProblemFacts, plan_solve
from dsvm.planner.product import ProductPlan, StoragePlan
from dsvm.planner.samples import Finding, plan_band

LAPTOP = Machines.local(threads=8, cores=8, memory=16e9)
STORED = Wishes(is_in_memory=False)


def data(n_rows, width=20, **product):
    plan = ProductPlan("tiles", StoragePlan(width, False, width), 0.5 + width / 30, False, width > 250)
    return DataFacts(n_rows, 8 * width * n_rows, (n_rows // 2, n_rows // 2), replace(plan, **product))


def cluster(workers):
    return Machines.cluster([(8e9, 1)] * workers)


def plan(facts, machines=LAPTOP, wishes=Wishes(), has_bounds=True):  # noqa: B008
    return plan_solve(facts, machines, wishes, plan_partitions(facts, machines, wishes), ProblemFacts(True, has_bounds))


def test_only_large_jobs_without_strong_locality_start_from_samples():
    assert plan(data(1_000_000)).samples[-2:] == (1 / 16, 1 / 4)
    assert not plan(data(10_000)).samples
    assert not plan(data(1_000_000, prunes=True)).samples
    assert not plan(data(1_000_000), has_bounds=False).samples
    assert not plan(data(1_000_000), wishes=Wishes(partitions=8)).samples


@pytest.mark.parametrize(
    ("facts", "route"),
    [
        (data(1_000_000), "shuffle in memory"),
        (data(100_000_000), "chunks"),
        (data(100_000_000, prunes=True), "shuffle on disk"),
    ],
)
def test_rows_are_copied_to_disk_only_where_locality_pays(facts, route):
    assert plan(facts, wishes=STORED).partitions.route == route


def test_one_node_gives_way_to_many_as_workers_are_added():
    wide, large = data(10_000, 1000), data(1_000_000)
    assert plan(wide).partitions.count == 1 < plan(wide, cluster(8)).partitions.count
    assert plan(large).root_rows > 10 * plan(large, cluster(8)).root_rows


def test_a_callers_cache_size_bounds_all_the_caches_of_a_process():
    limited = plan(data(10_000, 1000), wishes=Wishes(cache_bytes=2e8))
    assert 0 < limited.sole_cache_bytes <= 2e8 and limited.node_cache_bytes * LAPTOP.threads <= 2e8


def test_idle_workers_get_partitions_only_if_the_tasks_are_worth_scheduling():
    assert leaves(4000, 20, 256) == 1 and leaves(50_000, 1, 256) == leaves(50_000, 1, 2)
    assert leaves(50_000, 20, 256) > 4 * leaves(50_000, 20, 2) and leaves(10_000_000, 1, 256) == 256


def test_bounds_are_foretold_only_if_the_support_grows_with_the_rows():
    first = Finding(1 / 16, 6250, 100, 1000, None)
    assert plan_band([first, Finding(1 / 4, 25_000, 200, 4000, 0.3)], 1, 1e5, has_mass=False).foretells
    assert not plan_band([first, Finding(1 / 4, 25_000, 200, 1200, None)], 1, 1e5, has_mass=False).foretells
    assert plan_band([first, Finding(1 / 4, 25_000, 200, 1200, None)], 1, 1e5, has_mass=True).foretells
    assert plan_band([first], 1, 1e5, has_mass=False).foretells
    assert not plan_band([Finding(1 / 16, 6250, 50, 50, None)], 1, 1e5, has_mass=False).foretells
