"""The maximal margin classifier, or a witness that there is none.

Each of three methods serves inputs that the others cannot:

- `nearest_points` is exact with any kernel, while few rows hold the margin.
- `_raise_cost` leaves a margin that many rows hold to the engine.
- `widest_plane` takes a linear problem whose columns differ too much in scale for inner products.
"""

import math

import numpy as np

from rampsvm.searches.duplicates import duplicates_of
from rampsvm.searches.linear_margin import SAME, column_mismatch, is_narrow, widest_plane
from rampsvm.searches.nearest_points import (
    MOST_SUPPORT,
    HullPoints,
    nearest_points,
    typical_distance,
    weighted_means,
)
from rampsvm.solvers.problem import DualProblem
from rampsvm.solvers.rows import Rows
from rampsvm.solvers.solver import Solver
from rampsvm.theory.certificate import Certificate
from rampsvm.theory.separability import NotSeparableError

# Hulls this close, as a fraction of the typical distance between rows, count as touching.
# The multipliers grow as its inverse square, and beyond it float64 cannot sum them to a score.
TOUCHING = 1e-6
# The same where too many rows hold the margin for the active-set method, and the engine decides.
# Its work grows as the inverse square too, unless it is a primal engine.
_TOUCHING_AT_SIZE, _TOUCHING_AT_SIZE_PRIMAL = 1e-3, 1e-4
_MOST_ROWS_BY_COLUMNS = 5000  # each of its steps scores them all, so for more the engine goes first

GROWTH = 4.0  # of the cost, from one solve to the next
MOST_STEPS = 40
ROUGH = 0.25  # any multipliers give points of the hulls, so the climb need not solve closely


def has_both_classes(solver: Solver) -> bool:
    return min(solver.summed(Rows.costs_by_sign)) > 0


def solve_hard_margin(solver: Solver, tol: float) -> Certificate:
    """Solve a problem whose costs are infinite or 0, or raise `NotSeparableError`."""
    if not has_both_classes(solver):
        return solver.solve_and_certify(tol)
    solver.apply(_refuse_twins)
    try:
        certificate = _by_inner_products(solver, tol)
    except NotSeparableError as error:
        if not solver.traits.linear or _holds_in_every_column(solver, error):
            raise
        certificate = None
    return certificate or _by_columns(solver, tol)


def _holds_in_every_column(solver: Solver, witness: NotSeparableError) -> bool:
    """No column's scale bears on linear separability, but inner products see only the largest."""
    at_size = len(witness.rows) > MOST_SUPPORT or not is_narrow(solver)
    mismatch = column_mismatch(solver, witness.rows, witness.weights)
    return mismatch <= (_TOUCHING_AT_SIZE if at_size else SAME)


def _by_inner_products(solver: Solver, tol: float) -> Certificate | None:
    """None where the columns promise a better answer."""
    problem, traits, scale = solver.problem, solver.traits, typical_distance(solver)
    points = nearest_points(solver, scale=scale, touching=TOUCHING * scale, tol=tol)
    _refuse_touching(problem, points, TOUCHING * scale)
    if points.nearest:
        alpha = np.zeros(len(problem.sign))
        alpha[points.rows] = 2 * points.weights / points.distance**2
        solver.start_from(alpha, 0.0)  # for the scores about the engine's own origin
        solver.start_from(alpha, -float(points.weights @ solver.score[points.rows]) / 2)
        if (certificate := solver.certify(tol)).is_kkt:
            return certificate
    few_rows = points.nearest or len(problem.sign) <= _MOST_ROWS_BY_COLUMNS
    if traits.primal and traits.linear and few_rows and is_narrow(solver):
        return None
    if not points.nearest:
        touching = scale * (_TOUCHING_AT_SIZE_PRIMAL if traits.primal else _TOUCHING_AT_SIZE)
        _refuse_touching(problem, points, touching)
        if not _raise_cost(solver, scale, touching):
            return solver.certify(tol)
    return solver.solve_and_certify(tol)


def _by_columns(solver: Solver, tol: float) -> Certificate:
    found = widest_plane(solver, tol) if is_narrow(solver) else None
    if isinstance(found, HullPoints):
        tolerance = max(TOUCHING * typical_distance(solver), found.distance)
        _refuse_touching(solver.problem, found, tolerance)
    elif found is not None:
        solver.start_from(*found)
        solver.stopped = None
        if (certificate := solver.certify(tol)).is_kkt:
            return certificate
        if solver.traits.primal and certificate.residual <= tol:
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


def _raise_cost(solver: Solver, scale: float, touching: float) -> bool:
    """Raise a finite cost until the classes separate or their hulls meet. False if cut short."""
    problem, hard = solver.problem, solver.problem.cost
    try:
        for step in range(1, MOST_STEPS + 1):
            solver.set_costs(np.where(hard > 0, GROWTH**step / scale**2, 0.0))
            if not solver.solve(ROUGH):
                return False
            if (problem.sign * solver.score)[hard > 0].min() > 1 - 2 * ROUGH:
                return True
            if hull_distance(solver) <= touching:
                _refuse_touching(problem, weighted_means(solver), touching)
        solver.stopped = "stalled"
        return False
    finally:
        solver.set_costs(hard)


def hull_distance(solver: Solver) -> float:
    """The distance between the classes' α-weighted means, 2|w| / Σα, by the running scores."""
    sums = solver.examine(1.0)
    return 2 * math.sqrt(max(sums.squared_norm(solver.intercept), 0.0)) / sums.alpha_sum


def _refuse_twins(rows: Rows) -> None:
    if (twin := duplicates_of(rows).twin) is None:
        return
    clashes = np.flatnonzero((twin >= 0) & (rows.cost > 0) & (rows.cost[twin] > 0))
    if len(clashes):
        pair = np.array([clashes[0], twin[clashes[0]]])
        _refuse_touching(rows, HullPoints(pair, np.ones(2), 0.0), 0.0)


def _refuse_touching(problem: DualProblem, points: HullPoints, tolerance: float) -> None:
    if points.distance <= tolerance:
        signs = problem.sign[points.rows]
        raise NotSeparableError(points.rows, signs, points.weights, points.distance, tolerance)
