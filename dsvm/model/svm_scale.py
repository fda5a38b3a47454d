"""A recipe's scaling to and from the range files of LIBSVM's svm-scale."""

import codecs

import numpy as np

from dsvm.data.location import Location
from dsvm.data.preprocessing.recipe import Recipe
from dsvm.model.archive import reading, require

WIDEST = 1 << 24  # scaling keeps two numbers for every feature


def range_file(model: Location) -> Location:
    return Location(f"{model.url}.range", model.options)


def ranges(recipe: Recipe) -> str:
    """(x - shift) * factor maps shift ± 1 / factor to ±1. svm-scale makes a feature that is not listed zero."""
    shifts, factors = recipe.affine()
    lines = ["x", "-1 1"]
    for index, (shift, factor) in enumerate(zip(shifts.tolist(), factors.tolist(), strict=True), 1):
        if factor:
            lines.append(f"{index} {shift - 1 / factor!r} {shift + 1 / factor!r}")
    return "".join(f"{line}\n" for line in lines)


def with_ranges(recipe: Recipe, location: Location) -> Recipe:
    """The recipe, scaling as the range file says. Like svm-scale, it drops the features that the file lacks."""
    with reading(location) as file:
        words = file.read().removeprefix(codecs.BOM_UTF8).split()
        fields = recipe.model_dump()
        if words[0] == b"y":
            if recipe.task == "regression":  # a classifier's labels are already the scaled ones
                fields |= _target_scaling(*map(float, words[1:5]))
            words = words[5:]
        require(words[0] == b"x" and len(words) % 3 == 0, "it is not a range file of svm-scale")
        require(recipe.index_base == 1, "the model has a feature 0, which svm-scale cannot scale")
        table = np.array(words[3:], float).reshape(-1, 3)
        fields |= _feature_scaling(float(words[1]), float(words[2]), table, recipe.n_features)
        return Recipe.model_validate(fields)


def _target_scaling(low: float, high: float, least: float, most: float) -> dict[str, object]:
    """Targets from `least` to `most` were mapped onto `low` to `high`."""
    spread = (most - least) / (high - low)
    return {"scale_target": True, "target_spread": spread, "target_shift": least - low * spread}


def _feature_scaling(low: float, high: float, table: np.ndarray, n_features: int) -> dict[str, object]:
    """Each row of `table` is a feature's index, its least value and its greatest."""
    require(np.isfinite(table).all() and low < high, "a range is not two finite numbers")
    width = max(n_features, int(table[:, 0].max(initial=0)))
    require(width <= WIDEST and (table[:, 0] >= 1).all(), f"a feature index is not between 1 and {WIDEST}")
    index, least, most = table[table[:, 1] < table[:, 2]].T
    at = index.astype(int) - 1
    factor = np.zeros(width)
    factor[at] = (high - low) / (most - least)
    shift = np.zeros(width)
    shift[at] = least - low / factor[at]
    shifts = shift.tolist() if shift.any() else ()
    return {"scale": "minmax", "n_features": width, "factor": factor.tolist(), "shift": shifts}
