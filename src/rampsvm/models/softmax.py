"""Softmax regression in which all classes share their slopes and each has its own bias."""

import math

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from rampsvm.runtime.arrays import Floats, Indices, Mask
from rampsvm.runtime.jit import compiled_sums
from rampsvm.runtime.threads import single_threaded_blas

_LEAST_SLOPE = 1e-3  # per standard deviation, so that a higher score is always more probable
_RIDGE = 1e-9  # settles what the rows leave open
_REFIT_RIDGE = 0.03  # keeps the slopes finite where wrong labels explain every error


def fit_softmax(features: Floats, labels: Indices, weights: Floats) -> tuple[Floats, Floats]:
    """Positive slopes and biases for the logits `slopes @ features + biases`.

    `features` is by feature, row and class. As in Platt's method, each label is trusted a little
    less than fully, the more so in a small class, which keeps separable data from giving 0 and 1.
    """
    n_features, _, n_classes = features.shape
    shares = weights / weights.sum()
    centres = shares @ features
    features = features - centres[:, None]
    spreads = np.sqrt((shares @ features**2).sum(axis=1) / n_classes)
    spreads = np.where(spreads > 1e-9, spreads, 1.0)
    features = np.ascontiguousarray(features / spreads[:, None, None])
    weights = as_counts(weights)
    counts = np.bincount(labels, weights, n_classes)
    doubt = 2 / n_classes / (counts + 2)

    point = np.append(np.full(n_features, 1.2 / n_features), np.log(counts + 1))
    free = np.ones(len(point), dtype=bool)
    while True:
        point = _minimise(point, free, features, labels, weights, doubt)
        lowest = point[:n_features].argmin()
        if point[lowest] >= _LEAST_SLOPE:
            break
        point[lowest], free[lowest] = _LEAST_SLOPE, False
    slopes = point[:n_features] / spreads
    return slopes, point[n_features:] - slopes @ centres


def refit_to_true_classes(
    features: Floats, recorded: Floats, weights: Floats, slopes: Floats, biases: Floats
) -> tuple[Floats, Floats]:
    """From a fit to the labels, the slopes and biases for the classes behind them.

    `recorded` is, by row, each class's chance of getting that row's label.
    """
    n_features, weights = len(features), as_counts(weights)
    centres = features.mean(axis=1)
    # By class and then row, since sums along a short last axis are slow.
    flat = (features - centres[:, None]).transpose(0, 2, 1).reshape(n_features, -1)
    spreads = flat.std(axis=1) + 1e-9
    flat /= spreads[:, None]
    start = np.append(slopes * spreads, biases + slopes @ centres)
    recorded = np.maximum(recorded.T, 1e-12, order="C")

    def loss(point: Floats) -> tuple[float, Floats]:
        logits = (point[:n_features] @ flat).reshape(recorded.shape) + point[n_features:, None]
        before = softmax(logits, axis=0)
        after = before * recorded
        total = after.sum(axis=0)
        excess, away = (before - after / total) * weights, point - start
        gradient = np.append(flat @ excess.ravel(), excess.sum(axis=1)) + _REFIT_RIDGE * away
        return float(_REFIT_RIDGE * away @ away / 2 - weights @ np.log(total)), gradient

    bounds = [(_LEAST_SLOPE, None)] * n_features + [(None, None)] * len(biases)
    with single_threaded_blas():
        point = minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-6}).x
    slopes = point[:n_features] / spreads
    return slopes, point[n_features:] - slopes @ centres


def logits_of(features: Floats, slopes: Floats, biases: Floats) -> Floats:
    return np.asarray((slopes[:, None, None] * features).sum(axis=0) + biases)


def as_counts(weights: Floats) -> Floats:
    """Weights that sum to less than the number of rows are shares, not counts."""
    return np.asarray(weights / weights.sum() * max(weights.sum(), len(weights)))


def _minimise(
    point: Floats, free: Mask, features: Floats, labels: Indices, weights: Floats, doubt: Floats
) -> Floats:
    """Newton's method, with halved steps."""
    n_features, ridge = len(features), _RIDGE * weights.sum()
    rooted = np.empty(features.shape[1:])
    best, least, step = point, math.inf, np.zeros(len(point))
    for _ in range(100):
        loss, gradient, hessian = _expand(point, features, labels, weights, doubt, ridge, rooted)
        if not loss <= least:
            step /= 2
        else:
            best, least = point, loss
            hessian[n_features:, n_features:] -= rooted.T @ rooted
            step[free] = np.linalg.solve(hessian[free][:, free], gradient[free])
            if step @ gradient < 1e-4 * loss:
                return best - step
        point = best - step
    return best


@compiled_sums
def _expand(
    point: Floats,
    features: Floats,
    labels: Indices,
    weights: Floats,
    doubt: Floats,
    ridge: float,
    rooted: Floats,
) -> tuple[float, Floats, Floats]:
    """The loss, its gradient, and its Hessian but for -rootedᵀ·rooted among the biases."""
    n_features, n_rows, n_classes = features.shape
    size = n_features + n_classes
    loss, gradient, hessian = 0.0, np.zeros(size), np.zeros((size, size))
    logit, chance, mean = np.empty(n_classes), np.empty(n_classes), np.empty(n_features)
    for i in range(n_rows):
        weight, top, total = weights[i], -np.inf, 0.0
        for k in range(n_classes):
            logit[k] = point[n_features + k]
            for f in range(n_features):
                logit[k] += point[f] * features[f, i, k]
            top = max(top, logit[k])
        for k in range(n_classes):
            chance[k] = 1.0 if logit[k] == top else math.exp(logit[k] - top)
            total += chance[k]
        loss += weight * (top + math.log(total))
        for f in range(n_features):
            mean[f] = 0.0
            for k in range(n_classes):
                mean[f] += chance[k] / total * features[f, i, k]
        for k in range(n_classes):
            p = chance[k] / total
            target = 1 - doubt[labels[i]] if k == labels[i] else doubt[labels[i]] / (n_classes - 1)
            loss -= weight * target * logit[k]
            rooted[i, k] = math.sqrt(weight) * p
            gradient[n_features + k] += weight * (p - target)
            hessian[n_features + k, n_features + k] += weight * p
            for f in range(n_features):
                gradient[f] += weight * (p - target) * features[f, i, k]
                moment = weight * p * (features[f, i, k] - mean[f])
                hessian[f, n_features + k] += moment
                hessian[n_features + k, f] += moment
                for g in range(n_features):
                    hessian[f, g] += moment * (features[g, i, k] - mean[g])
    for j in range(size):
        loss += ridge * point[j] ** 2 / 2
        gradient[j] += ridge * point[j]
        hessian[j, j] += ridge
    return loss, gradient, hessian
