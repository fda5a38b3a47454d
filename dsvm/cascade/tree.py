"""The first half of the cascade: a local SVM on each partition, then pairwise merges of support vectors."""

import math
from collections import Counter
from typing import NamedTuple

from dsvm.cascade import nodes
from dsvm.cascade.checkpoint import LEAVES, ROUNDS
from dsvm.cascade.state import State
from dsvm.cascade.support import positions_of, shares
from dsvm.partitions.shared_rows import SharedRows
from dsvm.planner import cascade as planner
from dsvm.planner.certification import FIRST_GOAL
from dsvm.runtime.log import TreeNode
from dsvm.runtime.tasks import task
from dsvm.solver.variables import Variables


def solve_leaves(state: State) -> None:
    """Those that are not finished. A sole leaf is solved from any start, since that is the quickest way to the end."""
    partitions = state.partitions
    is_sole = len(partitions) == 1
    if state.stage != LEAVES and not is_sole:
        return
    todo = [i for i in range(len(partitions)) if is_sole or i not in state.finished_leaves]
    n_problems = len(state.batch.problems)
    most_steps = math.inf if is_sole else planner.STEPS_PER_ROW * max(partitions.sizes) + planner.LEAF_STEPS
    allowance = state.allowance(FIRST_GOAL * state.tolerance(), len(todo) * n_problems, most_steps)
    if allowance is None:
        return

    # A cluster with more threads than partitions splits the problems as well; local threads share them by themselves.
    machines = state.plan.machines
    stays_whole = machines.is_local or state.batch.cache_bytes  # or each part would have a cache of its own
    ways = 1 if stays_whole else min(n_problems, math.ceil(machines.threads / len(partitions)))
    jobs = [(i, range(way, n_problems, ways)) for i in todo for way in range(ways)]
    jobs_left = Counter(i for i, _ in jobs)
    kept = Counter[int]()

    def done(job: int, results: list[nodes.Solved]) -> None:
        i, problems = jobs[job]
        for q, solved in zip(problems, results, strict=True):
            state.take(q, solved, i, i + 1)
            kept[i] += solved.support.size
        jobs_left[i] -= 1
        if not jobs_left[i] and state.has_time():
            state.finished_leaves.add(i)
            state.log.tree.append(TreeNode(0, i, i + 1, partitions.sizes[i], kept[i]))
        state.log.report("leaves", len(state.finished_leaves), len(partitions), n_support=state.n_support())
        state.save()

    state.log.report("leaves", len(partitions) - len(todo), len(partitions))
    share = shares(partitions.starts, state.support, range(n_problems))
    tasks = [
        task("leaf", nodes.leaf, partitions.refs[i], state.batch, problems, share[i], state.dtype, allowance, is_sole)
        for i, problems in jobs
    ]
    partitions.executor.run(tasks, done)
    if state.stage == LEAVES and len(state.finished_leaves) == len(partitions):
        state.stage += 1


class _Merge(NamedTuple):
    """One problem's support in the partitions from `first` up to `last`. Its two sides meet at `middle`."""

    problem: int
    first: int
    last: int
    v: Variables
    middle: int


def merge_upward(state: State) -> None:
    """Climb the tree. Sides whose union would not fit the root stay as they are."""
    if not LEAVES < state.stage < ROUNDS:
        return
    rows = None
    while 2 ** (state.stage - 1) < len(state.partitions):
        merges = _merges(state, width=2**state.stage)
        most_steps = planner.STEPS_PER_ROW * state.plan.node_rows
        allowance = state.allowance(FIRST_GOAL * state.tolerance(), len(merges), most_steps)
        if merges and allowance:
            rows = rows or state.partitions.fetch(positions_of(state.support), state.batch.backend, state.dtype)
            _solve_merges(state, merges, rows, allowance)
        state.stage += 1
        state.save()
    state.stage = ROUNDS


def _merges(state: State, width: int) -> list[_Merge]:
    n = len(state.partitions)
    merges = []
    for q, v in enumerate(state.support):
        cuts = [*v.key.searchsorted(2 * state.partitions.starts).tolist(), v.size]
        for first in range(0, n - width // 2, width):
            last = min(first + width, n)
            low, middle, high = cuts[first], cuts[first + width // 2], cuts[last]
            if low < middle < high and high - low <= state.plan.node_rows:
                merges.append(_Merge(q, first, last, v.take(slice(low, high)), middle - low))
    return merges


def _solve_merges(state: State, merges: list[_Merge], rows: SharedRows, allowance: nodes.Allowance) -> None:
    backend = state.batch.backend
    tasks = [task("merge", nodes.merge, rows.select(m.v.key >> 1), backend, m.v, m.middle, allowance) for m in merges]
    results = state.partitions.executor.run(tasks, state.log.counting("merging", len(tasks)), spread=True)
    sizes = Counter[tuple[int, int]]()
    kept = Counter[tuple[int, int]]()
    for merge, solved in zip(merges, results, strict=True):
        state.take(merge.problem, solved, merge.first, merge.last)
        sizes[merge.first, merge.last] += solved.size
        kept[merge.first, merge.last] += solved.support.size
    state.log.tree += [TreeNode(state.stage, *span, sizes[span], kept[span]) for span in sizes]
    state.log.report("merging", n_support=state.n_support())
