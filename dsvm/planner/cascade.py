"""How large partitions, nodes and messages may be, from the memory that the workers have."""

from dataclasses import dataclass

VARIABLE_BYTES = 400  # a row's variables and the solver's temporaries
SOLVER_BYTES = 9e6  # a working set's Gram matrix, and the tiles
LEAF_ROWS = 4096  # a problem up to this size is one node
ROOT_ROWS = 16384
LARGEST_MESSAGE = 64e6
CACHE_SHARE = 1 / 3  # of a task's memory, for kernel values


def task_bytes(rows: int, stored_row_bytes: float, row_bytes: float, columns: int, source_bytes: float) -> float:
    """The most that a partition's task holds: its rows as stored, as prepared in float64, and its sources."""
    return SOLVER_BYTES + rows * (stored_row_bytes + 1.25 * row_bytes + 24 * columns + VARIABLE_BYTES) + source_bytes


@dataclass(frozen=True)
class Plan:
    """`memory` is one task's allowance; `row_bytes` is a prepared row in float64."""

    memory: float
    slots: int
    stored_row_bytes: float
    row_bytes: float
    is_one_process: bool = False

    @property
    def message_bytes(self) -> float:
        """The rows that a task may receive at once, beside its own. Within one process, nothing is sent."""
        return min(self.memory / 2.5, LARGEST_MESSAGE * (8 if self.is_one_process else 1))

    @property
    def root_rows(self) -> int:
        return int(max(16, min(ROOT_ROWS, self.memory / 2 / (self.row_bytes + VARIABLE_BYTES))))

    def partition_rows(self, columns: int) -> int:
        fixed, one = (task_bytes(n, self.stored_row_bytes, self.row_bytes, columns, self.message_bytes) for n in (0, 1))
        return int(max(self.memory - fixed, self.memory / 4) // (one - fixed)) + 1

    def leaves(self, largest_problem: int, entry_cycles: float) -> int:
        """Leaves grow with the square root of the problem: smaller ones are cheaper, but leave more to the rounds.

        There are more if that occupies more workers, for as long as a task outweighs the scheduler's time for it.
        """
        if largest_problem <= LEAF_ROWS:
            return 1
        busy = min(self.slots, int(largest_problem * min(entry_cycles, 16) / (4 * LEAF_ROWS)))
        return max(2 ** ((largest_problem // LEAF_ROWS).bit_length() // 2 + 1), busy)
