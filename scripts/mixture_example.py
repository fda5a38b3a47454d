"""Four SVMs against the Bayes boundary on a two-class mixture.

The recipe is from Hastie, Tibshirani and Friedman, The Elements of Statistical Learning: each class has ten centres
drawn from N((1, 0), I) or N((0, 1), I), and each of its 100 rows is a random centre plus N(0, I/5).
"""

import argparse
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.spatial.distance import cdist

import dsvm.plot

VARIANCE, PURPLE = 1 / 5, "#a020c0"
MODELS: dict[str, dict[str, Any]] = {
    "Linear, C = 10,000": {"kernel": "linear", "C": 1e4},
    "Linear, C = 0.01": {"kernel": "linear", "C": 0.01},
    "Polynomial of degree 4, C = 1": {"kernel": "poly", "degree": 4, "gamma": 1, "coef0": 1},
    "RBF, gamma = 1, C = 1": {"kernel": "rbf", "gamma": 1},
}


def sample(rng: np.random.Generator, centres: np.ndarray, rows_per_class: int) -> tuple[np.ndarray, np.ndarray]:
    y = np.repeat([0, 1], rows_per_class)
    return rng.normal(centres[y, rng.integers(0, 10, len(y))], VARIANCE**0.5), y


def log_odds(centres: np.ndarray, X: np.ndarray) -> np.ndarray:
    first, second = (np.logaddexp.reduce(-cdist(X, own, "sqeuclidean") / (2 * VARIANCE), axis=1) for own in centres)
    return second - first


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("picture", nargs="?", default="mixture.png")
    parser.add_argument("--seed", type=int, default=8)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    centres = rng.normal(np.eye(2)[:, None], 1, (2, 10, 2))
    (X, y), (X_test, y_test) = sample(rng, centres, 100), sample(rng, centres, 20_000)
    bayes = np.mean((log_odds(centres, X_test) > 0) != y_test)
    figure = Figure(figsize=(9, 8), layout="constrained")
    for ax, (title, parameters) in zip(figure.subplots(2, 2).flat, MODELS.items(), strict=True):
        model = dsvm.SVC(**parameters).fit(X, y)
        dsvm.plot.boundary(model, X, y, ax, resolution=400).legend().remove()
        u, v = np.meshgrid(*(np.linspace(low, high, 200) for low, high in (ax.get_xlim(), ax.get_ylim())))
        odds = log_odds(centres, np.c_[u.ravel(), v.ravel()]).reshape(u.shape)
        ax.contour(u, v, odds, [0], colors=PURPLE, linestyles="-.", linewidths=1.3)
        errors = f"training error {1 - model.score(X, y):.3f}, test error {1 - model.score(X_test, y_test):.3f}"
        ax.set(xlabel="", ylabel="", xticks=[], yticks=[])
        ax.set_title(f"{title}\n{errors}", fontsize=11)
        print(f"{title}: {errors}")
    lines = [
        Line2D([], [], color="black", label="SVM boundary"),
        Line2D([], [], color="black", linestyle="--", linewidth=0.7, label="margins"),
        Line2D([], [], color=PURPLE, linestyle="-.", label=f"Bayes boundary (error {bayes:.3f})"),
    ]
    rings = ax.get_legend_handles_labels()[0][2:]
    figure.legend(handles=[*lines, *rings], loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(options.picture, dpi=80)


if __name__ == "__main__":
    main()
