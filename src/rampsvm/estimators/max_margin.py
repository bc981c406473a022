"""The widest margin within a budget of slack."""

import math
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval

from rampsvm.estimators.base import BaseSVC
from rampsvm.estimators.parts import Part
from rampsvm.estimators.training import REST, Contest, Problem, TrainingSet
from rampsvm.runtime.arrays import Floats
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.progress import Progress
from rampsvm.runtime.threads import Workers
from rampsvm.solvers.budget import BudgetError, solve_budget, workable_budgets
from rampsvm.solvers.engines import Engines
from rampsvm.solvers.hard_margin import solve_hard_margin
from rampsvm.solvers.seam import Solver
from rampsvm.theory.certificate import Certificate


class MaxMarginClassifier(BaseSVC):
    """The classifier with the widest margin whose total slack is within a budget.

    With no budget it is the maximal margin classifier, and raises `NotSeparableError` where the
    classes overlap. A budget that is too small or too large raises a `ValueError` with the range
    that works. The other options and attributes are those of `SVC`.

    Parameters
    ----------
    budget : float, default=0.0
        The most that Σ weight·max(1 - y·f(x), 0) may be, in each binary problem.
    budget_per_row : float or None, default=None
        The budget as a mean over the rows. Tune this one, since folds have fewer rows.
    break_ties : bool, default=True
        Settle tied votes by confidence, so that `predict` agrees with `decision_function`.

    Attributes
    ----------
    margin_ : float
        1/|w|, the distance from the boundary to either margin.
    slack_ : ndarray of shape (n_samples,)
        Each training row's slack.
    C_ : float
        A cost at which `SVC` has the same solution; `inf` for a budget of 0.

    With more than two classes, each of these has a last axis that runs over `parts_`.
    """

    budget: float
    budget_per_row: float | None

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSVC._parameter_constraints,
        "budget": [Interval(Real, 0, None, closed="left")],
        "budget_per_row": [Interval(Real, 0, None, closed="left"), None],
    }

    def __init__(
        self,
        *,
        budget: float = 0.0,
        budget_per_row: float | None = None,
        kernel: Any = "linear",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = True,
        n_jobs: int | None = None,
        max_time: float | None = None,
        multi_class: str = "ovo",
    ) -> None:
        self._keep_options(locals())

    def _engines(self, training: TrainingSet, clock: Clock) -> Engines:
        engines = super()._engines(training, clock)
        engines.n_components = None  # inherited, but no option here: the margin is the kernel's own
        return engines

    def _fit(self, training: TrainingSet) -> None:
        if self.budget and self.budget_per_row is not None:
            raise ValueError("Give budget or budget_per_row, not both.")
        self._costs: dict[Contest, float] = {}
        super()._fit(training)
        costs = [self._costs.get((part.positive, part.negative), math.inf) for part in self.parts_]
        del self._costs
        margins = [part.certificate.margin for part in self.parts_]
        slack = self._slack(training)
        binary = len(self.parts_) == 1
        self.C_ = costs[0] if binary else np.array(costs)
        self.margin_ = margins[0] if binary else np.array(margins)
        self.slack_ = slack[:, 0] if binary else slack

    def _fit_parts(
        self, training: TrainingSet, engines: Engines, pairs: list[Contest], bar: Progress | None
    ) -> list[Part]:
        def workable(contest: Contest, workers: Workers) -> tuple[float, float]:
            problem = training.problem(contest)
            least, most = workable_budgets(engines.solver(problem.rows(1.0), workers), self.tol)
            return least / self._unit(problem), most / self._unit(problem)

        try:
            return super()._fit_parts(training, engines, pairs, bar)
        except BudgetError as error:
            if len(pairs) == 1:
                unit = self._unit(training.problem(pairs[0]))
                least, most = error.least / unit, error.most / unit
            else:  # the range must suit every binary problem
                engines.clock.cancelled.clear()
                ranges = engines.map(workable, pairs, [training.size(pair) for pair in pairs])
                least, most = float(np.max(ranges, axis=0)[0]), float(np.min(ranges, axis=0)[1])
        name = "budget" if self.budget_per_row is None else "budget_per_row"
        raise BudgetError(getattr(self, name), least, most, name)

    def _fit_part(self, problem: Problem, solver: Solver, warm: bool) -> Part:
        budget = (self.budget_per_row or self.budget) * self._unit(problem)
        if budget == 0:
            return super()._fit_part(problem, solver, warm)
        certificate, self._costs[problem.contest] = solve_budget(solver, budget, self.tol)
        return Part.of(problem, solver, certificate, linear=self.kernel == "linear")

    def _solve(self, solver: Solver, warm: bool) -> Certificate:
        solver.rows.price = np.where(solver.rows.price > 0, math.inf, 0.0)
        return solve_hard_margin(solver, self.tol)

    def _unit(self, problem: Problem) -> float:
        """The total slack that one unit of the caller's budget allows."""
        return 1.0 if self.budget_per_row is None else float(problem.weight.sum()) or 1.0

    def _slack(self, training: TrainingSet) -> Floats:
        """By row and binary problem; 0 where the row is in neither of its classes."""
        positive, negative = np.array([(part.positive, part.negative) for part in self.parts_]).T
        labels = training.labels[:, None]
        violation = 1 - np.where(labels == positive, 1, -1) * self._scores(training.X)
        involved = (labels == positive) | (labels == negative) | (negative == REST)
        return np.where(involved, np.maximum(violation, 0.0), 0.0)
