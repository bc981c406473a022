"""The linear hard margin from the columns themselves, whatever their scales.

Inner products lose a small column to the rounding of a large one. A QR factorisation of the rows,
with the columns in order of size, keeps each to its own precision. On that stands a dual
active-set method (Goldfarb and Idnani), which ends at the widest margin or at a witness.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import qr_delete, qr_insert, solve_triangular

from rampsvm.runtime.arrays import Floats, Indices, is_sparse
from rampsvm.searches.nearest_points import HullPoints, convex
from rampsvm.solvers.solver import Solver
from rampsvm.theory.inputs import dense

MOST_COLUMNS = 2000
SAME = 1e-11  # two means agree in a column to this fraction of its range over their rows
_HEAVY = 2.0**30  # b is the weight of a constant column so large that its penalty rounds away
_STEPS_PER_COLUMN = 100


class Plane(NamedTuple):
    alpha: Floats
    intercept: float
    coef: Floats


def is_narrow(solver: Solver) -> bool:
    """Whether the columns in use are few enough for `widest_plane`."""
    X: Any = solver.problem.X
    if X.shape[1] > MOST_COLUMNS and is_sparse(X):
        return len(np.unique(X[solver.problem.index].indices)) <= MOST_COLUMNS
    return bool(X.shape[1] <= MOST_COLUMNS)


def column_mismatch(solver: Solver, rows: Indices, weights: Floats) -> float:
    """The most that the classes' weighted means differ in a column, over its range in `rows`."""
    X, sign = _features(solver, rows), solver.problem.sign[rows]
    if is_sparse(X):
        X = X[:, np.unique(X.indices)]
    if not X.shape[1]:
        return 0.0
    if not is_sparse(X) or X.shape[0] * X.shape[1] < 2**22:
        X = dense(X) - dense(X[:1])
    extent = dense(X.max(axis=0) - X.min(axis=0)).ravel()
    apart = np.abs((sign * convex(weights, sign)) @ X)
    return float((apart[extent > 0] / extent[extent > 0]).max(initial=0.0))


def widest_plane(solver: Solver, tol: float) -> Plane | HullPoints | None:
    """The maximal margin, or points of the hulls that are the `SAME`.

    None where time runs out or rounding prevails.
    """
    active = np.flatnonzero(solver.problem.cost > 0)
    X, sign = _features(solver, active), solver.problem.sign[active]
    extent = dense(X.max(axis=0) - X.min(axis=0)).ravel()
    columns = np.argsort(-extent, kind="stable")[: np.count_nonzero(extent)]
    X, constant = X[:, columns], _HEAVY * extent.max()
    centre = np.median(dense(X[:63]), axis=0)
    X, offset = (X, centre) if is_sparse(X) else (X - centre, 0.0 * centre)

    tight = _TightRows(len(columns) + 1)
    entering = None
    for _ in range(_STEPS_PER_COLUMN * (len(columns) + 10)):
        if entering is None:
            weights = tight.solve()
            w, b = weights[1:], constant * weights[0]
            violation = 1 - sign * (X @ w + (b - offset @ w))
            violation[tight.rows] = 0.0
            entering = int(violation.argmax())
            shortfall = float(violation[entering])
            if shortfall <= min(tol / 10, 1e-7):
                alpha, coef = np.zeros(len(solver.problem.sign)), np.zeros(len(extent))
                alpha[active[tight.rows]], coef[columns] = tight.alpha, w
                return Plane(alpha, float(b - centre @ w), coef)
            normal = sign[entering] * np.r_[constant, dense(X[[entering]])[0] - offset]
        if solver.clock.out_of_time(shortfall):
            break

        shares, squared_rest = tight.express(normal)
        rows = np.array([entering, *tight.rows])[np.r_[True, shares < 0]]
        if np.ptp(sign[rows]) and shares.max() < math.sqrt(SAME) * -shares.min():
            witness = active[rows], np.r_[1.0, -shares[shares < 0]]
            if column_mismatch(solver, *witness) <= SAME:
                return _hull_points(solver, *witness)

        # Raise the entering row's multiplier until it is on the margin, or another's falls to 0.
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            room = np.where(shares > 0, tight.alpha / shares, math.inf)
        step = float(room.min(initial=math.inf))
        if squared_rest > 0 and shortfall <= step * squared_rest:
            tight.add(entering, normal)
            entering = None
        elif step < math.inf:
            tight.alpha = np.maximum(tight.alpha - step * shares, 0.0)
            shortfall -= step * squared_rest
            tight.remove(int(room.argmin()))
        else:
            break
    return None


class _TightRows:
    """The rows held on the margin, and a QR factorisation with their normals as columns."""

    def __init__(self, size: int) -> None:
        self.rows: list[int] = []
        self.alpha: Floats = np.empty(0)
        self._q: Any = np.eye(size)
        self._r: Any = np.empty((size, 0))

    def add(self, row: int, normal: Floats) -> None:
        self._q, self._r = qr_insert(self._q, self._r, normal, len(self.rows), "col")
        self.rows.append(row)

    def remove(self, place: int) -> None:
        self._q, self._r = qr_delete(self._q, self._r, place, which="col", overwrite_qr=True)
        self.alpha = np.delete(self.alpha, place)
        del self.rows[place]

    def solve(self) -> Floats:
        """The shortest weights that put these rows on the margin; sets their multipliers."""
        k = len(self.rows)
        along = solve_triangular(self._r[:k], np.ones(k), trans="T")
        self.alpha = np.maximum(solve_triangular(self._r[:k], along), 0.0)
        return np.asarray(self._q[:, :k] @ along)

    def express(self, normal: Floats) -> tuple[Floats, float]:
        """The combination of these rows' normals nearest to `normal`, and its squared error."""
        k, along = len(self.rows), normal @ self._q
        return solve_triangular(self._r[:k], along[:k]), float(along[k:] @ along[k:])


def _hull_points(solver: Solver, rows: Indices, weights: Floats) -> HullPoints:
    sign, X = solver.problem.sign[rows], _features(solver, rows)
    weights = convex(weights, sign)
    apart = (sign * weights) @ (X if is_sparse(X) else X - X[0])
    return HullPoints(rows, weights, float(np.linalg.norm(apart)))


def _features(solver: Solver, rows: Indices) -> Any:
    X: Any = solver.problem.X
    chosen = X[solver.problem.index[rows]]
    return sp.csr_array(chosen, dtype=np.float64) if is_sparse(X) else dense(chosen)
