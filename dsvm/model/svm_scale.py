"""A recipe's scaling to and from the range files of LIBSVM's svm-scale."""

import numpy as np

from dsvm.data.location import Location
from dsvm.data.preprocessing.recipe import Recipe
from dsvm.model.archive import reading, require

WIDEST = 1 << 24  # scaling keeps two numbers for every feature


def range_file(model: Location) -> Location:
    return Location(f"{model.url}.range", model.options)


def ranges(recipe: Recipe) -> str:
    """(x - shift) * factor maps shift ± 1 / factor to ±1. svm-scale makes a feature that is not listed zero."""
    rows = enumerate(zip(*(values.tolist() for values in recipe.affine()), strict=True), 1)
    return "x\n-1 1\n" + "".join(f"{i} {shift - 1 / f!r} {shift + 1 / f!r}\n" for i, (shift, f) in rows if f)


def with_ranges(recipe: Recipe, location: Location) -> Recipe:
    """The recipe, scaling as the range file says."""
    with reading(location) as file:
        words, fields = file.read().split(), recipe.model_dump()
        if words[0] == b"y":
            low, high, least, most = map(float, words[1:5])
            spread, words = (most - least) / (high - low), words[5:]
            fields |= {"scale_target": True, "target_spread": spread, "target_shift": least - low * spread}
        require(words[0] == b"x" and len(words) % 3 == 0, "it is not a range file of svm-scale")
        low, high, table = float(words[1]), float(words[2]), np.array(words[3:], float).reshape(-1, 3)
        require(np.isfinite(table).all() and low < high, "a range is not two finite numbers")
        width = max(recipe.n_features, int(table[:, 0].max(initial=0)))
        require(width <= WIDEST and (table[:, 0] >= 1).all(), f"a feature index is not between 1 and {WIDEST}")
        index, least, most = table[table[:, 1] < table[:, 2]].T
        require(recipe.index_base == 1, "the model has a feature 0, which svm-scale cannot scale")
        at, (shift, factor) = index.astype(int) - 1, np.zeros((2, width))
        factor[at] = (high - low) / (most - least)
        shift[at] = least - low / factor[at]
        fields |= {"scale": "minmax", "n_features": len(factor), "factor": factor.tolist()}
        return Recipe.model_validate(fields | {"shift": shift.tolist() if shift.any() else ()})
