"""Dual coordinate descent, for many columns: a step costs one row, and no matrix is formed.

The constraint Σ yα = 0 is kept by a method of multipliers. The intercept acts as the weight of a
constant column, and after each epoch takes up the imbalance that is left.
"""

import numpy as np

from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.jit import compiled_sums
from rampsvm.solvers.linear.solver import NewtonSolver
from rampsvm.solvers.linear.storage import (
    Table,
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
_NUMBERS_PER_CALL = 1e8


@compiled_sums
def _run_epochs(
    X: Table,
    index: Indices,
    centre: Floats,
    sign: Floats,
    cost: Floats,
    alpha: Floats,
    norms: Floats,
    order: Indices,
    weights: Floats,
    penalty: float,
    tol: float,
    budget: float,
) -> tuple[int, int, int, float]:
    """Visit the rows of `order` until none is at fault by `tol`, or `budget` visits are made.

    `weights` is (w, b, Σ yα), and negative `norms` are yet to be computed. Rows that settle leave
    the front of `order`. Returns how many remain, the visits, the epochs and the last violation.
    """
    d, size, visits, epochs = len(centre), len(order), 0, 0
    seed, worst = np.uint64(size), np.inf
    reach, last, noise = np.inf, 0.0, 1e-12 * alpha.sum()
    while worst > tol and visits < budget and size > 0:
        for i in range(size - 1, 0, -1):
            seed = seed * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = ((seed >> np.uint64(32)) * np.uint64(i + 1)) >> np.uint64(32)
            order[i], order[other] = order[other], order[i]
        worst, room, kept = 0.0, 0.0, 0
        for i in range(size):
            request_row(X, index[order[min(i + 2, size - 1)]])
            row = order[i]
            u, old = 1 - sign[row] * dot_row(X, index[row], centre, weights), alpha[row]
            fault = max(u if old < cost[row] else 0.0, -u if old > 0 else 0.0)
            order[kept] = row
            kept += fault > 0 or abs(u) <= reach
            if fault > tol / 16:
                worst = max(worst, fault)
                if norms[row] < 0:
                    norms[row] = squared_norm(X, index[row], centre)
                alpha[row] = min(max(old + _OVERSHOOT * u / (norms[row] + penalty), 0.0), cost[row])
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
        reach = np.inf if stuck else worst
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
            survey = self._survey(1.0, tol)
            if self._is_solved(survey, tol, 0.0):
                return self._centre_intercept(survey, tol)
            aim *= 0.25 if survey.residual <= tol else 0.8
            work = self.work
            stop = self._visit_rows(aim, budget, min(survey.residual, 1.0))
            self._score()
            self._sum_up()
            if stop is not None:
                return stop
            budget -= self.work - work + n_rows
            self._slow, warm = budget <= 0, self._pull[-1] > 0
        return super()._search(tol, warm)

    def _visit_rows(self, tol: float, budget: float, reach: float) -> Stop | None:
        rows, block = self.rows, self.rows.engine
        alpha, cost, violation = rows.alpha, block.cost, rows.violation
        if self._norms is None:
            self._norms = np.full(len(alpha), -1.0)
        over = np.flatnonzero(alpha > cost)
        weights = self._pull  # w is Σ αyx here
        excess = (alpha[over] - cost[over]) * rows.sign[over]
        add_rows(block.X, block.index[over], block.centre, -excess, weights)
        alpha[over] = cost[over]
        weights[-2:] = self._weights[-1], weights[-2]
        resting = (alpha == 0) & (violation < -reach) | (alpha == cost) & (violation > reach)
        order = np.flatnonzero(~resting & (cost > 0))

        problem = block.X, block.index, block.centre, rows.sign, cost, alpha, self._norms
        per_call = _NUMBERS_PER_CALL / (row_bytes(block.X) / 4 + 30)
        worst = np.inf
        stop: Stop | None = None
        while worst > tol and budget > 0 and len(order) and stop is None:
            visits = min(budget, per_call, (self.max_iter - self.n_iter) * len(order))
            size, visits, epochs, worst = _run_epochs(
                *problem, order, weights, _PENALTY * self._spread, tol, float(visits)
            )
            order, budget = order[:size], budget - visits
            self.work += visits
            self.n_iter += epochs
            stop = self._limit_reached(worst)
        self._rebalance(weights)
        self._weights = weights[:-1].copy()
        return stop

    def _rebalance(self, weights: Floats) -> None:
        """Share what is left of Σ yα among the free rows, each by its room to move."""
        rows, block = self.rows, self.rows.engine
        room = np.minimum(rows.alpha, block.cost - rows.alpha)
        total = room.sum()
        if total > 0:
            rows.alpha -= rows.sign * room * min(max(weights[-1] / total, -1.0), 1.0)
