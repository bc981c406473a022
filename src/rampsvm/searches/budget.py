"""The budget form: the widest margin whose total slack is within a budget.

Its solution is the cost form's, at the C whose slack spends the budget. That slack is continuous
and piecewise linear in C, and falls as C rises, so a warm-started root search finds it.
"""

import math
from contextlib import suppress
from dataclasses import replace
from decimal import ROUND_CEILING, Context
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from rampsvm.searches.hard_margin import (
    GROWTH,
    MOST_STEPS,
    ROUGH,
    TOUCHING,
    has_both_classes,
    hull_distance,
)
from rampsvm.searches.linear_margin import column_mismatch
from rampsvm.searches.nearest_points import MOST_SUPPORT, nearest_points, typical_distance
from rampsvm.solvers.rows import Rows
from rampsvm.solvers.solver import Solver
from rampsvm.theory.certificate import Certificate
from rampsvm.theory.kkt import ROUNDING

_THIN_AT_SIZE = 5e-4  # see `TOUCHING`; a step beyond this takes a large kernel problem minutes
_CLOSER = 0.01  # near the root, the tolerance is this fraction of the caller's
_MOST_REFINEMENTS = 4


class BudgetError(ValueError):
    """A budget outside the range from `least` up to, but not including, `most`.

    Both are in the units of `parameter`, and the range may be empty. `least` is NaN where
    `max_time` or `max_iter` ended the search for it.
    """

    def __init__(self, budget: float, least: float, most: float, parameter: str = "budget") -> None:
        super().__init__(budget, least, most, parameter)
        self.budget, self.least, self.most, self.parameter = budget, least, most, parameter

    def __str__(self) -> str:
        if self.least >= self.most:
            return (
                f"No {self.parameter} works: it must be at least {self.least:.6g} to allow any "
                f"boundary, but from {self.most:.6g} it allows a constant, whose margin is "
                "unbounded. Try another kernel, or SVC with a cost C."
            )
        if self.budget * (1 + ROUNDING) >= self.most:
            cause = "large: calling every row the larger class is within it, so no margin is widest"
        else:
            cause = "small: no boundary with a margin wide enough to compute has so little slack"
        fault = f"{self.parameter}={self.budget:.6g} is too {cause}."
        if math.isnan(self.least):
            return (
                f"{fault} It must be less than {self.most:.6g}; max_time or max_iter ended the "
                "search for the least that works."
            )
        least = Context(prec=5, rounding=ROUND_CEILING).create_decimal(self.least)
        return f"{fault} Use at least {float(least):g} and less than {self.most:.6g}."


class Spent(NamedTuple):
    certificate: Certificate  # of the cost form
    cost: float


class _CutShort(Exception):
    """The solver ran out of time or iterations."""


def solve_budget(solver: Solver, budget: float, tol: float) -> Spent:
    """Solve for a positive budget on Σ weight·slack, where the solver's costs are the weights."""
    if not has_both_classes(solver):
        return Spent(solver.solve_and_certify(tol), 1.0)
    path = _CostPath(solver, tol)
    if budget * (1 + ROUNDING) >= path.most:
        raise BudgetError(budget, *workable_budgets(solver, tol))
    try:
        # The least slack is itself a budget that works, and a solve only comes close to it.
        least = path.climb(budget * (1 + ROUNDING))
        if least > budget + _CLOSER * tol * min(budget, 100 * (path.most - budget)):
            raise BudgetError(budget, *path.range_from(least))
        path.spend(max(budget, least))
    except _CutShort:
        # The point may well be optimal for the cost that was being tried, but not for the budget.
        unproved = replace(
            solver.certify(tol),
            status=solver.stopped or "stalled",
            is_kkt=False,
            is_p_stationary=False,
            is_local_minimum=False,
            max_step=0.0,
        )
        return Spent(unproved, path.cost)
    return Spent(solver.certify(tol), path.cost)


def workable_budgets(solver: Solver, tol: float) -> tuple[float, float]:
    """The least budget that works and the first that is too large; equal if none works."""
    if not has_both_classes(solver):
        return 0.0, math.inf
    path = _CostPath(solver, tol)
    with suppress(_CutShort):
        return path.range_from(path.climb(0.0))
    return math.nan, path.most


