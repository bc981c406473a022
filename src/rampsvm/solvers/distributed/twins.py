"""Finds the twins of rows on the kink, where they lie in other shards.

At μ = 2 a row on the kink is harmless if rows with its features and the other label outweigh it
(see `theory.evidence`). Only digests of the features travel.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from rampsvm.runtime.arrays import Floats, Indices, Mask
from rampsvm.solvers.linear.block import total
from rampsvm.solvers.linear.storage import is_sparse
from rampsvm.solvers.rows import Rows
from rampsvm.solvers.seam import Solver
from rampsvm.theory.evidence import twins_are_convex

_MOST_ROWS = 20_000  # more than this on the kink are a plateau of the model, not twins
_SAME_SCORE = 1e-6


def outweighed(solver: Solver, kink_rows: Indices) -> Mask:
    """For each row, whether all its twins together make the kink harmless for all its copies."""
    if len(kink_rows) > _MOST_ROWS or (solver.coef is not None and not solver.coef.any()):
        return np.zeros(len(kink_rows), dtype=bool)
    described = sorted(row for rows in solver.each(_describe, kink_rows) for row in rows)
    _, digests, signs, scores = zip(*described, strict=True)
    distinct = {digest: place for place, digest in enumerate(dict.fromkeys(digests))}
    sums = total(solver.each(weigh_points, distinct, np.sort(scores)))
    points, own = [distinct[digest] for digest in digests], np.greater(signs, 0).astype(np.intp)
    (alpha, cost), (twin_alpha, twin_cost) = sums[points, own].T, sums[points, 1 - own].T
    return twins_are_convex(alpha, twin_alpha, cost, twin_cost)


def _digest(rows: Rows, row: int) -> bytes:
    X: Any = rows.X
    values = X[[rows.index[row]]].toarray() if is_sparse(X) else X[rows.index[row]]
    return hashlib.blake2b((values.astype(np.float64) + 0.0).tobytes(), digest_size=16).digest()


def _describe(rows: Rows, wanted: Indices) -> Sequence[tuple[int, bytes, float, float]]:
    own = wanted[(wanted >= rows.first_row) & (wanted < rows.first_row + len(rows.sign))]
    return [
        (rows.first_row + row, _digest(rows, row), rows.sign[row], rows.score[row])
        for row in (own - rows.first_row).tolist()
    ]


def weigh_points(rows: Rows, places: dict[bytes, int], scores: Floats) -> Floats:
    """Σ α and Σ C, by point and label. Only rows with one of the `scores` can be at a point."""
    sums, alpha = np.zeros((len(places), 2, 2)), rows.multipliers()
    bounds = scores.searchsorted([rows.score - _SAME_SCORE, rows.score + _SAME_SCORE])
    for row in np.flatnonzero(bounds[0] < bounds[1]).tolist():
        if (place := places.get(_digest(rows, row))) is not None:
            sums[place, int(rows.sign[row] > 0)] += alpha[row], rows.price[row]
    return sums
