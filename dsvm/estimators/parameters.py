"""What each parameter may be."""

import math
import os
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from dsvm.data.location import Location
from dsvm.errors import InputError
from dsvm.kernels.kernel import Formula
from dsvm.kernels.maps import FeatureMap

Rule = tuple[Callable[[Any], Any], str]


class ParameterError(InputError, TypeError):
    """Like scikit-learn's, it is both a ValueError and a TypeError."""


def _number(test: Callable[[Any], bool], text: str, kind: type = Real) -> Rule:
    return lambda value: isinstance(value, kind) and not isinstance(value, bool) and test(value), text


def _one_of(*choices: str | None) -> Rule:
    return lambda value: (value is None or isinstance(value, str)) and value in choices, " or ".join(map(repr, choices))


def _either(first: Rule, second: Rule) -> Rule:
    return lambda value: first[0](value) or second[0](value), f"{first[1]}, or {second[1]}"


def _is_kernel_name(value: object) -> bool:
    """Looked up on each call, since importing a module may add a formula."""
    return isinstance(value, str) and (value in Formula.known or value == "precomputed")


def _is_weighting(value: Any) -> bool:
    return isinstance(value, dict) and all(map(_NOT_NEGATIVE[0], value.values()))


_FLAG: Rule = (lambda value: isinstance(value, Integral | np.bool_), "true or false")
_POSITIVE = _number(lambda x: 0 < x < math.inf, "a number above 0")
_NOT_NEGATIVE = _number(lambda x: 0 <= x < math.inf, "a number of at least 0")
_COUNT = _either(_number(lambda n: n > 0, "a whole number above 0", Integral), _one_of(None))
RULES: dict[str, Rule] = {
    "C": _number(lambda x: x > 0, "a number above 0"),
    "nu": _number(lambda x: 0 < x <= 1, "a number above 0 and at most 1"),
    "epsilon": _NOT_NEGATIVE,
    "delta": _number(lambda x: x > 0, "a number above 0"),
    "kernel": _either(
        (_is_kernel_name, " or ".join(map(repr, [*Formula.known, "precomputed"]))),
        (lambda k: callable(k) or isinstance(k, FeatureMap), "a kernel object"),
    ),
    "degree": _number(lambda n: 0 <= n < 2**31, "a whole number of at least 0", Integral),
    "gamma": _either(_NOT_NEGATIVE, _one_of("scale", "auto")),
    "coef0": _number(math.isfinite, "a number"),
    "tol": _POSITIVE,
    "cache_size": _POSITIVE,
    "max_iter": _number(lambda n: n >= -1, "a whole number, or -1 for no limit", Integral),
    "max_time": _either(_NOT_NEGATIVE, _one_of(None)),
    "n_jobs": _either(_number(lambda n: n != 0, "a whole number other than 0", Integral), _one_of(None)),
    "partitions": _COUNT,
    "n_components": _COUNT,
    "partitioning": _one_of("locality", "chunks"),
    "work_dir": (
        lambda value: value is None or isinstance(value, str | os.PathLike | Location),
        "a path, a URL or None",
    ),
    "class_weight": _either(_one_of("balanced", None), (_is_weighting, "a mapping from class to weight")),
    "probability": (_either(_FLAG, _one_of("deprecated"))[0], _FLAG[1]),
    "decision_function_shape": _one_of("ovr", "ovo"),
    **dict.fromkeys(("shrinking", "break_ties", "warm_start", "verbose"), _FLAG),
}


def check_parameters(owner: str, parameters: dict[str, Any], rules: dict[str, Rule] = RULES) -> None:
    for name, value in parameters.items():
        if name in rules and not rules[name][0](value):
            raise ParameterError(f"The {name!r} parameter of {owner} must be {rules[name][1]}. Got {value!r} instead.")