class _CostPath:
    """The cost form's solutions, visited one after another."""

    def __init__(self, solver: Solver, tol: float) -> None:
        self.solver, self.tol = solver, tol
        self.weight = solver.problem.cost
        self.most = 2 * min(solver.summed(Rows.costs_by_sign))  # the slack of a constant
        self.scale = typical_distance(solver)
        self.cost = 1 / (self.scale**2 * self.weight[self.weight > 0].mean())
        self.slack = self.squared_norm = math.nan
        self.slacks: dict[float, float] = {}
        self.close: set[float] = set()  # the costs that were visited closely

    def _set_cost(self, cost: float) -> None:
        self.cost = cost
        self.solver.set_costs(cost * self.weight)

    def _visit(self, cost: float, tol: float) -> None:
        self._set_cost(cost)
        self._note(self.solver.solve_and_certify(tol))

    def _visit_closely(self, cost: float) -> None:
        """Solve until the margin is known to within the tolerance.

        A small KKT violation is not enough. At either end of the path ½|w|² is a sliver of the
        objective, so the duality gap must be small beside |w|² itself.
        """
        self._set_cost(cost)
        solver, tol = self.solver, _CLOSER * self.tol
        self._note(certificate := solver.solve_and_certify(tol))
        for _ in range(_MOST_REFINEMENTS):
            if solver.stopped or certificate.gap <= self.tol / 4 * self.squared_norm:
                break
            solver.save("close")
            solver.solve(max(min(tol, certificate.residual) / 100, 1e-14))
            if solver.stopped in (None, "stalled"):
                solver.stopped = None
                if not (finer := solver.certify(tol)).is_kkt or finer.gap >= certificate.gap:
                    solver.restore("close")
                    solver.stopped = None
                    break
                certificate = finer
            self._note(certificate)
        self.close.add(cost)

    def _note(self, certificate: Certificate) -> None:
        if self.solver.stopped in ("max_time", "max_iter"):
            raise _CutShort
        # At the hard margin, what slack there seems to be is the solver's tolerance.
        slack = 0.0 if self._is_hard() else self.solver.examine(self.tol).loss / self.cost
        self.slack = self.slacks[self.cost] = slack
        self.squared_norm = certificate.margin**-2

    def _is_hard(self) -> bool:
        """Whether no multiplier has reached its cost, so that a higher one changes nothing."""
        cost = self.solver.problem.cost
        return not np.any((self.solver.alpha >= cost) & (cost > 0))

    def _is_large(self) -> bool:
        """Whether a close solve at a high cost would be slow."""
        n_support = int(np.count_nonzero(self.solver.alpha))
        return not self.solver.traits.primal and n_support > MOST_SUPPORT

    def _is_thin(self) -> bool:
        """Whether the hulls touch, by a tolerance that this problem can reach in good time."""
        solver = self.solver
        if hull_distance(solver) > self.scale * (_THIN_AT_SIZE if self._is_large() else TOUCHING):
            return False
        if not (solver.traits.primal and solver.traits.linear):
            return True
        support = solver.alpha.nonzero()[0]
        return column_mismatch(solver, support, solver.alpha[support]) <= TOUCHING

    def range_from(self, least: float) -> tuple[float, float]:
        return self.most if least > self.most * (1 - self.tol) else float(least), self.most

    def climb(self, target: float) -> float:
        """Raise the cost until the slack is within `target` or can fall no more; return it."""
        separable = False
        self._visit(self.cost, self.tol)
        for _ in range(MOST_STEPS):
            # Any boundary within the target, however rough, shows that the target can be met.
            reachable = self.slack <= target * (1 - self.tol)
            if self.slack <= target * (1 + self.tol) and target > 0:
                self._visit_closely(self.cost)
            if self.slack <= target or self.solver.stopped:
                break
            if not (separable or reachable) and self._is_thin():
                separable = nearest_points(
                    self.solver, scale=self.scale, touching=TOUCHING * self.scale, tol=self.tol
                ).nearest
                if not separable:
                    break
                if target == 0:
                    return 0.0
            rough = self._is_large() and not reachable
            self._visit(self.cost * GROWTH, ROUGH if rough else self.tol)
        return self.slack

    def spend(self, budget: float) -> None:
        """From a cost whose slack is within the budget, move to the least such cost."""
        tol = _CLOSER * self.tol
        best = self.cost
        self.solver.save("within budget")

        def excess(cost: float) -> float:
            nonlocal best
            if cost not in self.close and cost != best:
                self._visit_closely(cost)
                if self.slack <= budget:
                    best = cost
                    self.solver.save("within budget")
                    # Spending the rest would lower ½|w|² by at most cost × the rest.
                    if 0 <= cost * (budget - self.slack) <= tol * self.squared_norm:
                        return 0.0
            return self.slacks[cost] - budget

        for _ in range(MOST_STEPS):
            high = best
            if (over := excess(high / GROWTH)) > 0:
                brentq(
                    excess, high / GROWTH, high, xtol=1e-300, rtol=max(tol / 10, 1e-15), disp=False
                )
            if over >= 0:
                break
        self._set_cost(best)
        self.solver.restore("within budget")
        self.solver.stopped = None
