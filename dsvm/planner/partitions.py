"""How the rows are cut into partitions, and where those are kept."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from dsvm.planner.machines import Machines
from dsvm.planner.product import LARGEST_CACHE, ProductPlan
from dsvm.planner.samples import FIRST_ROWS, plan_samples

SAMPLE_ROWS, SAMPLE_BYTES, LEAST_SAMPLE_ROWS = 2048, 8e6, 16  # that the driver looks at: enough for medians and splits
SUMMED_CELLS = 1 << 20  # in one call of the first pass, so that threads can share it
PIECE_SHARE, LARGEST_PIECE = 1 / 8, 32e6  # of a task's memory. Reading and dealing a piece makes several copies
GATHERED_BYTES = 32e6  # of support vectors that the driver takes at a time

VARIABLE_BYTES = 400  # a row's variables and the solver's temporaries
SOLVER_BYTES = 9e6  # a working set's Gram matrix, and the tiles
COLUMN_BYTES = 24  # a row's Kβ for one problem: before a sweep, after it, and the product
LEAD_ROW_BYTES = 600  # of messages and temporaries at a lead's peak, where half the rows are support vectors
LEAD_COLUMN_BYTES = 200  # a row's Kβ for one problem, and its variable in the support, the rounds and a root
LABEL_BYTES = 64  # a held row's id, position, label, weight and Kβ
PREPARING = 1.25  # prepared rows, with the temporaries that make them
LEAST_ROW_SHARE = 1 / 4  # of a task's memory goes to its own rows, however small the task
MESSAGE_SHARE = 0.4  # of a task's memory, for the rows that it receives
LARGEST_MESSAGE = 64e6  # Dask's transfers hold up a worker's event loop, and are copied on the way
LARGEST_LOCAL_MESSAGE = 512e6  # within one process nothing is sent
CACHE_SHARE = 1 / 3  # of a task's memory, for kernel values
LOCAL_CACHE_SHARE = 1 / 4  # of the memory for results, when the driver's process solves one node

LEAF_ROWS = 4096  # a problem up to this size is one node
SCHEDULED_CYCLES = 4 * LEAF_ROWS  # rows x entry cycles at which a leaf outweighs the scheduler's time for its tasks
CREW_PARTITIONS, CREW_PARTITION_ROWS = 3, 1500  # for each thread, and the fewest rows in one
COUNTED_CYCLES = 16  # of an entry. Wider rows gain no more from further leaves, which then leave more to the rounds
CASCADE_ENTRIES = 3  # that a cascade computes for each one that a single node with a cache does
ORDERED_ROWS = 1000  # a smaller sole partition gains nothing from locality

SMALL_BYTES, SMALL_PARTITIONS = 32e6, 8  # workers copy such data whole, which takes fewer tasks than cutting rows out
SHARED_SHARE = 1 / 2  # of the memory for results may go to copies of the rows that the rounds need
SUBSET_SHARE = 1 / 2  # likewise, to a sample or a band
SHARDS_PER_THREAD = 4  # of those copies: enough to even out the load

REGIONS, MOST_REGIONS = 64, 256  # that a shuffle deals into: a piece's fragments should stay worth a read each
FRAGMENTS = 2048  # in all, up to which there may be more than the fewest regions
REGIONS_PER_CUT = 16  # so that few rows lie in regions that a cut between two partitions splits
SHUFFLE_COPIES = 2  # of the data on disk: the fragments, and then the partitions
STORED_LABEL_BYTES = 24  # a row's id, label and weight there

Route = Literal["in memory", "chunks", "shuffle in memory", "shuffle on disk"]


@dataclass(frozen=True)
class DataFacts:
    n_rows: int
    stored_bytes: float  # as the rows come in
    class_counts: tuple[int, ...]  # ascending; a numeric target counts as one class
    product: ProductPlan

    @property
    def stored_row_bytes(self) -> float:
        return self.stored_bytes / self.n_rows

    @property
    def row_bytes(self) -> float:
        """Of a row that is prepared in float64."""
        return self.product.storage.row_bytes(8)

    @property
    def held_row_bytes(self) -> float:
        return self.stored_row_bytes + self.row_bytes + LABEL_BYTES

    @property
    def largest_problem(self) -> int:
        """The rows of the two largest classes."""
        return sum(self.class_counts[-2:])


@dataclass(frozen=True)
class Wishes:
    """What the caller has fixed."""

    is_in_memory: bool = True
    can_spill: bool = True  # the workers have a folder in common with the driver
    keeps_partitions: bool = False  # for a later run
    partitions: int | None = None
    by_locality: bool = True
    copies: int = 1  # of every class pair that are solved together, as folds are
    cache_bytes: float | None = None


@dataclass(frozen=True)
class PartitionPlan:
    route: Route
    count: int  # that are wanted; `chunks` takes the source's own
    most_rows: int  # in one, for a task's memory
    is_ordered: bool  # by locality
    is_held: bool  # in memory between tasks
    has_crew: bool = False  # every worker of the cluster that takes part in a solve gets them all


class SubsetPlan(NamedTuple):
    is_held: bool  # in memory; otherwise its rows are taken from the partitions in every pass
    n_partitions: int  # if it is held


def sample_rows(row_bytes: float) -> float:
    return min(SAMPLE_ROWS, max(SAMPLE_BYTES / max(row_bytes, 1), LEAST_SAMPLE_ROWS))


def piece_bytes(machines: Machines) -> int:
    return int(min(PIECE_SHARE * machines.task_bytes, LARGEST_PIECE))


def message_bytes(machines: Machines) -> float:
    """The rows that a task may receive at once, beside its own."""
    return min(MESSAGE_SHARE * machines.task_bytes, LARGEST_LOCAL_MESSAGE if machines.shares_rows else LARGEST_MESSAGE)


def task_bytes(rows: int, stored_row_bytes: float, row_bytes: float, columns: int, source_bytes: float) -> float:
    """The most that a partition's task holds: its rows as stored, as prepared in float64, and its sources."""
    each = stored_row_bytes + PREPARING * row_bytes + COLUMN_BYTES * columns + VARIABLE_BYTES
    return SOLVER_BYTES + rows * each + source_bytes


