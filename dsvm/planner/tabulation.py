"""When the kernel matrix is written to disk, so that the rows are read for it once and never again in the solve."""

from dataclasses import replace

from dsvm.planner.partitions import DataFacts, PartitionPlan, Wishes
from dsvm.planner.plan import Plan, ProblemFacts, plan_solve
from dsvm.planner.product import ProductPlan, StoragePlan

MOST_ROWS_PER_VALUE = 2  # of a row. The matrix is then about as large as the rows, and most of them are support vectors
DISK_COPIES = 2  # of the matrix: its one half, then the whole, and some room to spare
READ_BYTES = 1 << 20  # at a time, within the second-level cache
ENTRY_CYCLES = 4.0  # to read an entry from the system's file cache
PRODUCT = ProductPlan("given", StoragePlan(1, False, 1), ENTRY_CYCLES, prunes=False, is_expensive=False)


def tabulates(facts: DataFacts, cut: PartitionPlan) -> bool:
    """Rows that memory cannot hold, and so wide that their products with each other take no more room than they do."""
    product = facts.product
    is_wide = facts.n_rows <= MOST_ROWS_PER_VALUE * product.storage.values_per_row
    return cut.route == "shuffle on disk" and not cut.is_held and is_wide and product.backend in ("tiles", "blas")


def disk_bytes(n_rows: int) -> float:
    return DISK_COPIES * 8 * n_rows**2


def plan_on_table(plan: Plan) -> Plan:
    """One node solves it all."""
    facts = replace(plan.data, stored_bytes=8 * plan.data.n_rows, product=PRODUCT)
    machines = plan.machines if plan.machines.is_local else plan.machines.as_crew(sharers=plan.machines.threads)
    cut = PartitionPlan("in memory", 1, facts.n_rows, is_ordered=False, is_held=True)
    return replace(plan_solve(facts, machines, Wishes(), cut, ProblemFacts(False, False)), sole_cache_bytes=0)
