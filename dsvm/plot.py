"""Plots of fitted estimators. Each draws on `ax`, or on a new pyplot figure, and returns the `Axes`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from dsvm.errors import InputError
from dsvm.model.model import Model
from dsvm.report import charts

__all__ = ["boundary", "convergence", "search"]
MOST_DOTS, MOST_NAMED_CLASSES = 5000, 10


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _fitted(estimator: Any) -> Any:
    check_is_fitted(estimator)
    return getattr(estimator, "best_estimator_", estimator)


def convergence(estimator: Any, ax: Axes | None = None, *, objective: bool = False) -> Axes:
    """The KKT gap by round, or the dual objective."""
    estimator = _fitted(estimator)
    if not hasattr(estimator, "run_"):
        raise InputError("a loaded model has no record of its rounds: `dsvm report` draws those of a finished run")
    history = [status._asdict() for status in estimator.run_.history]
    return charts.objective(_axes(ax), history) if objective else charts.gap(_axes(ax), history, estimator.tol)


def search(search: Any, ax: Axes | None = None) -> Axes:
    """The mean scores of a fitted `SearchCV` or `GridSearchCV`, as a heat map."""
    check_is_fitted(search, "cv_results_")
    results, scoring = search.cv_results_, search.scoring if isinstance(search.scoring, str) else "score"
    return charts.search(_axes(ax), results["params"], results["mean_test_score"], scoring)


def boundary(
    estimator: Any,
    X: Any,
    y: Any = None,
    ax: Axes | None = None,
    *,
    features: Sequence[int | str] | None = None,
    resolution: int = 200,
) -> Axes:
    """A classifier's or one-class SVM's regions, its margins and its support vectors, over its training rows.

    For wide data, `features` names two columns, or gives their positions. The other columns are held at their medians
    (or commonest values), and the rows are projected onto that slice.
    """
    estimator = _fitted(estimator)
    model = estimator.model_
    if model.classes is None and model.type != "one-class" or model.expansion.kernel.name == "precomputed":
        raise InputError("a boundary needs a classifier or a one-class SVM, with a kernel that is not precomputed")
    table = pd.DataFrame(X.toarray() if sparse.issparse(X) else X)
    if len(table) <= model.ids.max(initial=0) or (y is not None and len(y) != len(table)):
        raise InputError("X and y must be the rows that the model was trained on")
    names = _two_columns(table, features)
    points = table[names].to_numpy(float)
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    pad = np.where(high > low, 0.08 * (high - low), 1)
    u, v = np.meshgrid(*np.linspace(low - pad, high + pad, resolution).T)
    typical = {name: c.median() if c.dtype.kind in "fiub" else c.mode()[0] for name, c in table.items()}
    grid = pd.DataFrame(typical | {names[0]: u.ravel(), names[1]: v.ravel()})
    ax, classes = _axes(ax), np.array([-1, 1]) if model.classes is None else model.classes
    colours = [charts.BLUE, charts.ORANGE] if len(classes) == 2 else _palette(len(classes))
    _regions(ax, estimator, grid if isinstance(X, pd.DataFrame) else grid.to_numpy(), u, v, classes, colours)
    labels = np.asarray(estimator.predict(X) if y is None else y)
    shown = charts.thin(np.arange(len(table)), MOST_DOTS)
    for name, colour in zip(classes, colours, strict=True):
        label = f" {charts.show(name)}" if len(classes) <= MOST_NAMED_CLASSES else None  # a leading _ would hide it
        own = points[shown[labels[shown] == name]]
        ax.scatter(own[:, 0], own[:, 1], s=10, color=colour, linewidths=0, label=label)
    free, support = _is_free(model), points[model.ids]
    rings: dict[str, Any] = {"facecolors": "none", "s": 40}
    ax.scatter(*support[~free].T, edgecolors=charts.GREY, linewidths=0.5, label=" bounded support vector", **rings)
    ax.scatter(*support[free].T, edgecolors="black", linewidths=1.2, marker="s", label=" free support vector", **rings)
    for text in ax.legend(fontsize="small").get_texts():
        text.set_parse_math(False)
    for axis, name in zip((ax.xaxis, ax.yaxis), names, strict=True):
        axis.set_label_text(name if isinstance(name, str) else f"feature {name}", parse_math=False)
    return ax


def _palette(count: int) -> list[Any]:
    return list(colormaps["tab10"](np.arange(count)) if count <= 10 else colormaps["turbo"](np.linspace(0, 1, count)))


def _two_columns(table: pd.DataFrame, features: Sequence[int | str] | None) -> list[Any]:
    columns = list(table.columns)
    wanted = columns if features is None else features
    names = [columns[f] if isinstance(f, int) and 0 <= f < len(columns) else f for f in wanted]
    if len(names) != 2 or names[0] == names[1]:
        raise InputError(f"X has {len(columns)} columns: choose two different ones with `features`")
    for name in names:
        if name not in columns or table[name].dtype.kind not in "fiub":
            raise InputError(f"X has no numeric column {name!r}")
    return names


def _regions(
    ax: Axes, estimator: Any, grid: Any, u: np.ndarray, v: np.ndarray, classes: np.ndarray, colours: list[Any]
) -> None:
    if len(classes) == 2:
        values = estimator.decision_function(grid).reshape(u.shape)
        levels, styles = ([0], "-") if estimator.type == "one-class" else ([-1, 0, 1], ["--", "-", "--"])
        ax.contour(
            u, v, values, levels, colors="black", linestyles=styles, linewidths=[1.5 - 0.8 * abs(x) for x in levels]
        )
        region = values > 0
    else:
        region = classes.searchsorted(estimator.predict(grid)).reshape(u.shape)
    shading: dict[str, Any] = {"cmap": ListedColormap(colours), "vmin": -0.5, "vmax": len(classes) - 0.5, "alpha": 0.13}
    extent = u.min(), u.max(), v.min(), v.max()
    ax.imshow(region, origin="lower", extent=extent, aspect="auto", interpolation="nearest", **shading)


def _is_free(model: Model) -> np.ndarray:
    """A model keeps how many support vectors are free, but not their bounds. They are the nearest to the margin."""
    W, free = model.expansion.W, np.zeros(len(model.ids), bool)
    values = model.expansion(model.expansion.vectors())[W.row, W.column]
    distance = np.abs(np.sign(W.value) * values - (model.classes is not None))
    for output, count in enumerate(model.statistics["free"]):
        own = np.flatnonzero(W.column == output)
        free[W.row[own[distance[own].argsort()[:count]]]] = True
    return free
