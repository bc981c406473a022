"""Finds the twins of rows on the kink, where they lie in other shards.

At μ = 2 a row on the kink is harmless if rows with its features and the other label outweigh it
(see `theory.kkt`). Only digests of the features travel.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from rampsvm.runtime.arrays import Floats, Indices, Mask, is_sparse
from rampsvm.searches.ramp.state import SYMMETRIC_MU, RampConditions
from rampsvm.solvers.rows import Rows
from rampsvm.solvers.solver import Solver
from rampsvm.theory.kkt import twins_are_convex

_MOST_ROWS = 20_000  # more than this on the kink are a plateau of the model, not twins
_SAME_SCORE = 1e-6


def outweighed(solver: Solver, kink_rows: Indices) -> Mask:
    """For each row, whether all its twins together make the kink harmless for all its copies."""
    if len(kink_rows) > _MOST_ROWS:
        return np.zeros(len(kink_rows), dtype=bool)
    described = sorted(row for rows in solver.gather(_describe, kink_rows) for row in rows)
    _, digests, signs, scores = zip(*described, strict=True)
    distinct = {digest: place for place, digest in enumerate(dict.fromkeys(digests))}
    sums = solver.summed(_weigh_points, distinct, np.sort(scores))
    points, own = [distinct[digest] for digest in digests], np.greater(signs, 0).astype(np.intp)
    (alpha, cost), (twin_alpha, twin_cost) = sums[points, own].T, sums[points, 1 - own].T
    return twins_are_convex(alpha, twin_alpha, cost, twin_cost)


def _digest(rows: Rows, row: int) -> bytes:
    X: Any = rows.X
    values = X[[rows.index[row]]].toarray() if is_sparse(X) else X[rows.index[row]]
    return hashlib.blake2b((values.astype(np.float64) + 0.0).tobytes(), digest_size=16).digest()


def _describe(rows: Rows, wanted: Indices) -> Sequence[tuple[int, bytes, float, float]]:
    return [
        (rows.first_row + row, _digest(rows, row), rows.sign[row], rows.score[row])
        for row in rows.own(wanted).tolist()
    ]


def _weigh_points(rows: Rows, places: dict[bytes, int], scores: Floats) -> Floats:
    """Σ α and Σ C, by point and label. Only rows with one of the `scores` can be at a point."""
    conditions, sums = RampConditions(SYMMETRIC_MU), np.zeros((len(places), 2, 2))
    alpha, cost = conditions.multipliers(rows), conditions.cost(rows)
    bounds = scores.searchsorted([rows.score - _SAME_SCORE, rows.score + _SAME_SCORE])
    for row in np.flatnonzero(bounds[0] < bounds[1]).tolist():
        if (place := places.get(_digest(rows, row))) is not None:
            sums[place, int(rows.sign[row] > 0)] += alpha[row], cost[row]
    return sums
