"""The linear ramp-loss problem as a mixed-integer program, solved by SCIP.

    minimise  ½|w|² + Σ C_i (ξ_i + μ z_i)
    such that μ z_i - M_i (1 - z_i) ≤ u_i ≤ ξ_i + (μ + M_i) z_i
              0 ≤ ξ_i ≤ μ (1 - z_i),  z_i in {0, 1}

z_i = 1 drops row i. No M_i is guessed: `_Limits` derives them from a known solution's objective.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from rampsvm.runtime.arrays import Floats
from rampsvm.runtime.clock import Clock
from rampsvm.theory.loss import ramp_loss

GAP = 1e-5  # relative; SCIP's own tolerances allow no closer a proof
_SLOP = 1e-6  # what those tolerances could add to a bound, relative to the known objective
_LEAKY = 100.0  # an M above this lets a z that is 0 only to SCIP's tolerance hide real slack
_SETTINGS: dict[str, Any] = {
    "numerics/feastol": 1e-7,
    "nlp/disable": True,
    "conflict/enable": False,
    "branching/pscost/priority": 10**6,
}


class LinearFunction(NamedTuple):
    coef: Floats
    intercept: float


class RampProblem(NamedTuple):
    X: Floats
    sign: Floats
    cost: Floats  # positive and finite
    mu: float

    def violation(self, point: LinearFunction) -> Floats:
        return 1.0 - self.sign * (self.X @ point.coef + point.intercept)

    def objective(self, point: LinearFunction) -> float:
        loss = ramp_loss(self.violation(point), mu=self.mu)
        return float(point.coef @ point.coef / 2 + self.cost @ loss)


class _Limits(NamedTuple):
    """Bounds that hold at some global minimum, unless a constant is one.

    Its objective is at most the known one, which bounds |w| by W. It minimises the hinge problem
    on its kept rows, so each class has a support vector j, with 0 ≤ u_j ≤ μ. Any row i of that
    class has u_i within W·|x_i - x_j| of u_j.
    """

    norm: float
    intercept: float
    reach: Floats  # M: for each row, W times the distance to the farthest row of its class

    @classmethod
    def below(cls, objective: float, problem: RampProblem) -> "_Limits":
        X, sign, _, mu = problem
        norm = math.sqrt(2 * objective)
        farthest = np.empty(len(sign))
        for members in (sign < 0, sign > 0):
            farthest[members] = cdist(X[members], X[members]).max(axis=1)
        intercept = max(1.0, mu - 1) + norm * np.linalg.norm(X, axis=1).max()
        return cls(norm, intercept, norm * farthest)


def pairing_bound(problem: RampProblem, known: float) -> float:
    """A lower bound that needs no search, from disjoint pairs of near rows with opposite labels.

    A pair's violations sum to at least 2 - |w|·distance, and the loss is subadditive.
    """
    X, sign, cost, mu = problem
    distances = cdist(X[sign > 0], X[sign < 0])
    left, right = linear_sum_assignment(np.sqrt(distances))  # the root favours the nearest pairs
    pair_cost = np.minimum(cost[sign > 0][left], cost[sign < 0][right])
    norms = np.linspace(0, 1, 1001) ** 2 * math.sqrt(2 * known)
    losses = ramp_loss(2 - np.outer(norms, distances[left, right]), mu=mu) @ pair_cost
    return float((norms[:-1] ** 2 / 2 + losses[1:]).min())  # each interval of |w| at its best


def require_scip() -> Any:
    try:
        import pyscipopt
    except ImportError as error:
        raise ImportError("solve_global needs SCIP: pip install 'rampsvm[global]'") from error
    return pyscipopt


def branch_and_bound(
    problem: RampProblem,
    start: LinearFunction,
    hinge: Callable[[Floats], LinearFunction],
    clock: Clock,
) -> tuple[LinearFunction, float]:
    """The best point found in time, and a lower bound on every point.

    SCIP meets ½|w|² only by tangents, so `hinge(costs)` solves anew for the rows that it keeps.
    """
    constants = (LinearFunction(np.zeros_like(start.coef), side) for side in (-1.0, 1.0))
    best = min(start, *constants, key=problem.objective)

    # w lies in the span of the centred rows, whose principal axes are also the best-scaled basis.
    centre = problem.X.mean(axis=0)
    left, spread, axes = np.linalg.svd(problem.X - centre, full_matrices=False)
    rank = max(np.count_nonzero(spread > 1e-14 * spread[0]), 1)
    reduced = problem._replace(X=left[:, :rank] * spread[:rank])
    while True:
        known = problem.objective(best)
        better, bound = _search_below(known, reduced, clock)
        if better is not None:
            coef = better.coef @ axes[:rank]
            found = LinearFunction(coef, better.intercept - centre @ coef)
            kept = problem.violation(found) <= problem.mu
            if len(np.unique(problem.sign[kept])) == 2:
                # Up to rounding the exact solve is never worse, and only it is stationary.
                found = hinge(problem.cost * kept)
            best = min(best, found, key=problem.objective)
        # SCIP's tolerances are relative to `known`, so a much lower minimum needs a new proof.
        if problem.objective(best) > known / 2 or clock.out_of_time():
            return best, bound


def _search_below(
    known: float, problem: RampProblem, clock: Clock
) -> tuple[LinearFunction | None, float]:
    scip = require_scip()
    X, sign, cost, mu = problem
    limits = _Limits.below(known, problem)
    model = scip.Model()
    model.hideOutput()

    # w is in units of W and the objective in units of `known`, which makes SCIP's absolute
    # tolerances relative ones.
    w = [model.addVar(lb=-1, ub=1) for _ in range(X.shape[1])]
    b = model.addVar(lb=-limits.intercept, ub=limits.intercept)
    for weight in w:
        model.addCons(weight * weight <= model.addVar(ub=1, obj=1))
    for row, y, C, reach in zip(limits.norm * X, sign, cost / known, limits.reach, strict=True):
        if clock.out_of_time():
            return None, 0.0
        u = 1 - y * (scip.quicksum(map(operator.mul, w, row.tolist())) + b)
        slack, drop = model.addVar(ub=mu, obj=C), model.addVar(vtype="B", obj=mu * C)
        model.addCons(slack <= mu * (1 - drop))
        model.addCons(u <= slack + (mu + reach) * drop)
        model.addCons(u >= mu * drop - reach * (1 - drop))
        if reach > _LEAKY:
            model.addConsIndicator(u - slack <= 0, drop, activeone=False)

    # With a good start and so weak a relaxation, only the number of nodes a second matters.
    model.setHeuristics(scip.SCIP_PARAMSETTING.OFF)
    model.setSeparating(scip.SCIP_PARAMSETTING.OFF)
    model.setParams(_SETTINGS | {"limits/time": min(clock.seconds_left, 1e20)})
    model.setObjlimit(1 - _SLOP)
    model.optimizeNogil()
    if model.getStatus() == "userinterrupt":
        raise KeyboardInterrupt
    bound = known * max(min(model.getDualbound(), 1 - _SLOP) - _SLOP, 0.0)
    if not model.getNSols():
        return None, bound
    coef = limits.norm * np.array([model.getVal(weight) for weight in w])
    return LinearFunction(coef, model.getVal(b)), bound
