"""A recipe for new training rows that keeps the encoding and the scaling of an earlier one."""

from dsvm.data.columns import listing
from dsvm.data.dataset import Dataset
from dsvm.data.options import DataOptions
from dsvm.data.preprocessing.learning import learn_targets
from dsvm.data.preprocessing.matching import require_inputs
from dsvm.data.preprocessing.recipe import Recipe
from dsvm.data.preprocessing.splitting import Splitter
from dsvm.data.preprocessing.survey import survey
from dsvm.data.store.matrices import StoredMatrix
from dsvm.data.store.tables import StoredTable
from dsvm.errors import InputError

KEPT = "n_features", "scale", "shift", "factor", "scale_target", "target_shift", "target_spread"


def inherit(earlier: Recipe, dataset: Dataset, options: DataOptions) -> Recipe:
    """The labels, the other roles and the split are learnt anew."""
    if isinstance(dataset.data, StoredTable) != bool(earlier.columns):
        kinds = ("a table", "a matrix") if earlier.columns else ("a matrix", "a table")
        raise InputError(f"start_from: that model takes {kinds[0]}, and {dataset.name} is {kinds[1]}")
    if options.scale not in ("auto", earlier.scale) or options.scale_target not in ("auto", earlier.scale_target):
        raise InputError("start_from keeps that model's scaling, so leave data.scale and data.scale_target out")
    spellings = {"missing": (*earlier.missing, *options.missing), "labels": earlier.labels | options.labels}
    options = options.model_copy(update=spellings)
    if isinstance(dataset.data, StoredTable):
        recipe = _for_table(earlier, dataset, dataset.data, options)
    else:
        recipe = _for_matrix(earlier, dataset, dataset.data, options)
    notes = [*recipe.notes, *survey(recipe, dataset).notes]
    recipe = Splitter(recipe, dataset, options, notes).split()
    notes.append(f"encoding and scaling ({earlier.scale}): those of the model under start_from")
    return Recipe.model_validate(dict(recipe) | {"notes": notes})


def _keeping(earlier: Recipe, recipe: Recipe) -> Recipe:
    return recipe.model_copy(update={name: getattr(earlier, name) for name in KEPT})


def _for_table(earlier: Recipe, dataset: Dataset, table: StoredTable, options: DataOptions) -> Recipe:
    schema = table.schema
    positions = require_inputs(schema, earlier.inputs, earlier.features, table.name)
    names = [schema.names[position] for position in positions]
    ignored = {schema.find(key) for key in options.ignore}
    chosen = set(positions if options.features is None else map(schema.find, options.features))
    if ignored.intersection(positions) or chosen | set(map(schema.find, options.words)) != set(positions):
        raise InputError(
            f"start_from keeps that model's columns, and the data keys ask for others than: {listing(names)}"
        )
    roles = {"text": names[0]} if earlier.text else {"features": tuple(names), "categorical": (), "words": ()}
    recipe = learn_targets(dataset, options.model_copy(update=roles), earlier.task)
    features = [
        feature.model_copy(update={"name": name}) for feature, name in zip(earlier.features, names, strict=False)
    ]
    fields = {"features": tuple(features), "drop_incomplete": options.on_missing == "drop"}
    return _keeping(earlier, recipe).model_copy(update=fields)


def _for_matrix(earlier: Recipe, dataset: Dataset, matrix: StoredMatrix, options: DataOptions) -> Recipe:
    """svmlight rows may have grown wider. Their new features are not scaled."""
    if options.zero_based is None and earlier.index_base is not None:
        options = options.model_copy(update={"zero_based": earlier.index_base == 0})
    learnt = learn_targets(dataset, options, earlier.task)
    recipe = _keeping(earlier, learnt)
    n_added = learnt.n_features - earlier.n_features
    if matrix.lowest_index is None or n_added <= 0:
        return recipe
    shift = earlier.shift and earlier.shift + (0.0,) * n_added
    factor = earlier.factor and earlier.factor + (1.0,) * n_added
    return recipe.model_copy(update={"n_features": learnt.n_features, "shift": shift, "factor": factor})
