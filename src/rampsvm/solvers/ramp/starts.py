"""Orders that choose the rows from which a descent sets out. Rows without a price have no say."""

import math
from typing import Any, cast

import numpy as np
import scipy.sparse as sp

from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.solvers.rows import Rows

_FOR_MEDIAN = 255  # rows
_AT_A_TIME = 1 << 20  # numbers


def count_columns(rows: Rows) -> int:
    """0 for rows that only a kernel function understands."""
    X: Any = rows.X
    numeric = sp.issparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind == "f")
    return int(X.shape[1]) if numeric and X.ndim == 2 else 0


def keep_all(rows: Rows) -> None:
    rows.kept = np.ones_like(rows.kept)


def keep_class(rows: Rows, sign: float) -> None:
    rows.kept = rows.sign == sign


def keep_sample(rows: Rows, sampled: float) -> None:
    rows.kept = np.zeros_like(rows.kept)
    rows.kept[_first_priced(rows, sampled)] = True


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
    sample = _first_priced(rows, sampled)
    rows.kept = np.zeros_like(rows.kept)
    positive = rows.sign[sample] > 0
    for group in (sample[positive], sample[~positive]) if by_class else (sample,):
        if len(group):
            order = np.argsort(_squared_distances(rows.X, rows.index[group]), kind="stable")
            rows.kept[group[order[: math.ceil(share * len(group))]]] = True


def keep_by_means(rows: Rows, sampled: float) -> None:
    """Of a sample, keep the rows that the line through the classes' means ranks on their side."""
    sample = _first_priced(rows, sampled)
    rows.kept = np.zeros_like(rows.kept)
    if len(sample):
        positive, index = rows.sign[sample] > 0, rows.index[sample]
        weights, X = positive - positive.mean(), cast(Any, rows.X)
        pieces = _pieces(X, len(index))
        direction = sum(X[index[piece]].T @ weights[piece] for piece in pieces)
        order = np.concatenate([X[index[piece]] @ direction for piece in pieces]).argsort(
            kind="stable"
        )
        ranked_positive = np.arange(len(sample)) >= np.count_nonzero(~positive)
        rows.kept[sample[order]] = positive[order] == ranked_positive


def count_near_kink(rows: Rows, mu: float, distance: float) -> int:
    return int(
        np.count_nonzero((np.abs(rows.violation - mu) < distance) & (rows.price > rows.cancelled))
    )


def _first_priced(rows: Rows, sampled: float) -> Indices:
    """Rows are in hash order, so the first of them are a fair sample."""
    priced = np.flatnonzero(rows.price)
    return priced[: math.ceil(sampled * len(priced))]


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
