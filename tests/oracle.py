"""Data, and answers that share no code with dsvm."""

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels


def blobs(n=300, d=5, classes=2, seed=0, spread=1.0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % classes)
    return rng.normal(size=(classes, d))[y] * spread + rng.normal(size=(n, d)), y


def curve(n=300, d=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, np.sin(2 * X[:, 0]) + X[:, -1] + 0.2 * rng.normal(size=n)


def dense(a):
    return a.toarray() if sparse.issparse(a) else np.asarray(a)


def gram(model, A, B):
    options = {"gamma": model._gamma, "degree": model.degree, "coef0": model.coef0}
    return pairwise_kernels(dense(A).astype(float), dense(B).astype(float), model.kernel, filter_params=True, **options)


def binary_kkt(model, X, y, weight=1.0):
    """The KKT gap and the dual objective of a binary C-SVC, ours or scikit-learn's."""
    sign, beta = np.where(y == model.classes_[1], 1.0, -1.0), np.zeros(len(y))
    beta[model.support_] = dense(model.dual_coef_)[0]
    pull = sign - (gram(model, X, X[model.support_]) @ beta[model.support_] if beta.any() else 0)
    low, high = np.minimum(sign * model.C * weight, 0), np.maximum(sign * model.C * weight, 0)
    assert abs(beta.sum()) <= 1e-9 * np.abs(beta).sum() and (low <= beta).all() and (beta <= high).all()
    return pull[beta < high].max() - pull[beta > low].min(), beta @ (sign + pull) / 2


def scores(model, X):
    return model.decision_function(X) if hasattr(model, "decision_function") else model.predict(X)
