"""The whole plan of a solve, as `run_.plan` and `dsvm info` show it."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from dsvm.planner import cascade, partitions
from dsvm.planner.machines import Machines
from dsvm.planner.partitions import DataFacts, PartitionPlan, SubsetPlan, Wishes


class ProblemFacts(NamedTuple):
    fits_float32: bool
    has_bounds: bool  # finite ones, at which a multiplier can be foretold


@dataclass(frozen=True)
class Plan:
    data: DataFacts
    machines: Machines
    partitions: PartitionPlan
    precision: Literal["float32", "float64"]  # that steers at first; the certificate is always float64
    node_rows: int  # in a merge, a feedback leaf, or the root that follows feedback
    root_rows: int  # up to which the root takes all the variables that can move, and there is no feedback
    node_cache_bytes: float  # for the kernel values of one task
    sole_cache_bytes: float  # for those that a sole leaf leaves to the sweeps; 0 if there is no such leaf
    samples: tuple[float, ...]  # the shares of the rows that are solved first; without any, every partition is a leaf
    subset_rows: int  # up to which a sample or a band is held in memory

    def without_samples(self) -> "Plan":
        return replace(self, samples=(), root_rows=self.node_rows)

    def subset(self, n_rows: int) -> SubsetPlan:
        return partitions.plan_subset(n_rows, self.subset_rows, self.data, self.machines, self.partitions)


def plan_solve(
    facts: DataFacts, machines: Machines, wishes: Wishes, cut: PartitionPlan, problems: ProblemFacts, sharers: int = 1
) -> Plan:
    """On partitions that were `cut` once for many solves, of which `sharers` may run at once."""
    affordable = cascade.ROOT_SHARE * machines.task_bytes / (facts.row_bytes + partitions.VARIABLE_BYTES)
    node_rows = int(max(cascade.LEAST_NODE_ROWS, min(cascade.NODE_ROWS, affordable)))
    samples = partitions.samples(facts, machines, wishes) if problems.has_bounds else ()
    has_sole_leaf = (machines.is_local or machines.is_crew) and cut.count == 1 and cut.is_held and cut.route != "chunks"
    return Plan(
        facts,
        machines,
        cut,
        "float32" if problems.fits_float32 else "float64",
        node_rows,
        max(node_rows, int(affordable)) if samples and cascade.root_is_faster(machines) else node_rows,
        partitions.node_cache_bytes(machines, wishes),
        partitions.sole_cache_bytes(facts, machines, wishes) / sharers if has_sole_leaf else 0,
        samples,
        partitions.subset_rows(facts, machines, cut, 4 if problems.fits_float32 else 8),
    )
