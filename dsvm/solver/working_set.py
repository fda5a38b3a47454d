"""Which variables to work on next."""

import numpy as np

from dsvm.jit import compiled, step

BUCKETS, BUCKET_SHIFT = 1024, 46  # a bucket is one 64th of an octave of a float64


@step
def choose_worst(violations: np.ndarray, count: int, counts: np.ndarray, chosen: np.ndarray) -> int:
    """Mark up to `count` more violators, the very worst among them. Near ties are spread evenly. Returns how many."""
    bits, worst = violations.view(np.int64), violations.argmax()
    if not violations[worst] > 0:
        return 0
    top, taken = bits[worst] >> BUCKET_SHIFT, int(not chosen[worst])
    chosen[worst] = True
    for bucket in range(BUCKETS):
        counts[bucket] = 0
    for i in range(len(bits)):
        counts[np.uint64(min(top - (max(bits[i], 0) >> BUCKET_SHIFT), BUCKETS - 1))] += (bits[i] > 0) & ~chosen[i]
    last = 0
    while last < BUCKETS - 1 and taken + counts[last] < count:
        taken, last = taken + counts[last], last + 1
    wanted, credit = min(max(count - taken, 0), counts[last]), 0
    for i in range(len(bits)):
        bucket = min(top - (max(bits[i], 0) >> BUCKET_SHIFT), BUCKETS - 1)
        if bucket == last and bits[i] > 0 and not chosen[i]:
            credit += wanted
            if credit >= counts[last]:
                credit, chosen[i] = credit - counts[last], True
        chosen[i] |= bucket < last
    return taken + wanted


def working_set(violations: np.ndarray, size: int, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `free` variables and the worst violators of each side, up to `size` in all. Then all the others."""
    order = np.empty(violations.shape[1], np.int64)
    kept = _chosen_first(violations, size, free, order)
    return order[:kept], order[kept:]


@compiled
def _chosen_first(violations: np.ndarray, size: int, free: np.ndarray, order: np.ndarray) -> int:
    n, kept = violations.shape[1], len(free)
    chosen, counts = np.zeros(n, np.bool_), np.empty(BUCKETS, np.int64)
    for i in free:
        chosen[i] = True
    kept += choose_worst(violations[0], (size - kept) // 2, counts, chosen)
    kept += choose_worst(violations[1], size - kept, counts, chosen)
    inside, outside = 0, kept
    for i in range(n):
        order[np.uint64(inside if chosen[i] else outside)] = i
        inside, outside = inside + chosen[i], outside + 1 - chosen[i]
    return kept
