"""From a dataset's raw values to a kernel's input.

`learning` makes a `Recipe` from the training rows. `sources` applies it to stored rows, and `in_memory` to a caller's.
"""
