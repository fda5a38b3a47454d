"""LIBSVM's flags. `argparse` cannot take them: `-h` is shrinking, and `-w-1` is a flag with a label in its name."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from dsvm.errors import InputError


class Arguments(NamedTuple):
    flags: dict[str, float]  # by their letter
    class_weight: dict[int, float]
    is_quiet: bool
    files: list[str]


def parse_arguments(words: Sequence[str], letters: Collection[str], n_files: range, usage: str) -> Arguments:
    """Flags come first, and each but `-q` takes a number."""
    flags = {}
    class_weight = {}
    is_quiet = False
    left = list(words)
    while left and left[0].startswith("-"):
        flag = left.pop(0)
        if flag == "-q":
            is_quiet = True
        elif not left:
            raise InputError(usage)
        elif flag.startswith("-w") and "w" in letters:
            class_weight[int(_number(flag[2:], f"the label in {flag}"))] = _number(left.pop(0), flag)
        elif flag[1:] in letters:
            flags[flag[1:]] = _number(left.pop(0), flag)
        else:
            raise InputError(f"unknown option {flag}\n{usage}")
    if len(left) not in n_files:
        raise InputError(usage)
    if flags.get("b", 0) not in (0, 1):
        raise InputError("-b must be 0 or 1")
    return Arguments(flags, class_weight, is_quiet, left)


def _number(word: str, what: str) -> float:
    try:
        number = float(word)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{what} must be a number, not {word!r}")
    return number
