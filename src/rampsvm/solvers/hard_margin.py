"""The maximal margin classifier, or a witness that there is none."""

import math

import numpy as np

from rampsvm.solvers.linear_margin import SAME, column_mismatch, is_linear, is_narrow, widest_plane
from rampsvm.solvers.nearest_points import (
    MOST_SUPPORT,
    HullPoints,
    nearest_points,
    typical_distance,
    weighted_means,
)
from rampsvm.solvers.rows import Rows
from rampsvm.solvers.seam import Solver
from rampsvm.theory.certificate import Certificate
from rampsvm.theory.separability import NotSeparableError

# Hulls this close, as a fraction of the typical distance between rows, count as touching.
# The multipliers grow as its inverse square, and beyond it float64 cannot sum them to a score.
TOUCHING = 1e-6
# The same where too many rows hold the margin for the active-set method, and the engine decides.
# Its work grows as the inverse square too, unless it is a linear engine.
_TOUCHING_AT_SIZE, _TOUCHING_AT_SIZE_LINEAR = 1e-3, 1e-4
_MOST_ROWS_BY_COLUMNS = 5000  # each of its steps scores them all, so for more the engine goes first

GROWTH = 4.0  # of the cost, from one solve to the next
MOST_STEPS = 40
ROUGH = 0.25  # any multipliers give points of the hulls, so the climb need not solve closely


def solve_hard_margin(solver: Solver, tol: float) -> Certificate:
    """Solve a problem whose prices are infinite or 0, or raise `NotSeparableError`."""
    rows = solver.rows
    if not rows.class_costs().all():
        return solver.solve_and_certify(tol)
    _refuse_twins(rows)
    if not is_linear(solver):
        return _by_inner_products(solver, tol)

    # No column's scale bears on linear separability, but inner products see only the largest.
    try:
        return _by_inner_products(solver, tol)
    except NotSeparableError as error:
        mismatch = column_mismatch(solver, error.rows, error.weights)
        at_size = len(error.rows) > MOST_SUPPORT or not is_narrow(solver)
        if mismatch <= (_TOUCHING_AT_SIZE if at_size else SAME):
            raise
    return _by_columns(solver, tol)


def _by_inner_products(solver: Solver, tol: float) -> Certificate:
    rows, scale = solver.rows, typical_distance(solver)
    points = nearest_points(solver, scale=scale, touching=TOUCHING * scale, tol=tol)
    _refuse_touching(rows, points, TOUCHING * scale)
    if points.nearest:
        alpha = np.zeros(len(rows.sign))
        alpha[points.rows] = 2 * points.weights / points.distance**2
        solver.start_from(alpha, 0.0)  # for the scores about the engine's own origin
        solver.start_from(alpha, -float(points.weights @ rows.score[points.rows]) / 2)
        if (certificate := solver.certify(tol)).is_kkt:
            return certificate
        if _can_go_by_columns(solver):
            return _by_columns(solver, tol)
    elif _can_go_by_columns(solver) and len(rows.sign) <= _MOST_ROWS_BY_COLUMNS:
        return _by_columns(solver, tol)
    else:
        touching = scale * (_TOUCHING_AT_SIZE if solver.coef is None else _TOUCHING_AT_SIZE_LINEAR)
        _refuse_touching(rows, points, touching)
        if not _climb(solver, scale, touching):
            return solver.certify(tol)
    return solver.solve_and_certify(tol)


def _can_go_by_columns(solver: Solver) -> bool:
    return solver.coef is not None and is_linear(solver) and is_narrow(solver)


def _by_columns(solver: Solver, tol: float) -> Certificate:
    found = widest_plane(solver, tol) if is_narrow(solver) else None
    if isinstance(found, HullPoints):
        tolerance = max(TOUCHING * typical_distance(solver), found.distance)
        _refuse_touching(solver.rows, found, tolerance)
    elif found is not None:
        solver.start_from(*found)
        solver.stopped = None
        if (certificate := solver.certify(tol)).is_kkt:
            return certificate
        if solver.coef is not None and certificate.residual <= tol:
            # The plane separates, but its multipliers are too large to prove it the widest.
            solver.stopped = "stalled"
            return solver.certify(tol)
        raise ValueError(
            f"The classes are separable, but their margin of {1 / np.linalg.norm(found.coef):.2g} "
            "is too thin beside the largest columns for float64 to fit. Standardise the columns."
        )
    elif solver.clock.out_of_time():
        solver.stopped = "max_time"
        return solver.certify(tol)
    raise ValueError(
        "Any hard margin is too thin beside the largest columns to compute, so the classes may or "
        "may not be separable. Standardise the columns, or allow slack with a finite C or a budget."
    )


def _climb(solver: Solver, scale: float, touching: float) -> bool:
    """Raise a finite cost until the classes separate or their hulls meet. False if cut short."""
    rows = solver.rows
    hard = rows.price
    rows.price = np.where(hard > 0, GROWTH / scale**2, 0.0)
    try:
        for _ in range(MOST_STEPS):
            if not solver.solve(ROUGH):
                return False
            if rows.violation[hard > 0].max() < 2 * ROUGH:
                return True
            if hull_distance(solver) <= touching:
                _refuse_touching(rows, weighted_means(solver), touching)
            rows.scale_prices(GROWTH)
        solver.stopped = "stalled"
        return False
    finally:
        rows.price = hard


def hull_distance(solver: Solver) -> float:
    """The distance between the classes' α-weighted means, 2|w| / Σα, by the running scores."""
    evidence = solver.examine(1.0)
    squared_norm = evidence.alpha_margin - solver.intercept * evidence.imbalance
    return 2 * math.sqrt(max(squared_norm, 0.0)) / evidence.alpha_sum


def _refuse_twins(rows: Rows) -> None:
    if rows.twin is None:
        return
    clashes = np.flatnonzero((rows.twin >= 0) & (rows.price > 0) & (rows.price[rows.twin] > 0))
    if len(clashes):
        pair = np.array([clashes[0], rows.twin[clashes[0]]])
        _refuse_touching(rows, HullPoints(pair, np.ones(2), 0.0), 0.0)


def _refuse_touching(rows: Rows, points: HullPoints, tolerance: float) -> None:
    if points.distance <= tolerance:
        signs = rows.sign[points.rows]
        raise NotSeparableError(points.rows, signs, points.weights, points.distance, tolerance)
