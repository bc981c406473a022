"""The widest margin within a budget of slack."""

import math
from dataclasses import replace
from threading import Event
from typing import Any, ClassVar

import numpy as np

from rampsvm.estimators.base import BaseSVC
from rampsvm.models.fitted import FittedModel
from rampsvm.models.fitting import fit_model
from rampsvm.models.options import FitOptions
from rampsvm.models.training import (
    REST,
    BinaryProblem,
    ClassPair,
    TrainingSet,
    class_pairs,
    costs_at,
)
from rampsvm.runtime import options as allow
from rampsvm.runtime.arrays import Floats
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers
from rampsvm.searches.budget import BudgetError, solve_budget, workable_budgets
from rampsvm.searches.hard_margin import solve_hard_margin
from rampsvm.solvers.solver import Solver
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

    _fits_on_cluster = False
    _rules: ClassVar[dict[str, allow.Allowed]] = BaseSVC._rules | {
        "budget": allow.NOT_NEGATIVE,
        "budget_per_row": allow.NOT_NEGATIVE | allow.NONE,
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

    def _fit(self, training: TrainingSet, options: FitOptions, clock: Clock) -> FittedModel:
        if self.budget and self.budget_per_row is not None:
            raise ValueError("Give budget or budget_per_row, not both.")
        costs: dict[ClassPair, float] = {}

        def solve(problem: BinaryProblem, solver: Solver) -> Certificate:
            if budget := (self.budget_per_row or self.budget) * self._unit(problem):
                certificate, costs[problem.pair] = solve_budget(solver, budget, options.tol)
                return certificate
            solver.set_costs(costs_at(math.inf, problem.weight))
            return solve_hard_margin(solver, options.tol)

        engines = options.engines(training, clock)
        try:
            model = fit_model(training, options, engines, title=type(self).__name__, solve=solve)
        except BudgetError as error:
            raise self._explained(error, training, options, clock) from None
        C = [costs.get((part.positive, part.negative), math.inf) for part in model.parts]
        margins = [part.certificate.margin for part in model.parts]
        slack, binary = self._slack(model, training), len(model.parts) == 1
        self.C_ = C[0] if binary else np.array(C)
        self.margin_ = margins[0] if binary else np.array(margins)
        self.slack_ = slack[:, 0] if binary else slack
        return model

    def _explained(
        self, error: BudgetError, training: TrainingSet, options: FitOptions, clock: Clock
    ) -> BudgetError:
        """With the range that suits every binary problem, in the units of the caller's option."""
        pairs = class_pairs(len(training.classes), options.multi_class)
        engines = options.engines(training, replace(clock, cancelled=Event()))

        def workable(pair: ClassPair, workers: Workers) -> Floats:
            problem, ends = training.problem(pair), (error.least, error.most)
            if len(pairs) > 1:
                ends = workable_budgets(problem.solver(1.0, engines, workers), options.tol)
            return np.asarray(np.divide(ends, self._unit(problem)))

        least, most = np.transpose(engines.map(workable, pairs, list(map(training.size, pairs))))
        name = "budget" if self.budget_per_row is None else "budget_per_row"
        return BudgetError(getattr(self, name), float(least.max()), float(most.min()), name)

    def _unit(self, problem: BinaryProblem) -> float:
        """The total slack that one unit of the caller's budget allows."""
        return 1.0 if self.budget_per_row is None else float(problem.weight.sum()) or 1.0

    def _slack(self, model: FittedModel, training: TrainingSet) -> Floats:
        """By row and binary problem; 0 where the row is in neither of its classes."""
        positive, negative = np.array([(part.positive, part.negative) for part in model.parts]).T
        labels = training.labels[:, None]
        violation = 1 - np.where(labels == positive, 1, -1) * model.scores(training.X, self.n_jobs)
        involved = (labels == positive) | (labels == negative) | (negative == REST)
        return np.where(involved, np.maximum(violation, 0.0), 0.0)
