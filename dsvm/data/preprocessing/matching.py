"""Finding a model's columns in a table that need not be the one it was trained on."""

from collections.abc import Sequence

from dsvm.data.columns import ColumnKey, Schema, listing
from dsvm.data.preprocessing.kinds import Feature
from dsvm.data.preprocessing.recipe import Recipe
from dsvm.data.store.tables import StoredTable
from dsvm.errors import InputError


def _names_by_width(recipe: Recipe, width: int) -> Sequence[str] | None:
    unlabelled = [column for column in recipe.columns if column != recipe.target]
    return next((names for names in (recipe.inputs, recipe.columns, unlabelled) if len(names) == width), None)


def unnamed_columns(recipe: Recipe, width: int, where: str) -> Sequence[str]:
    """Names for columns that have none: those of training, with or without the target, or just the features."""
    names = _names_by_width(recipe, width)
    if names is None:
        raise InputError(f"{where} has {width} unnamed column(s), but the model needs: {listing(recipe.inputs)}")
    return names


def schema_for(recipe: Recipe, table: StoredTable) -> Schema:
    """The table's schema under the names that the model knows."""
    schema = table.schema
    if schema.header or not recipe.columns:
        return schema
    if recipe.header:
        raise InputError(f"{table.name} has no header, but the model needs: {listing(recipe.inputs)}")
    if schema.explicit == recipe.columns:
        return schema
    return Schema(tuple(_names_with_blank_end(recipe, table)), header=False)


def require_inputs(schema: Schema, names: Sequence[str], features: Sequence[Feature], where: str) -> list[int]:
    """The positions of a model's columns. Only those that held lists in training may hold any."""
    with_lists = {feature.name for feature in features if feature.vector is not None}
    return schema.require_values(names, where, "a feature of the model", with_lists)


def _names_with_blank_end(recipe: Recipe, table: StoredTable) -> Sequence[str]:
    """A blank last column is the work of trailing separators, or else a real one that happens to be empty."""
    widths = range(len(table.schema.explicit), len(table.schema.names) + 1)
    readings = [names for names in (_names_by_width(recipe, width) for width in widths) if names is not None]
    if not readings:
        return unnamed_columns(recipe, widths[0], table.name)
    if recipe.trailing_separator:
        fitting = [names for names in readings if len(names) < widths[-1]]
        return (fitting or readings)[-1]
    if len({tuple(names.index(name) for name in recipe.inputs) for names in readings}) > 1:
        raise InputError(
            f"every line of {table.name} ends in a separator, so it may hold {listing(readings[0])} or "
            f"{listing(readings[-1])}. Remove the separators, or write NA in the empty cells"
        )
    return readings[-1]


def positional_features(recipe: Recipe, schema: Schema, target: ColumnKey | None, where: str) -> tuple[Feature, ...]:
    """A model of a plain matrix takes the columns in order, all but the target and any row labels."""
    label = None if target is None else schema.find(target)
    names = [name for i, name in enumerate(schema.explicit) if i >= schema.n_row_labels and i != label]
    if len(names) == recipe.n_features:
        return tuple(Feature(name=name) for name in names)
    raise InputError(
        f"{where} has {len(names)} columns, but the model takes {recipe.n_features} features. "
        "data.target names a column of labels"
    )
