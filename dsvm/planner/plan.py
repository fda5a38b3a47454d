"""The whole plan of a solve, as `run_.plan` and `dsvm info` show it."""

from dataclasses import dataclass
from typing import Literal

from dsvm.planner import cascade, partitions
from dsvm.planner.machines import Machines
from dsvm.planner.partitions import DataFacts, PartitionPlan, Wishes
from dsvm.planner.product import ProductPlan


@dataclass(frozen=True)
class Plan:
    machines: Machines
    partitions: PartitionPlan
    product: ProductPlan
    precision: Literal["float32", "float64"]  # that steers at first; the certificate is always float64
    root_rows: int
    node_cache_bytes: float  # for the kernel values of one task
    sole_cache_bytes: float  # for those that a sole leaf leaves to the sweeps; 0 if there is no such leaf


def plan_solve(
    facts: DataFacts, machines: Machines, wishes: Wishes, cut: PartitionPlan, fits_float32: bool, sharers: int = 1
) -> Plan:
    """On partitions that were `cut` once for many solves, of which `sharers` may run at once."""
    affordable = cascade.ROOT_SHARE * machines.task_bytes / (facts.row_bytes + partitions.VARIABLE_BYTES)
    has_sole_leaf = machines.is_local and cut.count == 1 and cut.is_held and cut.route != "chunks"
    return Plan(
        machines,
        cut,
        facts.product,
        "float32" if fits_float32 else "float64",
        int(max(cascade.LEAST_ROOT_ROWS, min(cascade.ROOT_ROWS, affordable))),
        partitions.node_cache_bytes(machines, wishes),
        partitions.sole_cache_bytes(facts, machines, wishes) / sharers if has_sole_leaf else 0,
    )
