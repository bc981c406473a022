"""One solver, taken from one set of costs to the next."""

import math
from typing import NamedTuple

import numpy as np

from rampsvm.estimators.folds.plan import Plan, Solution
from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.threads import Workers
from rampsvm.solvers.engines import Engines
from rampsvm.solvers.ramp import search_ramp
from rampsvm.solvers.rows import Rows

_CHEAP_EFFORT = 0.1  # the ramp search's robust starts, without its polish
_TIGHTEST = 1e-6


class Fit(NamedTuple):
    """One binary problem of one fold, solved."""

    solution: Solution
    expansion: tuple[Indices, Floats]  # the caller's rows that the model sums over, and their α
    coef: Floats | None  # with `intercept`, as they apply to the caller's features
    intercept: float
    scores: Floats | None  # of the fold's test rows, where the solver carried them
    finished: bool  # False if time ran out
    gave_up_a_class: bool


_NOTHING = np.empty(0, np.intp), np.empty(0)
UNFINISHED = Fit(Solution(*_NOTHING, 0.0, None), _NOTHING, None, 0.0, None, False, False)


class Track:
    """A problem's rows that have `weight`, and then some of the caller's rows, unlabelled."""

    def __init__(
        self,
        plan: Plan,
        number: int,
        weight: Floats,
        unlabelled: Indices,
        engines: Engines,
        workers: Workers,
    ) -> None:
        self._plan, self._problem, self._chosen = plan, plan.problems[number], weight.nonzero()[0]
        self._linear = engines.kernel.function == "linear"
        self._index = np.concatenate([plan.indices[number][self._chosen], unlabelled])
        self._tol = plan.tol
        sign = 1.0 - 2.0 * self._padded(~self._problem.positive)
        rows = Rows(plan.training.X, self._index, sign, self._padded(weight), self._twins())
        self.solver = engines.solver(rows, workers)

    def _padded(self, by_row: Floats) -> Floats:
        values = np.zeros(len(self._index))
        values[: len(self._chosen)] = by_row[self._chosen]
        return values

    def _twins(self) -> Indices | None:
        if (twin := self._problem.twin) is None:
            return None
        place, own = np.full(len(twin) + 1, -1), np.full(len(self._index), -1)
        place[self._chosen] = np.arange(len(self._chosen))
        own[: len(self._chosen)] = place[twin[self._chosen]]
        return own if (own >= 0).any() else None

    def set_prices(self, C: float, weight: Floats) -> None:
        """`weight` is by the problem's rows; 0 holds one out."""
        weight = self._padded(weight)
        self.solver.rows.price = C * weight if math.inf > C else np.where(weight > 0, C, 0.0)

    def start_from(self, solution: Solution) -> None:
        alpha = np.zeros(len(self._problem.positive))
        alpha[solution.rows] = solution.alpha
        self.solver.start_from(self._padded(alpha), solution.intercept, solution.coef)

    def stretch(self, ratio: float) -> None:
        """Scale α with C, if most multipliers are at their bound and will stay there."""
        solver, rows = self.solver, self.solver.rows
        if solver.coef is not None:
            return
        sums = rows.score - solver.intercept
        if rows.alpha.sum() > 0.7 * ratio * ((rows.alpha * rows.sign) @ sums):
            rows.alpha, rows.score = ratio * rows.alpha, ratio * sums + solver.intercept

    def solve_hinge(self, places: Indices | None) -> Fit:
        """`places` are the solver's rows to report the scores of."""
        solver, self._tol = self.solver, self._plan.tol
        while solver.solve(self._tol) and self._tol > _TIGHTEST:
            # A small C squeezes the scores together, and the tolerance must shrink with them.
            scores = solver.rows.score[: len(self._chosen)]
            wanted = self._plan.tol * (scores.max(initial=-np.inf) - scores.min(initial=np.inf))
            if wanted > self._tol / 2 or not solver.rows.alpha.any():
                break
            self._tol = max(wanted, self._tol / 100)
        return self._read(places, False)

    def solve_ramp(self, mu: float, hinge: Fit, places: Indices | None) -> Fit:
        """Search from `hinge`, the solution that the solver holds, and then return to it."""
        solver = self.solver
        if mu == math.inf:
            return hinge
        if solver.rows.violation[solver.rows.price > 0].max(initial=0.0) < min(mu, 2.0) / 2:
            return hinge  # a minimum of the ramp loss too, and no row is anywhere near the kink
        had_boundary, effort = solver.rows.alpha.any(), min(self._plan.effort, _CHEAP_EFFORT)
        solver.save("hinge of the fold")
        search_ramp(solver, mu, self._tol, effort=effort, warm=False)
        fit = self._read(places, bool(had_boundary and not solver.rows.alpha.any()))
        solver.mu, solver.rows.cancel_twins = math.inf, False
        solver.restore("hinge of the fold")
        return fit

    def _read(self, places: Indices | None, gave_up_a_class: bool) -> Fit:
        solver = self.solver
        coef, intercept = None, solver.intercept
        if self._linear and places is None:
            coef, intercept = solver.linear_model()
        alpha = solver.rows.multipliers()
        support = alpha.nonzero()[0]
        terms, factors = solver.expansion()
        own = solver.coef.copy() if self._linear and solver.coef is not None else None
        return Fit(
            Solution(self._chosen[support], alpha[support], solver.intercept, own),
            (self._index[terms], factors),
            coef if own is None else own,
            intercept,
            None if places is None else solver.rows.score[places],
            solver.stopped != "max_time" and not solver.clock.out_of_time(),
            gave_up_a_class,
        )
