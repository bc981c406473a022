"""What the kernel engine's two solvers share. `smo` explains the names."""

import math
from dataclasses import replace

import numpy as np

from rampsvm.kernels.block import KernelBlock
from rampsvm.kernels.gram import Gram
from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers
from rampsvm.solvers.conditions import DUAL, Conditions
from rampsvm.solvers.kernel.newton import newton_step
from rampsvm.solvers.kernel.smo import smo_steps, term_sizes, to_box
from rampsvm.solvers.problem import DualProblem, Solution
from rampsvm.solvers.rows import Rows
from rampsvm.solvers.solver import GAP_SHARE, Solver, Traits
from rampsvm.theory.certificate import Certificate

AIM = 0.9  # of the goal, so that rounding does not leave a solve just short of it
_PATIENCE = 20  # rounds without progress that make a stall
_NEWTON_STEPS_PER_BLOCK = 10
_VALUES_PER_CALL = 1e8  # read between two looks at the clock
# Between few free rows, scores can be off by many times the violation; but there a tighter solve
# is also cheap. So at ordinary tolerances the goal shrinks with the free rows, within limits.
_ORDINARY_TOLS, _MANY_FREE, _GOAL_SHARES = (1e-5, 1e-3), 800, (0.03, 0.6)
_BOUNDED_SHARE = 0.7  # see `expect_higher_costs`
_TIGHTENING, _TIGHTEST = 30, 1e-13


class KernelSolver(Solver):
    def __init__(
        self, problem: DualProblem, gram: Gram, clock: Clock, workers: Workers, max_iter: float
    ) -> None:
        super().__init__(clock, max_iter, problem.total)
        self._rows, self._gram, self._workers = Rows(problem), gram, workers
        self.traits = Traits(
            linear=gram.is_linear, primal=False, bounded=gram.is_bounded, definite=gram.definite
        )
        self._magnitude = gram.magnitude[problem.index]
        self._intermediate = False

    def solution(self, conditions: Conditions = DUAL) -> Solution:
        rows, solution = self._rows, self.warm_start(conditions)
        if not self.traits.linear:
            return solution
        support = rows.alpha.nonzero()[0]
        vectors, beta = rows.X[rows.index[support]], rows.sign[support] * rows.alpha[support]
        if (centre := self._gram.centre) is None:
            return replace(solution, coef=vectors.T @ beta)
        coef = beta @ np.asarray(vectors - centre)
        return replace(solution, coef=coef, intercept=self.intercept - float(coef @ centre))

    def inner_products(self, rows: Indices, columns: Indices) -> Floats:
        return self._gram.values(self._rows.index[rows], self._rows.index[columns])

    def expect_higher_costs(self, ratio: float) -> None:
        """Σα far above |w|² means that most multipliers are at their cost, and will follow it."""
        rows = self._rows
        sums = rows.score - self.intercept
        if rows.alpha.sum() > _BOUNDED_SHARE * ratio * ((rows.alpha * rows.sign) @ sums):
            rows.alpha, rows.score = ratio * rows.alpha, ratio * sums + self.intercept

    def precision_for_gap(self, certificate: Certificate, precision: float) -> float | None:
        allowed = GAP_SHARE * certificate.tol * abs(certificate.objective)
        if self.traits.linear and certificate.gap > allowed and precision > _TIGHTEST:
            return max(min(precision, certificate.residual) / _TIGHTENING, _TIGHTEST)
        return None

    def _to_box(self) -> tuple[Floats, Floats, Floats, Floats, bool]:
        rows = self._rows
        lines = rows.sign, rows.cost, rows.net_margin, rows.alpha, rows.score
        return to_box(*lines, float(self.intercept), float(rows.total))

    def _neg_gradient(self, beta: Floats, sums: Floats) -> Floats:
        """Given `sums` = Kβ."""
        rows = self._rows
        neg_gradient = rows.sign * rows.margin - sums
        return neg_gradient if rows.diagonal is None else neg_gradient - rows.diagonal * beta

    def _store(self, neg_gradient: Floats, beta: Floats, top: float, bottom: float) -> None:
        """Write a solution back to the rows, with the intercept midway between the extremes."""
        rows = self._rows
        # Where a total puts every row at its bound, the interval has only one end.
        self.intercept = (
            bottom if top == -math.inf else top if bottom == math.inf else (top + bottom) / 2
        )
        rows.alpha = np.abs(beta)
        rows.score = rows.sign * rows.net_margin - neg_gradient + self.intercept

    def _float64_error(self, alpha: Floats) -> float:
        """About how far rounding could move a support vector's score."""
        return 2.0**-52 * term_sizes(alpha, self._magnitude)

    def _rounding_prevails(self, beta: Floats, kkt_gap: float) -> bool:
        return self._float64_error(np.abs(beta)) > min(kkt_gap / 2, 1.0)

    def _goal(self, tol: float, n_free: int) -> float:
        """The KKT gap to aim for, which is twice the KKT violation."""
        if self._intermediate or not _ORDINARY_TOLS[0] <= tol <= _ORDINARY_TOLS[1]:
            return tol
        return tol * min(max(n_free / _MANY_FREE, _GOAL_SHARES[0]), _GOAL_SHARES[1])

    def _solve_block(
        self,
        K: KernelBlock,
        neg_gradient: Floats,
        start: Floats,
        low: Floats,
        high: Floats,
        target: float,
    ) -> Floats:
        """Alternate SMO, which finds the free rows, with Newton steps on them."""
        beta, current = start.copy(), neg_gradient
        for _ in range(_NEWTON_STEPS_PER_BLOCK):
            most = int(min(self.max_iter - self.n_iter, _VALUES_PER_CALL / len(beta)))
            steps, reached = smo_steps(*K, current, beta, low, high, target, most)
            self.n_iter += steps
            if reached or self.n_iter >= self.max_iter or self.clock.out_of_time():
                break
            newton_step(K, neg_gradient - K.times(beta - start), beta, low, high)
            current = neg_gradient - K.times(beta - start)
        return beta


class StallDetector:
    """A stall is where neither the KKT gap has fallen, nor the dual risen by more than rounding."""

    def __init__(self, error_at_cost: float) -> None:
        self._least_gap, self._idle = math.inf, 0
        # Where float64 could not score multipliers at their cost, a crawl towards it is a stall.
        self._fall, self._rise = (0.9, 0.05) if 1 < error_at_cost < math.inf else (1.0, 1e-13)

    def stalled(self, kkt_gap: float, gain: float, size: float) -> bool:
        progress = kkt_gap < self._fall * self._least_gap or gain > self._rise * size
        self._least_gap = min(self._least_gap, kkt_gap)
        self._idle = 0 if progress else self._idle + 1
        return self._idle > _PATIENCE
