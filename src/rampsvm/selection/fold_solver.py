"""One binary problem of a fold, taken from one set of costs to the next."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rampsvm.models.training import costs_at
from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.threads import Workers
from rampsvm.searches.duplicates import Duplicates
from rampsvm.searches.ramp.search import search_ramp
from rampsvm.searches.ramp.solver import RampSolver
from rampsvm.searches.ramp.state import SYMMETRIC_MU
from rampsvm.selection.validation import CrossValidation
from rampsvm.solvers.conditions import DUAL, Conditions
from rampsvm.solvers.engines import Engines
from rampsvm.solvers.problem import DualProblem, Solution, smoothing_diagonal
from rampsvm.solvers.rows import Rows

_CHEAP_EFFORT = 0.1  # the ramp search's robust starts, without its polish
_TIGHTEST, _MOST_TIGHTENING = 1e-6, 100


class FoldFit(NamedTuple):
    """One binary problem of one fold, solved."""

    start: Solution  # for another solver, by the rows of the `BinaryProblem`
    model: Solution  # by the caller's rows
    scores: Floats | None  # of the fold's test rows, where the solver carried them
    finished: bool  # False if time ran out
    gave_up_a_class: bool


_NOTHING = Solution(support=np.empty(0, np.intp), multipliers=np.empty(0), intercept=0.0)
UNFINISHED = FoldFit(_NOTHING, _NOTHING, None, False, False)


class FoldSolver:
    """Holds a problem's rows that have `weight`, and then some of the caller's, unlabelled."""

    def __init__(
        self,
        validation: CrossValidation,
        number: int,
        weight: Floats,
        unlabelled: Indices,
        engines: Engines,
        workers: Workers,
    ) -> None:
        self._validation, self._problem = validation, validation.problems[number]
        self._chosen, self._tol = weight.nonzero()[0], validation.tol
        self._index = np.concatenate([validation.indices[number][self._chosen], unlabelled])
        sign = 1.0 - 2.0 * self._padded(~self._problem.positive)
        dual = DualProblem.hinge(
            validation.training.X, self._index, sign, self._padded(weight), validation.smoothing
        )
        self.hinge = engines.solver(dual, workers)
        self.hinge.apply(Rows.attach, Duplicates(self._twins()))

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

    def set_costs(self, C: float, weight: Floats) -> None:
        """`weight` is by the problem's rows; 0 holds one out."""
        cost = costs_at(C, self._padded(weight))
        self.hinge.set_costs(cost, smoothing_diagonal(self._validation.smoothing, cost))

    def start_from(self, start: Solution) -> None:
        alpha = self._padded(start.dense(len(self._problem.positive)))
        self.hinge.start_from(alpha, start.intercept, start.coef)

    def solve_hinge(self, places: Indices | None) -> FoldFit:
        """`places` are the solver's rows to report the scores of."""
        self._tol = self._validation.tol
        self.hinge.refine(self._tol, self._tighten)
        return self._read(places, DUAL, False)

    def _tighten(self, tol: float) -> float | None:
        """A small C squeezes the scores together, and the tolerance must shrink with them."""
        scores = self.hinge.score[: len(self._chosen)]
        wanted = self._validation.tol * (scores.max(initial=-np.inf) - scores.min(initial=np.inf))
        if tol <= _TIGHTEST or wanted > tol / 2 or not self.hinge.alpha.any():
            return None
        self._tol = max(wanted, tol / _MOST_TIGHTENING)
        return self._tol

    def solve_ramp(self, mu: float, fit: FoldFit, places: Indices | None) -> FoldFit:
        """Search from `fit`, the hinge solution that the solver holds, and then return to it."""
        hinge = self.hinge
        if mu == math.inf:
            return fit
        worst = hinge.merged(max, Rows.worst_violation)
        if worst < min(mu, SYMMETRIC_MU) / 2:
            return fit  # a minimum of the ramp loss too, and no row is anywhere near the kink
        had_boundary = hinge.alpha.any()
        hinge.save("hinge of the fold")
        ramp = RampSolver(hinge, mu)
        search_ramp(ramp, self._tol, effort=min(self._validation.effort, _CHEAP_EFFORT), warm=False)
        fit = self._read(places, ramp.conditions, bool(had_boundary and not hinge.alpha.any()))
        ramp.release()
        hinge.restore("hinge of the fold")
        return fit

    def _read(self, places: Indices | None, conditions: Conditions, gave_up: bool) -> FoldFit:
        hinge = self.hinge
        start, model = hinge.warm_start(conditions), hinge.solution(conditions)
        return FoldFit(
            replace(start, support=self._chosen[start.support]),
            replace(model, support=self._index[model.support]),
            None if places is None else hinge.score[places],
            hinge.stopped != "max_time" and not hinge.clock.out_of_time(),
            gave_up,
        )
