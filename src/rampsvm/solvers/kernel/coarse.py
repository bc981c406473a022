"""A start for a large problem, from the solution on a sample of its rows.

Where the classes overlap, most support vectors are far inside the margin and at their cost. A
sample's model finds them, so that the decomposition can begin on the rows near the margin alone.
"""

import numpy as np

from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.solvers.rows import Rows

FEWEST_ROWS = 9000
_THINNING = 7
ROUGH = 0.1  # the tolerance of the solves that make the start
_BEYOND, _INSIDE = -0.35, 0.45  # violations past which a row is taken to be settled


def sample_of(rows: Rows, cost: Floats) -> Rows:
    """A fair sample, its costs raised part of the way to those of the rows it stands for."""
    some = slice(len(cost) // _THINNING)
    return Rows(rows.X, rows.index[some], rows.sign[some], cost[some] * np.sqrt(_THINNING))


def overlaps(sample: Rows) -> bool:
    """Whether a solved sample has many multipliers at their cost, and few short of it."""
    n_support = np.count_nonzero(sample.alpha)
    n_free = np.count_nonzero((sample.alpha > 0) & (sample.alpha < sample.price))
    return bool(n_support >= 200 and n_free < 0.4 * n_support)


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
