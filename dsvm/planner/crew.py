"""A crew: how many workers help one solve, and how they share a product."""

from collections.abc import Sequence

from dsvm.planner.machines import Machines
from dsvm.planner.product import ProductPlan
from dsvm.planner.samples import CYCLES_PER_SECOND

MEMBER_SECONDS = 0.03  # of work for each member, at which its task and its copy of the rows are repaid
SOLVED_SHARE = 1 / 2  # of a problem's kernel matrix is computed, roughly
LIGHT_PHASES = "gather", "survey", "mark", "foretell", "start"  # whose tasks take less time than sending them would
REQUEST_CYCLES = 8e5  # that the lead spends on one request to a helper, and on its answer
PRUNED_SHARE = 0.1  # of a pruned product's entries are computed, roughly
ROUND_TRIP = 3  # requests' worth of time by which a helper's part is late, since four threads must wake for it
MOST_SIDE_BY_SIDE = 64  # solves, whose threads then keep the driver busy
CHAINS_PER_THREAD = 1  # of candidates, from which they occupy a cluster by themselves

VISIT_SECONDS, WATCHED_VISIT_SECONDS = 0.5, 0.1  # between two calls for the news. Each opens a connection
COMMIT_SECONDS = 1.0  # between two copies of β for the driver, which are what a lost lead falls back on
LAST_NEWS_SECONDS = 10  # for which they are kept once the lead has ended
MOST_TIMINGS = 20_000  # of single tasks, that a lead reports
WATCH_SECONDS = 0.2  # between a member's looks at its own worker
JOINING_SECONDS = 0.01  # between a waiting helper's looks for its lead
WAKING_SECONDS = 0.1  # after which a lead that waits for helpers looks at its deadline


def solve_seconds(n_rows: float, entry_cycles: float) -> float:
    """Very roughly, on one thread. A solve that takes longer than expected gets more helpers then."""
    return SOLVED_SHARE * product_seconds(n_rows, n_rows, entry_cycles)


def product_seconds(n_targets: float, n_sources: float, entry_cycles: float) -> float:
    return n_targets * n_sources * entry_cycles / CYCLES_PER_SECOND


def side_by_side(machines: Machines, leads_per_worker: int) -> int:
    """Solves at once, where a worker has the memory to lead so many. A driver's thread waits for each."""
    return max(min(machines.threads, machines.workers * leads_per_worker, MOST_SIDE_BY_SIDE), 1)


def parts_folds(n_chains: int, machines: Machines) -> bool:
    """Folds that are solved together share some entries, but whole problems keep more workers busy than parts do."""
    return machines.workers > 1 and n_chains < CHAINS_PER_THREAD * machines.threads


def crew_size(seconds: float, workers: int, solves: int) -> int:
    """With its lead, if so many `solves` share the cluster."""
    return max(min(int(seconds / MEMBER_SECONDS), workers // max(solves, 1)), 1)


def product_shares(cycles: float, product: ProductPlan, own_threads: int, helpers: Sequence[int]) -> list[float]:
    """Of a product: the lead's share, then one for each thread of the helpers that are worth asking.

    Each further helper shortens the others' parts and costs the lead a request, which is taken off its own part.
    """
    if product.backend == "linear":  # its cost is far below that of its entries
        return [1.0]
    cycles *= PRUNED_SHARE if product.prunes else 1
    count = 0
    threads = own_threads
    while count < len(helpers) and cycles / threads - cycles / (threads + helpers[count]) > REQUEST_CYCLES:
        threads += helpers[count]
        count += 1
    if not count or cycles < 2 * ROUND_TRIP * REQUEST_CYCLES * own_threads:
        return [1.0]
    asking = (count - ROUND_TRIP) * REQUEST_CYCLES / cycles
    own = max(own_threads * (1 + asking) / threads - asking, 0)
    return [own, *[(1 - own) / (threads - own_threads)] * (threads - own_threads)]
