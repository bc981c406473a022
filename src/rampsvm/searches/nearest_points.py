"""The nearest points of the two classes' convex hulls, by an active-set method.

Decomposition needs about C steps to show that hulls overlap, and a hard margin is C = ∞.
Non-negative least squares (Lawson and Hanson) is indifferent to that, but it costs the cube of
its rows. So it is run on a small working set, which takes in the rows that its answer leaves
inside the margin.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.solvers.solver import Solver
from rampsvm.theory.gram import gram_factor

_SAMPLE = 48  # rows of each class to start with, and the fewest to add in a round
MOST_SUPPORT = 500
_MOST_ROUNDS = 100
_EXACT = 1e-10  # a residual that another round cannot better
_BLOCK = 2**20  # kernel values held at once


class HullPoints(NamedTuple):
    """A point of each class's hull, as weights on rows that sum to 1 within each class."""

    rows: Indices
    weights: Floats
    distance: float
    nearest: bool = False  # whether no others are nearer, as far as float64 can tell


def typical_distance(solver: Solver) -> float:
    """The median distance in feature space between distinct rows of a sample of both classes."""
    if solver.traits.definite is False:
        raise ValueError(
            "A margin is a distance only under a positive semidefinite kernel, and this one is "
            "not. Use another kernel, or SVC with a finite C."
        )
    sample = _sample(solver)
    gram = solver.inner_products(sample, sample)
    squares = np.add.outer(gram.diagonal(), gram.diagonal()) - 2 * gram
    distinct = squares[squares > 1e-14 * np.abs(gram).max()]
    return math.sqrt(np.median(distinct)) if len(distinct) else 1.0


def weighted_means(solver: Solver) -> HullPoints:
    """The points of the hulls that the solver's multipliers give."""
    support = np.flatnonzero(solver.alpha)
    sign = solver.problem.sign[support]
    weights = convex(solver.alpha[support], sign)
    square = (sign * weights) @ _products(solver, support, support, sign * weights)
    return HullPoints(support, weights, math.sqrt(max(float(square), 0.0)))


def nearest_points(solver: Solver, *, scale: float, touching: float, tol: float) -> HullPoints:
    """Search until the points are `touching` apart or less, are the nearest, or need many rows.

    `scale` is the `typical_distance`, and `tol` bounds the hard margin's KKT violation.
    """
    sign, active = solver.problem.sign, np.flatnonzero(solver.problem.cost > 0)
    working = _sample(solver)
    weights = convex(np.ones(len(working)), sign[working])
    least_distance, idle_rounds = math.inf, 0
    for _ in range(_MOST_ROUNDS):
        gram = solver.inner_products(working, working)
        weights = _improve(gram_factor(gram), sign[working], weights, scale)
        signed = sign[working] * weights
        along = gram @ signed
        distance = math.sqrt(max(float(signed @ along), 0.0))
        support, signed = working[weights > 0], signed[weights > 0]
        if distance <= touching:
            return HullPoints(support, np.abs(signed), distance)

        # The scores of the hyperplane that bisects the two points, with ±1 at them.
        products = _products(solver, active, support, signed)
        violation = 1 - sign[active] * (2 * products - weights @ along) / distance**2
        in_support = np.isin(active, support)
        residual = max(violation.max(), -violation[in_support].min())

        idle_rounds = 0 if distance < least_distance * (1 - 1e-12) else idle_rounds + 1
        least_distance = min(least_distance, distance)
        nearest = residual <= (tol / 4 if idle_rounds else _EXACT) or idle_rounds == 3
        points = HullPoints(support, np.abs(signed), distance, nearest)
        if nearest or len(support) > MOST_SUPPORT or solver.clock.out_of_time(residual):
            break

        ranked = active[np.argsort(np.where(in_support, math.inf, -violation), kind="stable")]
        ranked = ranked[: len(active) - len(support)]
        count = max(_SAMPLE, len(support) // 2)
        working = np.concatenate([support, *(ranked[sign[ranked] == s][:count] for s in (-1, 1))])
        weights = np.r_[points.weights, np.zeros(len(working) - len(support))]
    return points


def _improve(columns: Floats, sign: Floats, weights: Floats, scale: float) -> Floats:
    """The convex weights whose two means are nearest, given the rows' coordinates as columns.

    The two sums are penalties, not constraints. One only stretches the answer. The other is
    exact once the origin is midway between the means, so it is put midway between the last ones.
    """
    emphasis = max(scale, float(np.linalg.norm(columns @ (sign * weights))))
    centred = columns - (columns @ weights / 2)[:, None]
    system = np.vstack([np.ones(len(sign)), sign, centred * (sign / emphasis)])
    target = np.zeros(len(system))
    target[0] = 2.0
    return convex(nnls(system, target, maxiter=100 * len(sign))[0], sign)


def _products(solver: Solver, rows: Indices, columns: Indices, signed: Floats) -> Floats:
    """The inner product of each of `rows` with the sum of `columns`, weighted by `signed`."""
    parts = []
    for block in np.array_split(rows, min(len(rows), 1 + len(rows) * len(columns) // _BLOCK)):
        solver.clock.raise_if_cancelled()
        parts.append(solver.inner_products(block, columns) @ signed)
    return np.concatenate(parts)


def convex(weights: Floats, sign: Floats) -> Floats:
    """The weights, scaled to sum to 1 within each class."""
    side = (sign > 0).astype(np.intp)
    return weights / np.bincount(side, weights)[side]


def _sample(solver: Solver) -> Indices:
    rows = solver.problem
    classes = (np.flatnonzero((rows.sign == side) & (rows.cost > 0)) for side in (-1, 1))
    return np.concatenate([each[:: math.ceil(len(each) / _SAMPLE)] for each in classes])
