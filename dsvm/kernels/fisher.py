"""The Fisher kernel (Jaakkola and Haussler, 1998) of a Gaussian mixture with diagonal covariances."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dsvm.errors import InputError
from dsvm.kernels.maps import FeatureMap, Settings
from dsvm.kernels.matrices import Matrix

SAMPLE_ROWS = 10_000
BATCH_CELLS = 1 << 20
WIDEST = 1 << 16  # scores are dense
MOST_FEATURES = WIDEST // 16  # with the default eight components, each has 16 scores
LEAST_INFORMATION = 1e-12  # below this a score is rounding noise, as for a constant column


class Mixture(NamedTuple):
    weights: np.ndarray  # [component]
    means: np.ndarray  # [component, feature]
    variances: np.ndarray

    @property
    def width(self) -> int:
        return len(self.weights) + 2 * self.means.size

    def scores(self, X: Matrix) -> np.ndarray:
        """∇ log p(x), by the weights' logits, then the means in units of σ, then log σ: [r - w, r z, r (z² - 1)].

        Here r is each component's posterior probability, and z = (x - mean) / σ.
        """
        out = np.empty((X.shape[0], self.width))
        step = BATCH_CELLS // self.width + 1
        for start in range(0, len(out), step):
            rows = X[start : start + step]
            z = ((rows.toarray() if sparse.issparse(rows) else rows)[:, None] - self.means) / np.sqrt(self.variances)
            logs = np.log(self.weights) - (z * z + np.log(self.variances)).sum(axis=2) / 2
            r = np.exp(logs - logs.max(axis=1, keepdims=True))
            r /= r.sum(axis=1, keepdims=True)
            parts = r - self.weights, r[..., None] * z, r[..., None] * (z * z - 1)
            out[start : start + step] = np.hstack([part.reshape(len(z), -1) for part in parts])
        return out


def _sample(blocks: Iterable[Matrix]) -> np.ndarray:
    """The rows with the lowest random keys: the same ones however the data is cut into blocks."""
    random = np.random.default_rng(0)
    keys = np.empty(0)
    rows = []
    for X in blocks:
        if X.ndim != 2 or X.shape[1] > MOST_FEATURES:
            raise InputError(f"the Fisher kernel takes rows of at most {MOST_FEATURES:,} numbers")
        drawn = random.random(X.shape[0])
        best = drawn.argsort()[:SAMPLE_ROWS]
        keys = np.concatenate([keys, drawn[best]])
        rows.append(X[best].toarray() if sparse.issparse(X) else X[best])
        best = keys.argsort()[:SAMPLE_ROWS]
        keys = keys[best]
        rows = [np.concatenate(rows, dtype=float)[best]]
    if not len(keys) or not np.isfinite(rows[0]).all():
        raise InputError("Input X contains NaN or infinity" if len(keys) else "there are no rows to train on")
    return rows[0]


@dataclass
class Fisher(FeatureMap):
    """The inner product of Fisher scores, each divided by the root of its mean square on a sample of training rows.

    `mixture` is a number of components, or a `sklearn.mixture.GaussianMixture(covariance_type="diag")`. One that is
    not fitted yet is fitted on the sample.
    """

    mixture: Any = 8  # scikit-learn has no types
    fitted: Mixture | None = field(default=None, init=False, repr=False, compare=False)
    information: np.ndarray | None = field(default=None, init=False, repr=False, compare=False)

    name = "fisher"

    def __post_init__(self) -> None:
        given = self.mixture
        is_count = isinstance(given, Integral) and not isinstance(given, bool) and int(given) > 0
        if not (is_count or isinstance(given, Mixture) or getattr(given, "covariance_type", None) == "diag"):
            raise InputError(
                "the Fisher kernel's mixture must be a number of components above 0, or a "
                f"GaussianMixture(covariance_type='diag'), not {given!r}"
            )

    def _mixture_of(self, sample: np.ndarray) -> Mixture:
        from sklearn.base import clone
        from sklearn.mixture import GaussianMixture

        given = self.mixture
        if isinstance(given, Mixture):
            return given
        if isinstance(given, Integral):
            given = GaussianMixture(given, covariance_type="diag", random_state=0)
        if not hasattr(given, "means_"):
            if len(sample) < max(given.n_components, 2):
                raise InputError(f"{len(sample)} row(s) are too few for a mixture of {given.n_components} components")
            given = clone(given).fit(sample)
        return Mixture(*(np.array(a, float) for a in (given.weights_, given.means_, given.covariances_)))

    def learn(self, blocks: Iterable[Matrix]) -> "Fisher":
        sample = _sample(blocks)
        learnt = copy(self)
        learnt.fitted = self._mixture_of(sample)
        if learnt.fitted.width > WIDEST:
            raise InputError(f"the mixture has {learnt.fitted.width:,} parameters, above the limit of {WIDEST:,}")
        step = BATCH_CELLS // learnt.fitted.width + 1
        squares = sum((learnt._scores(sample[i : i + step]) ** 2).sum(axis=0) for i in range(0, len(sample), step))
        learnt.information = np.maximum(squares / len(sample), LEAST_INFORMATION)
        return learnt

    def _scores(self, X: Matrix) -> np.ndarray:
        assert self.fitted is not None, "`learn` comes first"
        width = self.fitted.means.shape[1]
        if X.shape[1] != width:
            raise InputError(f"X has {X.shape[1]} features, but the Fisher kernel's mixture has {width}")
        return self.fitted.scores(X)

    def transform(self, X: Matrix) -> np.ndarray:
        scores = self._scores(X)
        return np.divide(scores, np.sqrt(np.asarray(self.information)), out=scores)

    def settings(self) -> Settings:
        """None stands for a mixture that came as an object, and is now the one in `arrays`."""
        return {"mixture": int(self.mixture) if isinstance(self.mixture, Integral) else None}

    def arrays(self) -> dict[str, np.ndarray]:
        return {} if self.fitted is None else self.fitted._asdict() | {"information": np.asarray(self.information)}

    @classmethod
    def restore(cls, settings: Settings, arrays: dict[str, np.ndarray]) -> "Fisher":
        weights, means, variances, information = (
            arrays[name].astype(float) for name in (*Mixture._fields, "information")
        )
        fitted = Mixture(weights, means, variances)
        fits = means.ndim == 2 and variances.shape == means.shape and weights.shape == means.shape[:1]
        if not fits or information.shape != (fitted.width,) or min(map(np.min, (weights, variances, information))) <= 0:
            raise ValueError("the Fisher kernel's mixture is not one")
        restored = cls(settings["mixture"] or fitted)
        restored.fitted, restored.information = fitted, information
        return restored
