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

from rampsvm.solvers.hard_margin import GROWTH, MOST_STEPS, TOUCHING, hull_distance
from rampsvm.solvers.nearest_points import MOST_SUPPORT, nearest_points, typical_distance
from rampsvm.solvers.seam import Solver
from rampsvm.theory.certificate import Certificate

_THIN_AT_SIZE = 3e-4  # see `TOUCHING`; beyond this a large kernel problem takes minutes
_CLOSER = 0.01  # near the root, the tolerance is this fraction of the caller's


class BudgetError(ValueError):
    """A budget outside the range from `least` up to, but not including, `most`.

    Both are in the units of `parameter`, and the range may be empty.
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
        if self.budget >= self.least:
            cause = "large: calling every row the larger class is within it, so no margin is widest"
        else:
            cause = "small: no boundary with a margin wide enough to compute has so little slack"
        least = Context(prec=5, rounding=ROUND_CEILING).create_decimal(self.least)
        return (
            f"{self.parameter}={self.budget:.6g} is too {cause}. "
            f"Use at least {float(least):g} and less than {self.most:.6g}."
        )


class Spent(NamedTuple):
    certificate: Certificate  # of the cost form
    cost: float


class _CutShort(Exception):
    """The solver ran out of time or iterations."""


def solve_budget(solver: Solver, budget: float, tol: float) -> Spent:
    """Solve for a positive budget on Σ weight·slack, where the solver's prices are the weights."""
    if not solver.rows.class_costs().all():
        return Spent(solver.solve_and_certify(tol), 1.0)
    path = _Path(solver, tol)
    # The least slack is itself a budget that works, and a solve only comes close to it.
    allowed = budget * (1 + _CLOSER * tol)
    if allowed >= path.most:
        raise BudgetError(budget, *workable_budgets(solver, tol))
    try:
        if (least := path.climb(allowed)) > allowed:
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
    if not solver.rows.class_costs().all():
        return 0.0, math.inf
    path = _Path(solver, tol)
    with suppress(_CutShort):
        return path.range_from(path.climb(0.0))
    return path.range_from(min(path.slacks.values(), default=0.0))


class _Path:
    """The cost form's solutions, visited one after another."""

    def __init__(self, solver: Solver, tol: float) -> None:
        self.solver, self.tol = solver, tol
        self.weight = solver.rows.price
        self.most = 2 * float(solver.rows.class_costs().min())  # the slack of a constant
        self.scale = typical_distance(solver)
        self.cost = 1 / (self.scale**2 * self.weight[self.weight > 0].mean())
        self.slack = self.squared_norm = math.nan
        self.slacks: dict[float, float] = {}

    def _price(self, cost: float) -> None:
        self.cost, self.solver.rows.price = cost, cost * self.weight

    def _visit(self, cost: float, tol: float) -> None:
        self._price(cost)
        certificate = self.solver.solve_and_certify(tol)
        if self.solver.stopped in ("max_time", "max_iter"):
            raise _CutShort
        # At the hard margin, what slack there seems to be is the solver's tolerance.
        slack = 0.0 if self._is_hard() else self.solver.examine(tol).loss / cost
        self.slack = self.slacks[cost] = slack
        self.squared_norm = certificate.margin**-2

    def _is_hard(self) -> bool:
        """Whether no multiplier has reached its price, so that a higher one changes nothing."""
        rows = self.solver.rows
        return not np.any((rows.alpha >= rows.price) & (rows.price > 0))

    def _is_thin(self) -> bool:
        """Whether the hulls touch, by a tolerance that this problem can reach in good time."""
        quick = (
            self.solver.coef is not None or np.count_nonzero(self.solver.rows.alpha) <= MOST_SUPPORT
        )
        return hull_distance(self.solver) <= self.scale * (TOUCHING if quick else _THIN_AT_SIZE)

    def range_from(self, least: float) -> tuple[float, float]:
        return self.most if least > self.most * (1 - self.tol) else least, self.most

    def climb(self, target: float) -> float:
        """Raise the cost until the slack is within `target` or can fall no more; return it."""
        separable = False
        self._visit(self.cost, self.tol)
        for _ in range(MOST_STEPS):
            if target < self.slack < target * (1 + self.tol):
                self._visit(self.cost, _CLOSER * self.tol)
            if self.slack <= target or self.solver.stopped:
                break
            if not separable and self._is_thin():
                separable = nearest_points(
                    self.solver, scale=self.scale, touching=TOUCHING * self.scale, tol=self.tol
                ).nearest
                if not separable:
                    break
                if target == 0:
                    return 0.0
            self._visit(self.cost * GROWTH, self.tol)
        return self.slack

    def spend(self, budget: float) -> None:
        """From a cost whose slack is within the budget, move to the least such cost."""
        tol = _CLOSER * self.tol
        best = self.cost
        self.solver.save("within budget")

        def excess(cost: float) -> float:
            nonlocal best
            if cost not in self.slacks:
                self._visit(cost, tol)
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
        self._price(best)
        self.solver.restore("within budget")
        self.solver.stopped = None
