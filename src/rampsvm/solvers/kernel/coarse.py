"""A start for a large problem, from the solution on a sample of its rows.

Where the classes overlap, most support vectors are far inside the margin and at their cost. A
sample's model finds them, so that the decomposition can begin on the rows near the margin alone.
"""

import numpy as np

from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.solvers.problem import DualProblem

FEWEST_ROWS = 9000  # for fewer, the extra solves cost more than they save
ROUGH = 0.1  # the tolerance of the solves that make the start
_THINNING = 7
_BEYOND, _INSIDE = -0.35, 0.45  # violations past which a sample's model is seldom wrong
_FEWEST_SUPPORT, _MOST_FREE_SHARE = 200, 0.4  # in a sample of classes that overlap


def sample_of(problem: DualProblem) -> DualProblem:
    """A fair sample, its costs raised part of the way to those of the rows it stands for."""
    return problem.subset(slice(len(problem.sign) // _THINNING), np.sqrt(_THINNING))


def overlaps(alpha: Floats, cost: Floats) -> bool:
    """Whether a solved sample has many multipliers at their cost, and few short of it."""
    n_support, n_free = np.count_nonzero(alpha), np.count_nonzero((alpha > 0) & (alpha < cost))
    return bool(n_support >= _FEWEST_SUPPORT and n_free < _MOST_FREE_SHARE * n_support)


def guess(violation: Floats, sign: Floats, cost: Floats) -> tuple[Floats, Indices]:
    """A balanced β from rough violations, and the rows whose place is still in doubt."""
    alpha = np.where(violation > _INSIDE, cost, 0.0)
    doubtful = (violation > _BEYOND) & (violation <= _INSIDE) & (cost > 0)
    excess = sign @ alpha
    lighter = np.flatnonzero(doubtful & (sign * excess < 0))
    lighter = lighter[np.argsort(-violation[lighter], kind="stable")]
    before = np.cumsum(cost[lighter]) - cost[lighter]
    alpha[lighter] = np.clip(abs(excess) - before, 0.0, cost[lighter])
    return sign * alpha, doubtful.nonzero()[0]
