"""What `verify` needs of a model that was trained on a basis: the multipliers of its restricted problem.

They are as many as the rows, but nearly all follow from one function. See `cascade/linear/multipliers.py`.
"""

from typing import NamedTuple

import numpy as np

LEVELS = 4  # numbers for each output


class Witness(NamedTuple):
    reference: np.ndarray  # that function's coefficients, output by output, for the model's own centres
    levels: np.ndarray  # [output, (its two intercepts, the zone's width, its fill)]; a width of 0 means no function
    counts: np.ndarray  # for each output, of the multipliers that do not follow from it
    names: np.ndarray  # of their variables, ascending within an output
    beta: np.ndarray
