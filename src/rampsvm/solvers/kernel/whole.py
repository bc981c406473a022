"""The kernel engine for problems small enough to hold their whole matrix in float64."""

import numpy as np

from rampsvm.kernels.block import Block
from rampsvm.runtime.arrays import Floats
from rampsvm.runtime.cached import cached_property
from rampsvm.solvers.kernel.dual import DualSolver, Headway
from rampsvm.solvers.kernel.loops import extremes, make_feasible, to_box
from rampsvm.theory.certificate import Stop


class WholeSolver(DualSolver):
    @cached_property
    def _matrix(self) -> Block:
        return self.gram.block(self.rows.index, self.workers)

    def start_from(self, alpha: Floats, intercept: float, coef: Floats | None = None) -> None:
        self.rows.alpha, self.intercept = alpha.copy(), intercept
        self._matrix.require(alpha.nonzero()[0])
        self.rows.score = self._matrix.times(self.rows.sign * alpha) + intercept

    def refresh(self, tol: float) -> None:
        self.rows.score = self._matrix.times(self.rows.sign * self.rows.alpha) + self.intercept
        self.score_error = self._float64_error(self.rows.multipliers())

    def _minimise(self, tol: float) -> Stop | None:
        rows, cost = self.rows, self.rows.cost
        pull, beta, low, high, feasible = to_box(
            rows.sign, cost, rows.alpha, rows.score, self.intercept
        )
        if not feasible:
            make_feasible(beta, pull, low, high)
            pull = rows.sign - self._matrix.times(beta)
        headway = Headway(self._float64_error(cost))
        stop: Stop | None = "max_time" if self.clock.out_of_time() else None
        top, bottom = extremes(pull, beta, low, high)
        while top - bottom > tol and not stop:
            before, pulled = beta, pull
            beta = self._solve_block(
                self._matrix, pull, beta, low, high, 0.9 * self._goal(tol, len(beta))
            )
            pull = rows.sign - self._matrix.times(beta)
            top, bottom = extremes(pull, beta, low, high)
            if (spread := top - bottom) > tol:
                stop, alpha = self._limit_reached(spread), np.abs(beta)
                gain = float((beta - before) @ (pulled + pull - (top + bottom))) / 2
                error = self._float64_error(alpha)
                if error > min(spread / 2, 1.0) or headway.stalled(spread, gain, alpha.sum()):
                    stop = stop or "stalled"
        self._settle(pull, beta, top, bottom)
        return stop
