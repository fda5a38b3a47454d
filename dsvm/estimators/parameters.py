"""What each parameter may be."""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TypeAlias, cast

import numpy as np

from dsvm.data.location import Location
from dsvm.errors import InputError
from dsvm.kernels.kernel import Formula
from dsvm.kernels.maps import FeatureMap

Seed: TypeAlias = int | np.random.RandomState | None


class ParameterError(InputError, TypeError):
    """Like scikit-learn's, it is both a ValueError and a TypeError."""


@dataclass(frozen=True)
class Rule:
    accepts: Callable[[object], bool]
    text: str  # completes "must be ..."

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(lambda value: self.accepts(value) or other.accepts(value), f"{self.text}, or {other.text}")


def _number(test: Callable[[float], bool], text: str, kind: type = Real) -> Rule:
    return Rule(
        lambda value: isinstance(value, kind) and not isinstance(value, bool) and test(cast(float, value)), text
    )


def _one_of(*choices: str | None) -> Rule:
    text = " or ".join(map(repr, choices))
    return Rule(lambda value: (value is None or isinstance(value, str)) and value in choices, text)


def _is_kernel_name(value: object) -> bool:
    """Looked up on each call, since importing a module may add a formula."""
    return isinstance(value, str) and (value in Formula.known or value == "precomputed")


def _is_weighting(value: object) -> bool:
    return isinstance(value, dict) and all(map(NOT_NEGATIVE.accepts, value.values()))


def _is_goal(value: object) -> bool:
    if isinstance(value, dict):
        return list(value) in (["recall"], ["precision"]) and all(map(SHARE.accepts, value.values()))
    return isinstance(value, str)


NONE = _one_of(None)
FLAG = Rule(lambda value: isinstance(value, Integral | np.bool_), "true or false")
POSITIVE = _number(lambda x: 0 < x < math.inf, "a number above 0")
POSITIVE_OR_INFINITE = _number(lambda x: x > 0, "a number above 0")
NOT_NEGATIVE = _number(lambda x: 0 <= x < math.inf, "a number of at least 0")
SHARE = _number(lambda x: 0 < x <= 1, "a number above 0 and at most 1")
COUNT = _number(lambda n: n > 0, "a whole number above 0", Integral)
_KERNEL_NAME = Rule(_is_kernel_name, " or ".join(map(repr, [*Formula.known, "precomputed"])))
_KERNEL_OBJECT = Rule(lambda value: callable(value) or isinstance(value, FeatureMap), "a kernel object")

RULES: dict[str, Rule] = {
    "C": POSITIVE_OR_INFINITE,
    "nu": SHARE,
    "epsilon": NOT_NEGATIVE,
    "delta": POSITIVE_OR_INFINITE,
    "kernel": _KERNEL_NAME | _KERNEL_OBJECT,
    "degree": _number(lambda n: 0 <= n < 2**31, "a whole number of at least 0", Integral),
    "gamma": NOT_NEGATIVE | _one_of("scale", "auto"),
    "coef0": _number(math.isfinite, "a number"),
    "tol": POSITIVE,
    "cache_size": POSITIVE,
    "max_iter": _number(lambda n: n >= -1, "a whole number, or -1 for no limit", Integral),
    "max_time": NOT_NEGATIVE | NONE,
    "n_jobs": _number(lambda n: n != 0, "a whole number other than 0", Integral) | NONE,
    "basis": COUNT | NONE,
    "partitions": COUNT | NONE,
    "n_components": COUNT | NONE,
    "partitioning": _one_of("locality", "chunks"),
    "work_dir": Rule(lambda value: isinstance(value, str | os.PathLike | Location), "a path, a URL") | NONE,
    "class_weight": _one_of("balanced", None) | Rule(_is_weighting, "a mapping from class to weight"),
    "probability": Rule((FLAG | _one_of("deprecated")).accepts, FLAG.text),
    "threshold": NONE | Rule(_is_goal, "a scorer's name, {recall: share} or {precision: share}"),
    "decision_function_shape": _one_of("ovr", "ovo"),
    **dict.fromkeys(("shrinking", "break_ties", "warm_start", "verbose", "remove_zero_eig"), FLAG),
}


def check_parameters(owner: str, parameters: Mapping[str, object], rules: Mapping[str, Rule]) -> None:
    for name, value in parameters.items():
        if name in rules and not rules[name].accepts(value):
            raise ParameterError(
                f"The {name!r} parameter of {owner} must be {rules[name].text}. Got {value!r} instead."
            )
