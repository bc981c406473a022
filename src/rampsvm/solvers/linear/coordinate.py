"""Dual coordinate descent with shrinking (Hsieh, Chang, Lin, Keerthi and Sundararajan, 2008).

It suits many columns: a step costs one row, and no matrix is formed. The equality on Σ β is kept
by a method of multipliers. The intercept acts as the weight of a
constant column, and after each epoch takes up the imbalance that is left.
"""

import numpy as np

from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.jit import compiled_sums
from rampsvm.solvers.linear.band import row_residual
from rampsvm.solvers.linear.passes import Workspace
from rampsvm.solvers.linear.solver import NewtonSolver
from rampsvm.solvers.linear.storage import (
    Storage,
    add_row,
    add_rows,
    dot_row,
    request_row,
    row_bytes,
    squared_norm,
)
from rampsvm.theory.certificate import Stop

_PENALTY = 0.02  # the constant column's square, as a share of a row's
_OVERSHOOT = 1.4  # each step goes this far past its own minimum, which saves a third of the epochs
# After this many passes over the rows, Newton's method is quicker: with a Gram matrix, and without.
_MOST_PASSES = 25, 250
_WORTH_A_STEP = 1 / 16  # of the tolerance
_AIM, _AIM_FOR_GAP = 0.8, 0.25  # of the last aim; the latter where only the duality gap is too wide
_NUMBERS_PER_CALL = 1e8


@compiled_sums
def _run_epochs(
    X: Storage,
    index: Indices,
    centre: Floats,
    sign: Floats,
    cost: Floats,
    margin: Floats,
    diagonal: Floats | None,
    alpha: Floats,
    norms: Floats,
    order: Indices,
    weights: Floats,
    penalty: float,
    tol: float,
    budget: float,
) -> tuple[int, int, int, float]:
    """Visit the rows of `order` until none is at fault by `tol`, or `budget` visits are made.

    `weights` is (w, b, Σ β - Δ), and negative `norms` are yet to be computed. Settled rows leave
    the front of `order`. Returns how many remain, the visits, the epochs and the last violation.
    """
    d, size, visits, epochs = len(centre), len(order), 0, 0
    seed, worst = np.uint64(size), np.inf
    radius, last, noise = np.inf, 0.0, 1e-12 * alpha.sum()
    while worst > tol and visits < budget and size > 0:
        for i in range(size - 1, 0, -1):
            seed = seed * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = ((seed >> np.uint64(32)) * np.uint64(i + 1)) >> np.uint64(32)
            order[i], order[other] = order[other], order[i]
        worst, room, kept = 0.0, 0.0, 0
        for i in range(size):
            request_row(X, index[order[min(i + 2, size - 1)]])
            row = order[i]
            old, own = alpha[row], 0.0 if diagonal is None else diagonal[row]
            u = margin[row] - own * old - sign[row] * dot_row(X, index[row], centre, weights)
            residual = row_residual(u, old, cost[row])
            order[kept] = row
            kept += residual > 0 or abs(u) <= radius
            if residual > _WORTH_A_STEP * tol:
                worst = max(worst, residual)
                if norms[row] < 0:
                    norms[row] = squared_norm(X, index[row], centre)
                step = _OVERSHOOT * u / (norms[row] + own + penalty)
                alpha[row] = min(max(old + step, 0.0), cost[row])
                change = (alpha[row] - old) * sign[row]
                add_row(X, index[row], centre, change, weights)
                weights[d] += (penalty - 1) * change
                weights[d + 1] += change
            room += min(alpha[row], cost[row] - alpha[row])
        imbalance = weights[d + 1]
        stuck = abs(imbalance) > room + noise  # too much for the free rows to take up
        if stuck and imbalance * last > last * last / 2:
            penalty *= 2
        weights[d] += penalty * imbalance
        worst, last = max(worst, abs(penalty * imbalance), 2 * tol * stuck), imbalance
        radius = np.inf if stuck else worst
        visits, epochs, size = visits + size, epochs + 1, kept
    return size, visits, epochs, worst


class CoordinateSolver(NewtonSolver):
    """Tries coordinate descent, and hands over to Newton's method for good once that is slow."""

    _slow = False
    _norms: Floats | None = None

    def _search(self, tol: float, warm: bool) -> Stop | None:
        n_rows = self._totals.n_rows
        budget, aim = _MOST_PASSES[not self._width] * n_rows, tol
        while not self._slow:
            summary = self._summarise(1.0, tol)
            if self._is_solved(summary, tol, False):
                return self._centre_intercept(summary, tol)
            aim *= _AIM_FOR_GAP if summary.residual <= tol else _AIM
            work = self.work
            stop = self._visit_rows(aim, budget, min(summary.residual, 1.0))
            self._score()
            self._sum_up()
            if stop is not None:
                return stop
            budget -= self.work - work + n_rows
            self._slow, warm = budget <= 0, self._dual_sums[-1] > 0
        return super()._search(tol, warm)

    def _visit_rows(self, tol: float, budget: float, radius: float) -> Stop | None:
        rows, space = self._rows, self._rows.attached(Workspace)
        alpha, cost, violation = rows.alpha, rows.cost, rows.violation
        if self._norms is None:
            self._norms = np.full(len(alpha), -1.0)
        over = np.flatnonzero(alpha > cost)
        weights = self._dual_sums  # w is Σ βx here
        excess = (alpha[over] - cost[over]) * rows.sign[over]
        add_rows(space.X, space.index[over], space.centre, -excess, weights)
        alpha[over] = cost[over]
        weights[-2:] = self._weights[-1], weights[-2]
        resting = (alpha == 0) & (violation < -radius) | (alpha == cost) & (violation > radius)
        order = np.flatnonzero(~resting & (cost > 0))

        lines = rows.sign, cost, rows.margin, rows.diagonal, alpha, self._norms
        problem = space.X, space.index, space.centre, *lines
        per_call = _NUMBERS_PER_CALL / (row_bytes(space.X) / 4 + 30)
        worst = np.inf
        stop: Stop | None = None
        while worst > tol and budget > 0 and len(order) and stop is None:
            visits = min(budget, per_call, (self.max_iter - self.n_iter) * len(order))
            size, visits, epochs, worst = _run_epochs(
                *problem, order, weights, _PENALTY * self._variance, tol, float(visits)
            )
            order, budget = order[:size], budget - visits
            self.work += visits
            self.n_iter += epochs
            stop = self._limit_reached(worst)
        self._rebalance(weights)
        self._weights = weights[:-1].copy()
        return stop

    def _rebalance(self, weights: Floats) -> None:
        """Share what is left of Σ β - Δ among the free rows, each by its room to move."""
        rows = self._rows
        room = np.minimum(rows.alpha, rows.cost - rows.alpha)
        total = room.sum()
        if total > 0:
            rows.alpha -= rows.sign * room * min(max(weights[-1] / total, -1.0), 1.0)
