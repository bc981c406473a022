"""Descent: solve the hinge problem on the kept rows, drop those above a level, and repeat."""

import math

from rampsvm.runtime.arrays import Floats, Indices, Mask
from rampsvm.runtime.jit import compiled_sums
from rampsvm.solvers.rows import Rows
from rampsvm.solvers.seam import Solver

_MOST_ROUNDS = 1000  # each lowers the objective, so only rounding could use them up
_MOST_INDEFINITE_ROUNDS = 50
_MOMENTUM = 0.7


def descend(solver: Solver, tol: float) -> float:
    """Go down to a KKT point, or until `solver.stopped` is set. Returns the objective.

    A row crosses the kink only if it is clearly beyond it. So each round is a real gain, and rows
    that are tied there cannot make the rounds cycle. An indefinite kernel can; then the
    objective is given as infinite.
    """
    indefinite = solver.definite is False
    for _ in range(_MOST_INDEFINITE_ROUNDS if indefinite else _MOST_ROUNDS):
        finished = solver.solve(tol)
        value, crossed = regroup(solver, solver.mu, tol / 2)
        if not (finished and crossed):
            return value
    if indefinite:
        return math.inf
    solver.stopped = "stalled"
    return value


def coast(solver: Solver, tol: float, rival: float = math.inf) -> float:
    """Get near a minimum in fewer rounds, sorting the rows by where their scores are heading.

    Rows tied on the kink are dropped: thousands of them can hold a plateau of f at ±1.
    Gives up once it looks unlikely to end clearly below `rival`. Returns the objective.
    """
    last, streak, setbacks = math.inf, 0, 0
    while True:
        momentum = _MOMENTUM * min(streak / 3, 1.0)
        value, crossed = regroup(solver, solver.mu - tol, tol / 2, momentum)
        if value >= rival and value - 3 * (last - value) > 0.998 * rival:
            return value
        gained = value < last * (1 - 1e-6)
        last, streak, setbacks = value, gained * (streak + 1), setbacks + (not gained)
        if solver.stopped or not crossed or setbacks == 3:
            return value
        solver.solve(tol if streak > 1 or rival == math.inf else 10 * tol)


def regroup(
    solver: Solver, level: float, band: float = 0.0, momentum: float = 0.0
) -> tuple[float, int]:
    """Keep the rows with u below `level` and drop those above it.

    Rows within `band` of the level stay as they are or, if that is negative, change sides. Scores
    are first carried on by `momentum` times their last move. Returns the ramp objective, and how
    many rows crossed.
    """
    sums = solver.each(_sort_rows, level, band, momentum, solver.mu, solver.intercept)
    loss, squared_norm, crossed = map(sum, zip(*sums, strict=True))
    w = solver.coef
    return (squared_norm if w is None else float(w @ w)) / 2 + loss, int(crossed)


def objective(solver: Solver) -> float:
    """The ramp objective, by the scores as they stand."""
    return regroup(solver, solver.mu, math.inf)[0]


def place(rows: Rows, chosen: Indices, kept: bool) -> int:
    """Keep or drop these rows, which are numbered among all blocks. Returns how many changed."""
    own = chosen - rows.first_row
    own = own[(own >= 0) & (own < len(rows.kept))]
    changed = int((rows.kept[own] != kept).sum())
    rows.kept[own] = kept
    return changed


def _sort_rows(rows: Rows, *numbers: float) -> tuple[float, float, float]:
    stake = rows.price - rows.cancelled if rows.twin is not None else rows.price
    lines = rows.sign, rows.score, rows.last_score, rows.alpha, rows.price, stake
    return _sort_and_sum(*lines, rows.kept, *map(float, numbers))


@compiled_sums
def _sort_and_sum(
    sign: Floats,
    score: Floats,
    last_score: Floats,
    alpha: Floats,
    price: Floats,
    stake: Floats,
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
        loss += price[i] * min(max(1 - sign[i] * score[i], 0.0), mu)
        squared_norm += alpha[i] * sign[i] * (score[i] - intercept)
    for i in range(len(sign)):
        ahead = score[i] + momentum * (score[i] - last_score[i])
        keep = 1 - sign[i] * ahead <= (level + band if kept[i] else level - band)
        crossed += (keep != kept[i]) & (stake[i] > 0)
        kept[i], last_score[i] = keep, score[i]
    return loss, squared_norm, crossed