def node_cache_bytes(machines: Machines, wishes: Wishes) -> float:
    """For one of many tasks. A caller's limit is for all the threads of a process together."""
    asked = math.inf if wishes.cache_bytes is None else wishes.cache_bytes * machines.workers / machines.threads
    return min(CACHE_SHARE * machines.task_bytes, asked)


def sole_cache_bytes(facts: DataFacts, machines: Machines, wishes: Wishes) -> float:
    """The cache of one node on all the rows, or 0 where a cascade is faster.

    Expensive entries are best computed once, if a quarter of the float32 matrix fits: about as much is ever needed.
    But one node has only one worker's threads.
    """
    if machines.is_local:
        room = LOCAL_CACHE_SHARE * machines.held_bytes * machines.core_share
    elif machines.is_crew:
        room = CACHE_SHARE * (machines.least_bytes - facts.n_rows * (facts.held_row_bytes + facts.row_bytes))
    else:
        room = CACHE_SHARE * machines.task_bytes
    room = min(room, LARGEST_CACHE, math.inf if wishes.cache_bytes is None else wishes.cache_bytes)
    is_one_pair = len(facts.class_counts) <= 2
    fits = LEAF_ROWS < facts.n_rows < math.sqrt(room)
    is_faster = facts.product.is_expensive and CASCADE_ENTRIES / machines.workers > 1
    return room if is_one_pair and fits and is_faster else 0


