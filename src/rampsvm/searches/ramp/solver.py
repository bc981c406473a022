"""The ramp loss as a hinge problem on the rows that are kept."""

import math

import numpy as np

from rampsvm.runtime.arrays import Floats, Indices, Mask
from rampsvm.runtime.jit import compiled_sums
from rampsvm.searches.ramp.state import RampConditions, RampRows
from rampsvm.solvers.rows import Rows
from rampsvm.solvers.solver import Solver
from rampsvm.theory.certificate import Certificate
from rampsvm.theory.kkt import KKTSums


class RampSolver:
    """Steers the costs of a `hinge` solver until `release`. At first every row is kept."""

    def __init__(self, hinge: Solver, mu: float) -> None:
        self.hinge, self.mu, self.conditions = hinge, mu, RampConditions(mu)
        hinge.apply(_begin, mu)

    def release(self) -> None:
        self.hinge.apply(_release)

    def solve(self, tol: float) -> bool:
        """Solve the hinge problem on the kept rows. False if it fell short."""
        hinge = self.hinge
        hinge.apply(_charge_kept)
        finished = hinge.solve(tol, intermediate=True)
        if hinge.is_constant:  # far enough out that a dropped class stays beyond the kink
            hinge.become_constant(hinge.intercept * max(self.mu, 1.0))
        return finished

    def reassign(self, level: float, band: float = 0.0, momentum: float = 0.0) -> tuple[float, int]:
        """Keep the rows with a violation below `level`, and drop those above it.

        Rows within `band` of the level stay as they are or, if that is negative, change sides.
        Scores are first carried on by `momentum` times their last move. Returns the ramp
        objective, and how many rows crossed.
        """
        numbers = level, band, momentum, self.mu, self.hinge.intercept
        loss, dual_norm, crossed = self.hinge.summed(_reassign, *numbers)
        primal_norm = self.hinge.weight_terms()[0]
        return float((dual_norm if primal_norm is None else primal_norm) / 2 + loss), int(crossed)

    def objective(self) -> float:
        """By the scores as they stand."""
        return self.reassign(self.mu, math.inf)[0]

    def place(self, chosen: Indices, kept: bool) -> int:
        """Keep or drop these rows, which are numbered among all blocks. Returns how many moved."""
        return int(self.hinge.summed(_place, chosen, kept))

    def examine(self, tol: float) -> KKTSums:
        return self.hinge.examine(tol, self.conditions)

    def certify(self, tol: float) -> Certificate:
        return self.hinge.certify(tol, self.conditions)

    def save(self, name: str) -> None:
        self.hinge.save(name)
        self.hinge.apply(_save, name)

    def restore(self, name: str) -> None:
        self.hinge.restore(name)
        self.hinge.apply(_restore, name)


def _begin(rows: Rows, mu: float) -> None:
    assert (rows.margin == 1).all(), "this ramp loss is a classifier's"
    rows.attach(RampRows(rows, mu))


def _release(rows: Rows) -> None:
    rows.cost = rows.attached(RampRows).full_cost


def _charge_kept(rows: Rows) -> None:
    ramp = rows.attached(RampRows)
    rows.cost = ramp.net_cost * ramp.kept


def _save(rows: Rows, name: str) -> None:
    ramp = rows.attached(RampRows)
    ramp.saved[name] = ramp.kept.copy()


def _restore(rows: Rows, name: str) -> None:
    ramp = rows.attached(RampRows)
    ramp.kept = ramp.saved[name].copy()
    _charge_kept(rows)


def _place(rows: Rows, chosen: Indices, kept: bool) -> int:
    ramp, own = rows.attached(RampRows), rows.own(chosen)
    moved = int(np.count_nonzero(ramp.kept[own] != kept))
    ramp.kept[own] = kept
    return moved


def _reassign(rows: Rows, *numbers: float) -> tuple[float, float, float]:
    ramp = rows.attached(RampRows)
    lines = rows.sign, rows.score, ramp.last_score, rows.alpha, ramp.full_cost, ramp.net_cost
    return _reassign_and_sum(*lines, rows.diagonal, ramp.kept, *map(float, numbers))


@compiled_sums
def _reassign_and_sum(
    sign: Floats,
    score: Floats,
    last_score: Floats,
    alpha: Floats,
    full_cost: Floats,
    net_cost: Floats,
    diagonal: Floats | None,
    kept: Mask,
    level: float,
    band: float,
    momentum: float,
    mu: float,
    intercept: float,
) -> tuple[float, float, float]:
    """Overwrites `kept` and `last_score`."""
    loss = squared_norm = crossed = 0.0
    for i in range(len(sign)):
        own = 0.0 if diagonal is None else diagonal[i] * alpha[i]
        loss += full_cost[i] * min(max(1 - own - sign[i] * score[i], 0.0), mu) + own * alpha[i] / 2
        squared_norm += alpha[i] * sign[i] * (score[i] - intercept)
    for i in range(len(sign)):
        ahead = score[i] + momentum * (score[i] - last_score[i])
        own = 0.0 if diagonal is None else diagonal[i] * alpha[i]
        keep = 1 - own - sign[i] * ahead <= (level + band if kept[i] else level - band)
        crossed += (keep != kept[i]) & (net_cost[i] > 0)
        kept[i], last_score[i] = keep, score[i]
    return loss, squared_norm, crossed
