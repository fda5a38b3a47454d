"""The first half of the cascade: a local SVM on each partition, then pairwise merges of support vectors."""

from collections import Counter

import numpy as np

from dsvm.cascade import nodes
from dsvm.cascade.gradient import shares
from dsvm.cascade.state import State
from dsvm.runtime.executor import Task
from dsvm.runtime.log import TreeNode
from dsvm.solver.variables import Variables

STEPS_PER_ROW = 200  # a node of the tree only has to come near


def solve_leaves(state: State) -> None:
    layout, batch, log = state.layout, state.batch, state.layout.log
    n_partitions, n_problems = len(layout.partitions), len(batch.problems)
    todo = [i for i in range(n_partitions) if i not in state.finished]
    # A cluster with more slots than partitions splits the problems as well; threads share them out by themselves.
    ways = 1 if layout.executor.is_local else min(n_problems, -(-layout.executor.slots // n_partitions))
    jobs = [(i, range(way, n_problems, ways)) for i in todo for way in range(ways)]
    most = STEPS_PER_ROW * max(layout.sizes) + 1e5 if n_partitions > 1 else np.inf
    allowance = state.allowance(state.goal, len(todo) * n_problems, most)
    if allowance is None:
        return
    share, left, sizes = shares(layout, state.support, range(n_problems)), Counter(i for i, _ in jobs), Counter[int]()

    def done(job: int, results: list[nodes.Solved]) -> None:
        i, problems = jobs[job]
        for q, solved in zip(problems, results, strict=True):
            state.replace(q, layout.starts[i], layout.starts[i] + layout.sizes[i], solved)
            sizes[i] += solved.v.size
        left[i] -= 1
        if not left[i] and state.has_time():
            state.finished.add(i)
            log.tree.append(TreeNode(0, i, i + 1, layout.sizes[i], sizes[i]))
        log.report("leaves", len(state.finished), n_partitions, n_support=state.n_support())
        state.save()

    log.report("leaves", len(state.finished), n_partitions)
    arguments = state.dtype, allowance, n_partitions == 1
    tasks = [Task("leaf", nodes.leaf, (layout.partitions[i], batch, qs, share[i], *arguments)) for i, qs in jobs]
    layout.executor.run(tasks, done)


def merge_upward(state: State) -> None:
    """Climb for as long as a merged set fits the root."""
    layout, log, n = state.layout, state.layout.log, len(state.layout.partitions)
    bounds, pool = np.append(layout.starts, layout.statistics.n_rows), None
    while 2 ** (state.stage - 1) < n:
        width, jobs = 2**state.stage, list[tuple[int, int, int, Variables, int]]()
        for q, v in enumerate(state.support):
            cuts = v.key.searchsorted(2 * bounds)
            for first in range(0, n - width // 2, width):
                low, middle, high = cuts[first], cuts[first + width // 2], cuts[min(first + width, n)]
                if low < middle < high and high - low <= state.plan.root_rows:
                    jobs.append((q, first, min(first + width, n), v.take(slice(low, high)), middle - low))
        if jobs and (allowance := state.allowance(state.goal, len(jobs), STEPS_PER_ROW * state.plan.root_rows)):
            pool = pool or state.fetch(state.support)
            tasks = [
                Task("merge", nodes.merge, (pool.select(v.key >> 1), state.batch.backend, v, middle, allowance), True)
                for *_, v, middle in jobs
            ]
            rows, kept = Counter[tuple[int, int]](), Counter[tuple[int, int]]()
            results = layout.executor.run(tasks, log.counting("merging", len(tasks)))
            for (q, first, last, *_), solved in zip(jobs, results, strict=True):
                state.replace(q, bounds[first], bounds[last], solved)
                rows[first, last] += solved.size
                kept[first, last] += solved.v.size
            log.tree += [TreeNode(state.stage, *span, rows[span], kept[span]) for span in rows]
            log.report("merging", n_support=state.n_support())
        state.stage += 1
        state.save()
