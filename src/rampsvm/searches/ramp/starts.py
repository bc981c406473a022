"""Tasks that choose the rows from which a descent sets out. Rows without a cost have no say."""

import math
from typing import Any, cast

import numpy as np
import scipy.sparse as sp

from rampsvm.runtime.arrays import Floats, Indices, Mask
from rampsvm.searches.ramp.state import RampRows
from rampsvm.solvers.rows import Rows

_FOR_MEDIAN = 255  # rows
_AT_A_TIME = 1 << 20  # numbers


def count_columns(rows: Rows) -> int:
    """0 for rows that only a kernel function understands."""
    X: Any = rows.X
    numeric = sp.issparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind == "f")
    return int(X.shape[1]) if numeric and X.ndim == 2 else 0


def keep_all(rows: Rows) -> None:
    rows.attached(RampRows).kept[:] = True


def keep_class(rows: Rows, sign: float) -> None:
    rows.attached(RampRows).kept = rows.sign == sign


def keep_sample(rows: Rows, sampled: float) -> None:
    _drop_all(rows)[_sample(rows, sampled)] = True


def count_roles(rows: Rows) -> Indices:
    """Of the rows with a cost: all, support vectors, free ones, and those scored as positive."""
    cost = rows.cost
    roles = cost > 0, rows.alpha > 0, (rows.alpha > 0) & (rows.alpha < cost), rows.score * cost > 0
    return np.array([np.count_nonzero(role) for role in roles])


def keep_central(rows: Rows, sampled: float, share: float, by_class: bool) -> None:
    """Of the first `sampled` part of the rows, keep the `share` that is nearest their median.

    Far rows have the most leverage on a linear or polynomial model, and can hold it at a minimum
    where they do not look like outliers at all.
    """
    sample, kept = _sample(rows, sampled), _drop_all(rows)
    positive = rows.sign[sample] > 0
    for group in (sample[positive], sample[~positive]) if by_class else (sample,):
        if len(group):
            order = np.argsort(_squared_distances(rows.X, rows.index[group]), kind="stable")
            kept[group[order[: math.ceil(share * len(group))]]] = True


def keep_by_means(rows: Rows, sampled: float) -> None:
    """Of a sample, keep the rows that the line through the classes' means ranks on their side."""
    sample, kept = _sample(rows, sampled), _drop_all(rows)
    if len(sample):
        positive, index = rows.sign[sample] > 0, rows.index[sample]
        weights, X = positive - positive.mean(), cast(Any, rows.X)
        pieces = _pieces(X, len(index))
        direction = sum(X[index[piece]].T @ weights[piece] for piece in pieces)
        along = np.concatenate([X[index[piece]] @ direction for piece in pieces])
        order = along.argsort(kind="stable")
        ranked_positive = np.arange(len(sample)) >= np.count_nonzero(~positive)
        kept[sample[order]] = positive[order] == ranked_positive


def count_near_kink(rows: Rows, mu: float, distance: float) -> int:
    near = np.abs(rows.violation - mu) < distance
    return int(np.count_nonzero(near & (rows.attached(RampRows).net_cost > 0)))


def _drop_all(rows: Rows) -> Mask:
    kept = rows.attached(RampRows).kept
    kept[:] = False
    return kept


def _sample(rows: Rows, sampled: float) -> Indices:
    """Rows are in hash order, so the first of them are a fair sample."""
    in_play = np.flatnonzero(rows.attached(RampRows).full_cost)
    return in_play[: math.ceil(sampled * len(in_play))]


def _pieces(X: Any, n_rows: int) -> list[slice]:
    """Ranges of rows that are small enough to copy."""
    step = max(_AT_A_TIME * X.shape[0] // max(X.size, 1), 1)
    return [slice(start, start + step) for start in range(0, n_rows, step)]


def _squared_distances(X: Any, index: Indices) -> Floats:
    """From the median of the first few rows, column by column; less a constant if X is sparse."""
    if not isinstance(X, np.ndarray):
        rows: Any = sp.csr_array(X[index], dtype=np.float64)
        first = rows[:_FOR_MEDIAN]
        common = np.flatnonzero(2 * np.bincount(first.indices) >= first.shape[0])
        centre = np.zeros(X.shape[1])
        centre[common] = np.median(first[:, common].toarray(), axis=0)
        return np.asarray(rows.power(2).sum(axis=1) - 2 * (rows @ centre))
    centre = np.median(X[index[:_FOR_MEDIAN]].astype(np.float64), axis=0)
    offsets = (X[index[piece]] - centre for piece in _pieces(X, len(index)))
    return np.concatenate([np.einsum("ij,ij->i", offset, offset) for offset in offsets])
