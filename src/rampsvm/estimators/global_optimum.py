"""The global minimum of a small linear ramp-loss problem, with proof."""

import math
import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rampsvm.estimators.ramp_svc import RampSVC
from rampsvm.estimators.svc import SVC
from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.clock import Clock
from rampsvm.searches.mixed_integer import (
    GAP,
    LinearFunction,
    RampProblem,
    branch_and_bound,
    pairing_bound,
    require_scip,
)
from rampsvm.theory.certificate import Certificate
from rampsvm.theory.certify import certify
from rampsvm.theory.hyperplane import Hyperplane
from rampsvm.theory.inputs import check_positive, check_rows, check_signs, dense, row_costs

MOST_ROWS = 2000
MOST_CELLS = 2_000_000
_TOL = 1e-7


@dataclass(frozen=True, eq=False, kw_only=True)
class GlobalSolution:
    """The best f(x) = <coef, x> + intercept that was found, and how much better any can be.

    Attributes
    ----------
    objective : ½|w|² plus the ramp loss of every row.
    lower_bound : no w and b have a smaller objective, to within SCIP's floating-point tolerances.
    outliers : the rows with u > μ.
    certificate : the local optimality conditions at this point.
    """

    coef: Floats
    intercept: float
    objective: float
    lower_bound: float
    outliers: Indices
    certificate: Certificate

    @property
    def gap(self) -> float:
        """The fraction of the objective that a better solution could still save."""
        return 1 - self.lower_bound / self.objective

    @property
    def is_optimal(self) -> bool:
        """Whether this is proved to be the global minimum, to a relative 1e-5."""
        return self.gap <= GAP

    @property
    def hyperplane(self) -> Hyperplane:
        return Hyperplane(self.coef, self.intercept)

    def __str__(self) -> str:
        if self.is_optimal:
            return f"The global minimum, proved: objective {self.objective:.6g}."
        return (
            f"The best found: objective {self.objective:.6g}. The global minimum is at least "
            f"{self.lower_bound:.6g}, which leaves a gap of {100 * self.gap:.3g}%."
        )


def solve_global(
    X: Any,
    y: ArrayLike,
    *,
    C: float = 1.0,
    mu: float = 2.0,
    sample_weight: ArrayLike | None = None,
    max_time: float | None = 60.0,
) -> GlobalSolution:
    """Minimise the linear ramp-loss objective globally, by branch and bound from `RampSVC`.

    Needs `pip install 'rampsvm[global]'`. The problem is NP-hard: expect a proof for some tens
    of rows, and beyond that the best solution with a lower bound that may be far below it.

    Parameters
    ----------
    X, y : at most 2,000 rows and 2,000,000 cells, and two labels of which the greater is +1.
    C, mu, sample_weight : as for `RampSVC`; `C` must be finite.
    max_time : seconds, or None to run until the proof is complete.
    """
    clock = Clock.starting_now(None if max_time is None else check_positive("max_time", max_time))
    C, mu = check_positive("C", C, finite=True), check_positive("mu", mu)
    X = check_rows(X)
    if X.shape[0] > MOST_ROWS or math.prod(X.shape) > MOST_CELLS:
        raise ValueError(
            f"solve_global takes at most {MOST_ROWS:,} rows and {MOST_CELLS:,} cells, not "
            f"{X.shape[0]:,} × {X.shape[1]:,}. Use RampSVC(kernel='linear')."
        )
    X = dense(X)
    sign, cost = check_signs(y, len(X)), row_costs(C, sample_weight, len(X))
    rows = np.flatnonzero(cost)
    problem = RampProblem(X[rows], sign[rows], cost[rows], mu)
    if len(np.unique(problem.sign)) < 2:
        raise ValueError("y must hold two classes among the rows of positive weight, not 1.")
    require_scip()

    best, bound = _search(problem, max_time, clock)
    objective = problem.objective(best)
    return GlobalSolution(
        coef=best.coef,
        intercept=float(best.intercept),
        objective=objective,
        lower_bound=min(bound, objective),
        outliers=rows[problem.violation(best) > mu + _TOL],
        certificate=certify(X, sign, *best, mu=mu, sample_weight=cost, tol=100 * _TOL),
    )


def _search(
    problem: RampProblem, max_time: float | None, clock: Clock
) -> tuple[LinearFunction, float]:
    def fit(model: SVC | RampSVC, costs: Floats) -> LinearFunction:
        # These fits are only candidates: the result has its own certificate.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            model.fit(problem.X, problem.sign, sample_weight=costs)
        # At a large C it pays to lift the rows that the tolerance left just short of the margin.
        points = (
            LinearFunction(k * model.coef_[0], k * model.intercept_[0]) for k in (1, 1 + _TOL)
        )
        return min(points, key=problem.objective)

    hinge = SVC(kernel="linear", tol=_TOL, max_time=max_time)
    ramp = RampSVC(kernel="linear", mu=problem.mu, tol=_TOL, max_time=max_time)
    best = min((fit(model, problem.cost) for model in (ramp, hinge)), key=problem.objective)
    known = problem.objective(best)

    # A solution either pays for an outlier, or has its hinge loss, which the dual bounds.
    dual = hinge.certificate_.objective - hinge.certificate_.gap
    bound = max(min(dual, problem.mu * problem.cost.min()), pairing_bound(problem, known))
    if bound >= known * (1 - GAP) or problem.mu == math.inf or clock.out_of_time():
        return best, bound
    best, searched = branch_and_bound(problem, best, partial(fit, hinge), clock)
    return best, max(bound, searched)
