"""Descent: solve the hinge problem on the kept rows, drop those beyond the kink, and repeat.

Each round minimises an upper bound that is tight at the current point (majorise-minimise): the
hinge for a kept row, and the constant μ for a dropped one. The concave-convex procedure of
Collobert, Sinz, Weston and Bottou (2006) has the same fixed points, but keeps outliers in the dual.
"""

import math

from rampsvm.searches.ramp.solver import RampSolver

_MOST_ROUNDS = 1000  # each lowers the objective, so only rounding could use them up
_MOST_INDEFINITE_ROUNDS = 50
_MOMENTUM, _GAINS_TO_FULL_MOMENTUM = 0.7, 3
_LEAST_GAIN, _MOST_SETBACKS = 1e-6, 3
# A descent is abandoned unless this many more gains like its last would clearly beat the rival.
_GAINS_AHEAD, _CLEARLY_BELOW = 3, 0.998
_LOOSER_AT_FIRST = 10


def descend(ramp: RampSolver, tol: float) -> float:
    """Go down to a KKT point, or until the solver is stopped. Returns the objective.

    A row crosses the kink only if it is clearly beyond it. So each round is a real gain, and rows
    that are tied there cannot make the rounds cycle. An indefinite kernel can; then the
    objective is given as infinite.
    """
    indefinite = ramp.hinge.traits.definite is False
    for _ in range(_MOST_INDEFINITE_ROUNDS if indefinite else _MOST_ROUNDS):
        finished = ramp.solve(tol)
        value, crossed = ramp.reassign(ramp.mu, tol / 2)
        if not (finished and crossed):
            return value
    if indefinite:
        return math.inf
    ramp.hinge.stopped = "stalled"
    return value


def descend_with_momentum(ramp: RampSolver, tol: float, rival: float = math.inf) -> float:
    """Get near a minimum in fewer rounds, sorting the rows by where their scores are heading.

    Rows tied on the kink are dropped: thousands of them can hold a plateau of f at ±1.
    Gives up once it looks unlikely to end clearly below `rival`. Returns the objective.
    """
    last, streak, setbacks = math.inf, 0, 0
    while True:
        momentum = _MOMENTUM * min(streak / _GAINS_TO_FULL_MOMENTUM, 1.0)
        value, crossed = ramp.reassign(ramp.mu - tol, tol / 2, momentum)
        if value >= rival and value - _GAINS_AHEAD * (last - value) > _CLEARLY_BELOW * rival:
            return value
        gained = value < last * (1 - _LEAST_GAIN)
        last, streak, setbacks = value, gained * (streak + 1), setbacks + (not gained)
        if ramp.hinge.stopped or not crossed or setbacks == _MOST_SETBACKS:
            return value
        ramp.solve(tol if streak > 1 or rival == math.inf else _LOOSER_AT_FIRST * tol)
