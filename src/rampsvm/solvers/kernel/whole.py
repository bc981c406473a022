"""The kernel engine for problems small enough to hold their whole matrix in float64."""

import numpy as np

from rampsvm.kernels.block import KernelBlock
from rampsvm.runtime.arrays import Floats
from rampsvm.runtime.cached import cached_property
from rampsvm.solvers.conditions import DUAL, Conditions
from rampsvm.solvers.kernel.dual import AIM, KernelSolver, StallDetector
from rampsvm.solvers.kernel.smo import extremes, make_feasible
from rampsvm.theory.certificate import Stop


class WholeSolver(KernelSolver):
    @cached_property
    def _hessian(self) -> KernelBlock:
        """K, plus the problem's diagonal."""
        rows = self._rows
        if rows.diagonal is None:
            return self._gram.block(rows.index, self._workers)
        return KernelBlock.complete(self._gram.whole(rows.index, self._workers), rows.diagonal)

    def set_costs(self, cost: Floats, diagonal: Floats | None = None) -> None:
        if diagonal is not None and self._rows.diagonal is not None:
            self._hessian = KernelBlock.complete(
                self._hessian.values, diagonal - self._rows.diagonal
            )
        super().set_costs(cost, diagonal)

    def _sums(self, beta: Floats) -> Floats:
        """Kβ."""
        sums, diagonal = self._hessian.times(beta), self._rows.diagonal
        return sums if diagonal is None else sums - diagonal * beta

    def start_from(self, alpha: Floats, intercept: float, coef: Floats | None = None) -> None:
        self._rows.alpha, self.intercept = alpha.copy(), intercept
        self._hessian.require(alpha.nonzero()[0])
        self._rows.score = self._sums(self._rows.sign * alpha) + intercept

    def refresh(self, tol: float, conditions: Conditions = DUAL) -> float:
        rows = self._rows
        rows.score = self._sums(rows.sign * rows.alpha) + self.intercept
        return self._float64_error(conditions.multipliers(rows))

    def _minimise(self, tol: float, intermediate: bool) -> Stop | None:
        self._intermediate = intermediate
        neg_gradient, beta, low, high, feasible = self._to_box()
        if not feasible:
            make_feasible(beta, neg_gradient, low, high, float(self._total))
            if self._total:  # multipliers have grown
                self._hessian.require(beta.nonzero()[0])
            neg_gradient = self._neg_gradient(beta, self._sums(beta))
        stall = StallDetector(self._float64_error(self._rows.cost))
        stop: Stop | None = "max_time" if self.clock.out_of_time() else None
        top, bottom = extremes(neg_gradient, beta, low, high)
        while top - bottom > tol and not stop:
            old_beta, old_neg_gradient = beta, neg_gradient
            target = AIM * self._goal(tol, len(beta))
            beta = self._solve_block(self._hessian, neg_gradient, beta, low, high, target)
            neg_gradient = self._neg_gradient(beta, self._sums(beta))
            top, bottom = extremes(neg_gradient, beta, low, high)
            if (kkt_gap := top - bottom) > tol:
                stop = self._limit_reached(kkt_gap / 2)
                slope = (old_neg_gradient + neg_gradient - (top + bottom)) / 2
                gain, size = float((beta - old_beta) @ slope), np.abs(beta).sum()
                if self._rounding_prevails(beta, kkt_gap) or stall.stalled(kkt_gap, gain, size):
                    stop = stop or "stalled"
        self._store(neg_gradient, beta, top, bottom)
        return stop
