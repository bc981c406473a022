"""Linear ramp-loss answers by a general QP solver and enumeration. Nothing here imports rampsvm."""

from itertools import product

import numpy as np
import scipy.sparse as sp
from oracles import solve_qp


def ramp_objective(X, y, w, b, cost, mu):
    return w @ w / 2 + np.sum(cost * np.clip(1 - y * (X @ w + b), 0, mu))


def linear_hinge(X, y, cost=0.0, budget=None):
    """w, b and α from the primal; a `budget` bounds the total slack."""
    n, d = X.shape
    slack = np.r_[np.zeros(d + 1), np.ones(n)]
    margins = np.c_[-y[:, None] * X, -y, -np.eye(n)]
    A, limits = np.r_[margins, -np.diag(slack)[d + 1 :]], np.r_[-np.ones(n), np.zeros(n)]
    if budget is not None:
        A, limits = np.r_[A, [slack]], np.r_[limits, budget]
    P = sp.diags(np.r_[np.ones(d), np.zeros(n + 1)])
    q = np.r_[np.zeros(d + 1), np.broadcast_to(cost, n)]
    found = solve_qp(P, q, np.zeros((0, len(q))), [], A, limits)
    return np.array(found.x[:d]), found.x[d], np.array(found.z[:n])


def widest_margin(X, y, budget):
    """The QP solver's tolerances are absolute, so the rows are rescaled until |w| is near 1."""
    scale = 1.0
    for _ in range(4):
        scale *= np.linalg.norm(linear_hinge(scale * X, y, budget=budget)[0])
    return 1 / scale


def global_minimum(X, y, cost, mu):
    """The objective, w and b, by solving the hinge problem on every subset of the rows."""
    cost = np.broadcast_to(cost, len(y))
    points = [(np.zeros(X.shape[1]), side * max(mu, 1)) for side in (-1, 1)]
    for kept in map(np.array, product([False, True], repeat=len(y))):
        if len(set(y[kept])) == 2:
            points.append(linear_hinge(X[kept], y[kept], cost[kept])[:2])
    return min(
        ((ramp_objective(X, y, w, b, cost, mu), w, b) for w, b in points), key=lambda p: p[0]
    )


def drop_until_stable(X, y, cost, mu):
    """w, b and α at a fixed point of dropping the rows with u > μ and solving again."""
    kept = np.ones(len(y), bool)
    while True:
        alpha = np.zeros(len(y))
        w, b, alpha[kept] = linear_hinge(X[kept], y[kept], np.broadcast_to(cost, len(y))[kept])
        last, kept = kept, 1 - y * (X @ w + b) <= mu
        if (kept == last).all():
            return w, b, alpha


def noisy_blobs(seed, n=40, d=2, gap=1.0, flips=0.1):
    rng = np.random.default_rng(seed)
    y = np.resize([1.0, -1.0], n)
    X = rng.normal(size=(n, d)) + gap * y[:, None] * np.sqrt(2 / d)
    y[: round(flips * n)] *= -1
    return X, y