def leaves(n_rows: int, entry_cycles: float, threads: int) -> int:
    """Leaves grow with the square root of the problem: smaller ones are cheaper, but leave more to the rounds.

    There are more if that occupies more threads, for as long as a task outweighs the scheduler's time for it.
    """
    if n_rows <= LEAF_ROWS:
        return 1
    worth_scheduling = int(n_rows * min(entry_cycles, COUNTED_CYCLES) / SCHEDULED_CYCLES)
    return max(2 ** ((n_rows // LEAF_ROWS).bit_length() // 2 + 1), min(threads, worth_scheduling))


def _for_balance(n_rows: int, machines: Machines) -> int:
    """A crew's tasks cost little, so there can be enough of them to even out its load."""
    if not machines.is_crew or n_rows <= FIRST_ROWS:
        return 1
    return min(CREW_PARTITIONS * machines.threads, n_rows // CREW_PARTITION_ROWS)


def samples(facts: DataFacts, machines: Machines, wishes: Wishes) -> tuple[float, ...]:
    """A caller who names the partitions gets a leaf on each."""
    if wishes.partitions is not None or sole_cache_bytes(facts, machines, wishes):
        return ()
    return plan_samples(facts.largest_problem, facts.product)


def _columns(facts: DataFacts, wishes: Wishes) -> int:
    return wishes.copies * max(len(facts.class_counts) - 1, 1)


def leads_per_worker(facts: DataFacts, machines: Machines, wishes: Wishes) -> int:
    """How many solves the smallest worker could lead at once, beside all the rows."""
    held = facts.stored_row_bytes + facts.product.storage.row_bytes(4) + LABEL_BYTES
    state = SUBSET_SHARE * held + facts.row_bytes + LEAD_ROW_BYTES + LEAD_COLUMN_BYTES * _columns(facts, wishes)
    return max(int((machines.least_bytes / facts.n_rows - held) // state), 0)


def plan_partitions(facts: DataFacts, machines: Machines, wishes: Wishes) -> PartitionPlan:
    """A caller who names the partitions gets a task for each."""
    if wishes.partitions is None and leads_per_worker(facts, machines, wishes):
        return replace(_cut(facts, machines.as_crew(), wishes), has_crew=True)
    return _cut(facts, machines, wishes)


def _cut(facts: DataFacts, machines: Machines, wishes: Wishes) -> PartitionPlan:
    sizes = facts.stored_row_bytes, facts.row_bytes, _columns(facts, wishes), message_bytes(machines)
    fixed = task_bytes(0, *sizes)
    room = max(machines.task_bytes - fixed, LEAST_ROW_SHARE * machines.task_bytes)
    most_rows = int(room // (task_bytes(1, *sizes) - fixed)) + 1

    if wishes.partitions is not None:
        count = wishes.partitions
    elif sole_cache_bytes(facts, machines, wishes):
        count = 1
    else:
        count = leaves(facts.largest_problem, facts.product.entry_cycles, machines.threads)
        count = max(count, _for_balance(facts.largest_problem // wishes.copies, machines))
    count = min(max(count, math.ceil(facts.n_rows / most_rows)), facts.n_rows)

    fits = facts.n_rows * facts.held_row_bytes < machines.held_bytes
    if wishes.is_in_memory:
        is_ordered = wishes.by_locality and (count > 1 or facts.n_rows > ORDERED_ROWS)
        return PartitionPlan("in memory", count, most_rows, is_ordered, is_held=True)
    if not wishes.by_locality or (not fits and wishes.can_spill and samples(facts, machines, wishes)):
        return PartitionPlan("chunks", count, most_rows, is_ordered=False, is_held=fits)
    if wishes.keeps_partitions or (wishes.can_spill and not fits):
        return PartitionPlan("shuffle on disk", count, most_rows, is_ordered=True, is_held=fits)
    return PartitionPlan("shuffle in memory", count, most_rows, is_ordered=True, is_held=True)


def subset_rows(facts: DataFacts, machines: Machines, cut: PartitionPlan, itemsize: int) -> int:
    """The most rows of a sample or a band that are held in memory, prepared in a type of that size."""
    row_bytes = facts.stored_row_bytes + facts.product.storage.row_bytes(itemsize) + LABEL_BYTES
    return facts.n_rows if cut.is_held else int(SUBSET_SHARE * machines.held_bytes / row_bytes)


def plan_subset(n_rows: int, most_held: int, facts: DataFacts, machines: Machines, cut: PartitionPlan) -> SubsetPlan:
    """Partitions are joined whole, so they aim at half of the most rows."""
    largest_problem = n_rows * facts.largest_problem // facts.n_rows
    count = leaves(largest_problem, facts.product.entry_cycles, machines.threads)
    count = max(count, _for_balance(largest_problem, machines))
    return SubsetPlan(n_rows <= most_held, max(count, math.ceil(2 * n_rows / cut.most_rows)))


def regions(n_partitions: int, n_pieces: int) -> int:
    affordable = min(max(FRAGMENTS // n_pieces, REGIONS), MOST_REGIONS)
    return min(1 + REGIONS_PER_CUT * (n_partitions - 1), affordable)
