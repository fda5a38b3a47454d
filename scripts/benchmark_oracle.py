"""The objective and KKT gap of a binary C-SVC, in float64 and plain NumPy. Nothing here comes from dsvm."""

from typing import Any

import numpy as np


def kernel_block(A: np.ndarray, B: np.ndarray, parameters: dict[str, Any]) -> np.ndarray:
    kernel, K = parameters.get("kernel", "rbf"), A @ B.T
    if kernel == "linear":
        return K
    if kernel == "rbf":
        K -= (A * A).sum(axis=1)[:, None] / 2
        K -= (B * B).sum(axis=1) / 2
        K *= 2 * parameters["gamma"]
        return np.exp(K, out=K)
    K = parameters["gamma"] * K + parameters["coef0"]
    return np.tanh(K) if kernel == "sigmoid" else K ** parameters["degree"]


def check(
    X: np.ndarray, y: np.ndarray, support: np.ndarray, beta: np.ndarray, parameters: dict[str, Any]
) -> dict[str, float]:
    """With β = yα and pull = y - Kβ, the gap is the largest pull that can rise less the least that can fall."""
    C, sign, S, f = parameters.get("C", 1), np.where(y == y.max(), 1.0, -1.0), X[support], np.zeros(len(y))
    for i in range(0, len(X), 512):
        for j in range(0, len(S), 512):
            f[i : i + 512] += kernel_block(X[i : i + 512], S[j : j + 512], parameters) @ beta[j : j + 512]
    full, pull, slack = np.zeros(len(y)), sign - f, 1e-7 * C  # a float32 multiplier cannot equal C exactly
    full[support] = beta
    can_rise, can_fall = full < C * (sign > 0) - slack, full > -C * (sign < 0) + slack
    return {"objective": float(full @ (sign - f / 2)), "kkt_gap": float(pull[can_rise].max() - pull[can_fall].min())}
