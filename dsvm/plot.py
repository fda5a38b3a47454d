"""Plots of fitted estimators. Each draws on `ax`, or on a new pyplot figure, and returns the `Axes`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, cast

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.typing import ColorType
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from dsvm.errors import InputError
from dsvm.model.model import Model
from dsvm.report import charts

if TYPE_CHECKING:
    from dsvm.estimators.base import KernelMachine
    from dsvm.estimators.classifiers import Classifier

__all__ = ["boundary", "convergence", "search"]
Table: TypeAlias = "ArrayLike | pd.DataFrame | sparse.sparray | sparse.spmatrix"
MOST_DOTS = 5000
MOST_NAMED_CLASSES = 10
PADDING = 0.08  # of the rows' range, on each side


class _Slice(NamedTuple):
    """A grid over two columns, and its points as rows for the estimator."""

    u: np.ndarray
    v: np.ndarray
    rows: pd.DataFrame | np.ndarray


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _fitted(estimator: BaseEstimator) -> "KernelMachine":
    """A search stands for its best estimator."""
    check_is_fitted(estimator)
    return getattr(estimator, "best_estimator_", estimator)


def convergence(estimator: BaseEstimator, ax: Axes | None = None, *, objective: bool = False) -> Axes:
    """The KKT gap by round, or the dual objective."""
    fitted = _fitted(estimator)
    if not hasattr(fitted, "run_"):
        raise InputError("a loaded model has no record of its rounds: `dsvm report` draws those of a finished run")
    history = [status._asdict() for status in fitted.run_.history]
    return charts.objective(_axes(ax), history) if objective else charts.gap(_axes(ax), history, fitted.tol)


def search(search: BaseEstimator, ax: Axes | None = None) -> Axes:
    """The mean scores of a fitted `SearchCV` or `GridSearchCV`, as a heat map."""
    check_is_fitted(search, "cv_results_")
    results = search.cv_results_
    scoring = search.scoring if isinstance(search.scoring, str) else "score"
    return charts.search(_axes(ax), results["params"], results["mean_test_score"], scoring)


def boundary(
    estimator: BaseEstimator,
    X: Table,
    y: ArrayLike | None = None,
    ax: Axes | None = None,
    *,
    features: Sequence[int | str] | None = None,
    resolution: int = 200,
) -> Axes:
    """A classifier's or one-class SVM's regions, its margins and its support vectors, over its training rows.

    For wide data, `features` names two columns, or gives their positions. The other columns are held at their medians
    (or commonest values), and the rows are projected onto that slice.
    """
    fitted = cast("Classifier", _fitted(estimator))  # a one-class SVM has the same methods
    model = fitted.model_
    has_regions = model.classes is not None or model.type == "one-class"
    if not has_regions or model.expansion.kernel.name == "precomputed":
        raise InputError("a boundary needs a classifier or a one-class SVM, with a kernel that is not precomputed")
    table = pd.DataFrame(sparse.csr_array(X).toarray() if sparse.issparse(X) else X)
    if len(table) <= model.ids.max(initial=0) or (y is not None and len(np.asarray(y)) != len(table)):
        raise InputError("X and y must be the rows that the model was trained on")
    names = _two_columns(table, features)
    points = table[names].to_numpy(float)
    classes = np.array([-1, 1]) if model.classes is None else model.classes

    ax = _axes(ax)
    _draw_regions(ax, fitted, _slice(table, names, resolution, isinstance(X, pd.DataFrame)), classes)
    _draw_rows(ax, points, np.asarray(fitted.predict(X) if y is None else y), classes)
    _draw_support(ax, points[model.ids], _is_free(model))
    for text in ax.legend(fontsize="small").get_texts():
        text.set_parse_math(False)
    for axis, name in zip((ax.xaxis, ax.yaxis), names, strict=True):
        axis.set_label_text(name if isinstance(name, str) else f"feature {name}", parse_math=False)
    return ax


def _palette(count: int) -> list[ColorType]:
    if count == 2:
        return [charts.BLUE, charts.ORANGE]
    distinct = colormaps["tab10"]
    return list(distinct(np.arange(count)) if count <= distinct.N else colormaps["turbo"](np.linspace(0, 1, count)))


def _two_columns(table: pd.DataFrame, features: Sequence[int | str] | None) -> list[int | str]:
    columns = list(table.columns)
    wanted = columns if features is None else features
    names = [columns[f] if isinstance(f, int) and 0 <= f < len(columns) else f for f in wanted]
    if len(names) != 2 or names[0] == names[1]:
        raise InputError(f"X has {len(columns)} columns: choose two different ones with `features`")
    for name in names:
        if name not in columns or table[name].dtype.kind not in "fiub":
            raise InputError(f"X has no numeric column {name!r}")
    return names


def _slice(table: pd.DataFrame, names: list[int | str], resolution: int, as_table: bool) -> _Slice:
    points = table[names].to_numpy(float)
    low = np.nanmin(points, axis=0)
    high = np.nanmax(points, axis=0)
    padding = np.where(high > low, PADDING * (high - low), 1)
    u, v = np.meshgrid(*np.linspace(low - padding, high + padding, resolution).T)
    typical = {name: cells.median() if cells.dtype.kind in "fiub" else cells.mode()[0] for name, cells in table.items()}
    rows = pd.DataFrame(typical | {names[0]: u.ravel(), names[1]: v.ravel()})
    return _Slice(u, v, rows if as_table else rows.to_numpy())


def _draw_regions(ax: Axes, estimator: "Classifier", grid: _Slice, classes: np.ndarray) -> None:
    u, v, rows = grid
    if len(classes) == 2:
        values = estimator.decision_function(rows).reshape(u.shape)
        levels = [0] if estimator.type == "one-class" else [-1, 0, 1]
        styles = ["--" if level else "-" for level in levels]
        widths = [0.7 if level else 1.5 for level in levels]
        ax.contour(u, v, values, levels, colors="black", linestyles=styles, linewidths=widths)
        region = values > 0
    else:
        region = classes.searchsorted(estimator.predict(rows)).reshape(u.shape)
    ax.imshow(
        region,
        cmap=ListedColormap(_palette(len(classes))),
        vmin=-0.5,
        vmax=len(classes) - 0.5,
        alpha=0.13,
        origin="lower",
        extent=(u.min(), u.max(), v.min(), v.max()),
        aspect="auto",
        interpolation="nearest",
    )


def _draw_rows(ax: Axes, points: np.ndarray, labels: np.ndarray, classes: np.ndarray) -> None:
    shown = charts.thin(np.arange(len(points)), MOST_DOTS)
    for name, colour in zip(classes, _palette(len(classes)), strict=True):
        label = f" {charts.show(name)}" if len(classes) <= MOST_NAMED_CLASSES else None  # a leading _ would hide it
        own = points[shown[labels[shown] == name]]
        ax.scatter(own[:, 0], own[:, 1], s=10, color=colour, linewidths=0, label=label)


def _draw_support(ax: Axes, points: np.ndarray, is_free: np.ndarray) -> None:
    x, y = points[~is_free].T
    ax.scatter(x, y, s=40, facecolors="none", edgecolors=charts.GREY, linewidths=0.5, label=" bounded support vector")
    x, y = points[is_free].T
    ax.scatter(x, y, s=40, facecolors="none", edgecolors="k", linewidths=1.2, marker="s", label=" free support vector")


def _is_free(model: Model) -> np.ndarray:
    """A model keeps how many support vectors are free, but not their bounds. They are the nearest to the margin."""
    W = model.expansion.W
    values = model.expansion(model.expansion.vectors())[W.row, W.column]
    margin = 0 if model.classes is None else 1
    distance = np.abs(np.sign(W.value) * values - margin)
    is_free = np.zeros(len(model.ids), bool)
    for output, count in enumerate(model.statistics["free"]):
        own = np.flatnonzero(W.column == output)
        is_free[W.row[own[distance[own].argsort()[:count]]]] = True
    return is_free
