"""Draw the records of a run on a Matplotlib `Axes`. No chart grows with the data, and text is never read as maths."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, PowerNorm
from matplotlib.ticker import MaxNLocator

Record = Mapping[str, Any]  # parsed JSON
Records = Sequence[Record]
BLUE = "#0072b2"
ORANGE = "#d55e00"
GREY = "#666666"
SHADES = ListedColormap(colormaps["Blues"](np.linspace(0.05, 0.6, 64)))  # light enough to write on
MOST_POINTS = 300
MOST_TICKS = 12
MOST_BARS = 12
MOST_COLUMNS = 20
MOST_UPRIGHT_CHARACTERS = 24  # of the labels along one axis


def show(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def thin(values: Sequence[float] | np.ndarray, most: int = MOST_POINTS) -> np.ndarray:
    """Evenly spaced entries, with the first and the last."""
    return np.asarray(values)[np.linspace(0, len(values) - 1, min(len(values), most)).round().astype(int)]


def _by_round(ax: Axes, history: Records, key: str, floor: float = -math.inf) -> None:
    """Between sweeps, the solver sees only the rows that are still moving."""
    points = np.array([(s["round"], s[key], s["phase"] != "rounds") for s in history], float).reshape(-1, 3)
    points[:, 1] = np.maximum(points[:, 1], floor)
    ax.plot(*thin(points)[:, :2].T, color=BLUE, linewidth=1.2)
    ax.plot(*thin(points[points[:, 2] > 0], 60)[:, :2].T, "o", color=BLUE, markersize=4, label="measured on every row")
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    ax.set_xlabel("Round")


def gap(ax: Axes, history: Records, tol: float) -> Axes:
    """A gap far below `tol`, which may be zero or negative, is drawn at a thousandth of it."""
    _by_round(ax, history, "kkt_gap", tol / 1000)
    if tol:  # kernel PCA takes 0 to mean its own default
        ax.axhline(tol, color=ORANGE, linestyle="--", linewidth=1, label=f"tol = {tol:g}")
    ax.set(yscale="log", ylabel="KKT gap")
    ax.legend(frameon=False)
    return ax


def objective(ax: Axes, history: Records) -> Axes:
    _by_round(ax, history, "objective")
    ax.yaxis.set_major_formatter("{x:,.7g}")
    ax.set_ylabel("Dual objective")
    return ax


def tree(ax: Axes, nodes: Records) -> Axes:
    """Each node lies over the partitions that it covers, shaded by the share of its rows that it keeps."""
    levels, width = (max(node[key] for node in nodes) for key in ("level", "last"))
    kept = np.full((levels + 1, width), np.nan)
    for node in nodes:
        level = int(node["level"])
        first, last = node["first"], node["last"]
        kept[level, first:last] = node["support"] / max(node["rows"], 1)
        if last - first >= width / 64:
            ax.vlines([first, last], level - 0.5, level + 0.5, color="white")
        if last - first >= width / 16:
            narrow = last - first < width / 8
            arrow = " → " if narrow else "\n→ "
            text = f"{node['rows']:,}{arrow}{node['support']:,}"
            size = 5 if narrow and levels > 2 else 7
            angle = 90 if narrow else 0
            ax.text((first + last) / 2, level, text, ha="center", va="center", fontsize=size, rotation=angle)
    extent = (0, width, -0.5, levels + 0.5)
    ax.imshow(kept, SHADES, vmin=0, vmax=1, origin="lower", extent=extent, aspect="auto", interpolation="nearest")
    ax.hlines(np.arange(levels) + 0.5, 0, width, color="white")
    ax.set_yticks(range(levels + 1), ["leaves", *(f"merge {level + 1}" for level in range(levels))])
    ax.set_xticks(thin(np.arange(width + 1), 9))
    ax.set_xlabel("Partitions")
    return ax


def time(ax: Axes, records: Records) -> Axes:
    """A bar for each worker, or for the mean of a group of them."""
    table = pd.DataFrame(records).pivot_table("seconds", "worker", "phase", "sum", fill_value=0, sort=False)
    groups = np.array_split(np.arange(len(table)), min(len(table), MOST_BARS))
    table = pd.DataFrame([table.iloc[group].mean() for group in groups])
    table.index = pd.Index([f"{g[0] + 1}" if len(g) == 1 else f"{g[0] + 1}–{g[-1] + 1}" for g in groups])
    colours = colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)])
    table.plot.barh(stacked=True, ax=ax, color=colours, xlabel="Seconds in tasks", ylabel="Worker").invert_yaxis()
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    return ax


def roc(ax: Axes, fpr: Sequence[float], tpr: Sequence[float]) -> Axes:
    ax.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
    ax.plot(thin(fpr, 1000), thin(tpr, 1000), color=BLUE)
    ax.set(xlabel="False positive rate", ylabel="True positive rate")
    return ax


def precision_recall(ax: Axes, test: Record) -> Axes:
    curve = test["precision_recall"]
    ax.axhline(test["positive_share"], color=GREY, linestyle=":", linewidth=1, label="guessing")
    ax.plot(thin(curve["recall"]), thin(curve["precision"]), color=BLUE)
    ax.plot(test["recall"], test["precision"], "o", color=ORANGE, clip_on=False, label="this model's cut")
    ax.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
    ax.legend(frameon=False)
    return ax


def calibration(ax: Axes, bins: Record) -> Axes:
    shares = np.array(bins["rows"]) / max(bins["rows"])
    ax.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
    ax.plot(bins["predicted"], bins["observed"], color=BLUE, linewidth=1)
    ax.scatter(bins["predicted"], bins["observed"], s=10 + 110 * shares, color=BLUE)
    ax.set(xlabel="Predicted probability", ylabel="Share that is positive")
    return ax


def importance(ax: Axes, drops: Mapping[str, float], metric: str) -> Axes:
    """The first columns, which are the most important."""
    names = list(drops)[:MOST_COLUMNS]
    ax.barh(range(len(names)), [drops[name] for name in names], color=BLUE)
    ax.set_yticks(range(len(names)), [name[:MOST_UPRIGHT_CHARACTERS] for name in names], parse_math=False)
    ax.axvline(0, color=GREY, linewidth=1)
    ax.locator_params("x", nbins=5)
    ax.invert_yaxis()
    ax.set_xlabel(f"Fall in {metric}", parse_math=False)
    return ax


def residuals(ax: Axes, predicted: Sequence[float], actual: Sequence[float]) -> Axes:
    x, y = (thin(values, 2000).astype(float) for values in (predicted, actual))
    ax.scatter(x, y - x, s=6, color=BLUE, alpha=0.4, linewidths=0, rasterized=True)
    ax.axhline(0, color=GREY, linewidth=1)
    ax.locator_params(nbins=5)
    ax.set(xlabel="Predicted", ylabel="Actual − predicted")
    return ax


def _axis(candidates: Records, names: Sequence[str]) -> tuple[list[str], list[int]]:
    """Labels for the distinct values of some parameters, numbers in order, and the place of each candidate."""
    values = [[candidate.get(name, "–") for name in names] for candidate in candidates]
    ordered = sorted(values, key=lambda row: [(0, v) if isinstance(v, int | float) else (1, str(v)) for v in row])
    labels = list(dict.fromkeys(", ".join(map(show, row)) for row in ordered))
    return labels, [labels.index(", ".join(map(show, row))) for row in values]


def search(ax: Axes, candidates: Records, scores: Sequence[float | None], scoring: str) -> Axes:
    """The parameter with the most values runs across, and combinations of the others run down."""
    counts = {name: len(_axis(candidates, [name])[0]) for name in sorted({name for c in candidates for name in c})}
    names = sorted((name for name in counts if counts[name] > 1), key=lambda name: -counts[name]) or list(counts)
    columns, x = _axis(candidates, names[:1])
    rows, y = _axis(candidates, names[1:])
    means = np.array(scores, float)
    best = int(np.nanargmax(means))
    grid = np.full((len(rows), len(columns)), np.nan)
    grid[y, x] = means
    image = ax.imshow(grid, SHADES, PowerNorm(3), aspect="auto", interpolation="none")  # tells the best apart
    scale = ax.figure.colorbar(image, ax=ax, format="{x:.3g}")
    scale.set_ticks([scale.norm.inverse(share) for share in np.linspace(0, 1, 5)])
    scale.set_label(f"Mean {scoring}", parse_math=False)
    if len(columns) <= 7 and len(rows) <= 2 * MOST_TICKS:
        for i, j, mean in zip(x, y, means, strict=True):
            ax.text(i, j, "failed" if np.isnan(mean) else f"{mean:.4g}", ha="center", va="center", fontsize=7)
    ax.plot(
        x[best] + np.array([-1, 1, 1, -1, -1]) / 2, y[best] + np.array([-1, -1, 1, 1, -1]) / 2, ORANGE, clip_on=False
    )
    for axis, labels, title in ((ax.xaxis, columns, names[:1]), (ax.yaxis, rows, names[1:])):
        ticks = np.arange(0, len(labels), -(-len(labels) // MOST_TICKS))
        axis.set_ticks(ticks, [labels[i][:30] for i in ticks], parse_math=False)
        axis.set_label_text(", ".join(title), parse_math=False)
    if sum(map(len, columns)) > MOST_UPRIGHT_CHARACTERS:
        ax.tick_params("x", rotation=45)
    return ax
