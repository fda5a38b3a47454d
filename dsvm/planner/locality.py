"""How finely rows are put in order of locality."""

SKETCH_COLUMNS = 64  # stand for a whole row: a k-d tree of any number of rows cuts along fewer
VARIANCE_ROWS = 256  # are enough to tell which columns vary most
SKETCH_ROWS = 4096  # are sketched at a time, within the second-level cache
CELL_ROWS = 32  # about a panel, within which the order does not matter
SHARED_ROWS = 20_000  # fewer are put in order before another thread would wake
SHARED_CELLS = 3  # at least, at the top of the tree, which the threads share
PROBES = 16, 128  # rows that choose a cut in a small cell, where cuts are many, and in a large one
LARGE_CELL = 512  # rows, beside which the larger number of probes costs little
