"""What the kernel engine's two solvers share. `loops` explains the names."""

import math
from typing import Any

import numpy as np

from rampsvm.kernels.block import Block
from rampsvm.kernels.gram import Gram
from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers
from rampsvm.solvers.kernel.loops import pair_steps, term_sizes
from rampsvm.solvers.kernel.newton import newton_step
from rampsvm.solvers.rows import Rows
from rampsvm.solvers.seam import Solver
from rampsvm.theory.certificate import Stop

PATIENCE = 20  # rounds without progress that make a stall


class DualSolver(Solver):
    def __init__(
        self, rows: Rows, gram: Gram, clock: Clock, workers: Workers, max_iter: float = math.inf
    ) -> None:
        super().__init__(clock, max_iter)
        self.rows, self.gram, self.workers = rows, gram, workers
        self.definite = gram.definite
        self._magnitude = gram.magnitude[rows.index]

    def linear_model(self) -> tuple[Floats, float]:
        support = self.rows.alpha.nonzero()[0]
        X: Any = self.rows.X
        vectors, beta = X[self.rows.index[support]], (self.rows.sign * self.rows.alpha)[support]
        if (centre := self.gram.centre) is None:
            return vectors.T @ beta, self.intercept
        coef = beta @ np.asarray(vectors - centre)
        return coef, self.intercept - float(coef @ centre)

    def inner_products(self, rows: Indices, columns: Indices) -> Floats:
        return self.gram.values(self.rows.index[rows], self.rows.index[columns])

    def _float64_error(self, alpha: Floats) -> float:
        """About how far rounding could move a support vector's score."""
        return 2.0**-52 * term_sizes(alpha, self._magnitude)

    def _goal(self, tol: float, n_free: int) -> float:
        """The spread to aim for, which is twice the KKT violation.

        Between few free rows, scores can be off by many times the violation; but there a tighter
        solve is also cheap. Rough solves and the ramp search's rounds do without.
        """
        if tol > 1e-3 or tol < 1e-5 or self.mu < math.inf:
            return tol
        return tol * min(max(n_free / 800, 0.03), 0.6)

    def _limit_reached(self, spread: float) -> Stop | None:
        if self.n_iter >= self.max_iter:
            return "max_iter"
        if self.clock.out_of_time(spread / 2):
            return "max_time"
        return None if spread < math.inf else "stalled"

    def _solve_block(
        self, K: Block, pull: Floats, start: Floats, low: Floats, high: Floats, target: float
    ) -> Floats:
        """Alternate pairwise steps, which find the free rows, with Newton steps on them."""
        beta, now = start.copy(), pull
        for _ in range(10):
            most = int(min(self.max_iter - self.n_iter, 1e8 / len(beta)))
            steps, reached = pair_steps(*K, now, beta, low, high, target, most)
            self.n_iter += steps
            if reached or self.n_iter >= self.max_iter or self.clock.out_of_time():
                break
            newton_step(K, pull - K.times(beta - start), beta, low, high)
            now = pull - K.times(beta - start)
        return beta

    def _settle(self, pull: Floats, beta: Floats, top: float, bottom: float) -> None:
        """Write a solution back to the rows, with the intercept midway between the extremes."""
        self.intercept = (top + bottom) / 2
        self.rows.alpha, self.rows.score = np.abs(beta), self.rows.sign - pull + self.intercept


class Headway:
    """Tells a stall: neither has the spread fallen, nor the dual risen by more than rounding."""

    def __init__(self, error_at_cost: float) -> None:
        self._least_spread, self._idle = math.inf, 0
        # Where float64 could not score multipliers at their cost, a crawl towards it is a stall.
        self._fall, self._rise = (0.9, 0.05) if 1 < error_at_cost < math.inf else (1.0, 1e-13)

    def stalled(self, spread: float, gain: float, size: float) -> bool:
        progress = spread < self._fall * self._least_spread or gain > self._rise * size
        self._least_spread = min(self._least_spread, spread)
        self._idle = 0 if progress else self._idle + 1
        return self._idle > PATIENCE
