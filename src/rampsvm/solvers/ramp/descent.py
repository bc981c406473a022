"""Descent: solve the hinge problem on the kept rows, drop those above a level, and repeat."""

import math
from typing import NamedTuple

from rampsvm.runtime.arrays import Floats, Indices, Mask
from rampsvm.runtime.jit import compiled_sums
from rampsvm.solvers.rows import Rows
from rampsvm.solvers.seam import Solver

_MOST_ROUNDS = 1000  # each lowers the objective, so only rounding could use them up


class Tally(NamedTuple):
    """Sums over the rows with a price."""

    loss: float
    squared_norm: float  # Σ αy(f - b)
    crossed: float  # rows that were on the wrong side of the level


def sort_rows(rows: Rows, level: float, band: float, mu: float, intercept: float) -> Tally:
    """Keep the rows with u below `level` and drop those above.

    Rows within `band` of it stay as they are; if that is negative they change sides.
    """
    lines = rows.sign, rows.score, rows.alpha, rows.price, rows.price - rows.cancelled
    return Tally(*_sort_rows(*lines, rows.kept, level, band, mu, intercept))


@compiled_sums
def _sort_rows(
    sign: Floats,
    score: Floats,
    alpha: Floats,
    price: Floats,
    stake: Floats,
    kept: Mask,
    level: float,
    band: float,
    mu: float,
    intercept: float,
) -> tuple[float, float, float]:
    loss = squared_norm = crossed = 0.0
    for i in range(len(sign)):
        u = 1 - sign[i] * score[i]
        loss += price[i] * min(max(u, 0.0), mu)
        squared_norm += alpha[i] * sign[i] * (score[i] - intercept)
        keep = u <= (level + band if kept[i] else level - band)
        crossed += (keep != kept[i]) & (stake[i] > 0)
        kept[i] = keep
    return loss, squared_norm, crossed


def cross(rows: Rows, chosen: Indices) -> None:
    """Move these rows, numbered among all blocks, to the other side of the kink."""
    own = chosen - rows.first_row
    rows.kept[own[(own >= 0) & (own < len(rows.kept))]] ^= True


def regroup(solver: Solver, level: float, band: float = 0.0) -> tuple[float, int]:
    """Sort the rows about `level`. Returns the ramp objective and how many rows crossed."""
    tallies = solver.each(sort_rows, level, band, solver.mu, solver.intercept)
    loss, squared_norm, crossed = map(sum, zip(*tallies, strict=True))
    if solver.coef is not None:
        squared_norm = float(solver.coef @ solver.coef)
    return squared_norm / 2 + loss, int(crossed)


def objective(solver: Solver) -> float:
    """The ramp objective, by the scores as they stand."""
    return regroup(solver, solver.mu, math.inf)[0]


def descend(solver: Solver, tol: float) -> float:
    """Go down to a KKT point, or until `solver.stopped` is set. Returns the objective.

    A row crosses the kink only if it is clearly beyond it. So each round is a real gain, and rows
    that are tied there cannot make the rounds cycle.
    """
    for _ in range(_MOST_ROUNDS):
        finished = solver.solve(tol)
        value, crossed = regroup(solver, solver.mu, tol / 2)
        if not (finished and crossed):
            return value
    solver.stopped = "stalled"
    return value
