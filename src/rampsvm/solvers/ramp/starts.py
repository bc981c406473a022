"""Orders that choose the rows from which a descent sets out. None looks at a row without a price."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.solvers.rows import Rows

_FOR_MEDIAN = 255  # rows
_AT_A_TIME = 1 << 20  # numbers


def keep_all(rows: Rows) -> None:
    rows.kept = np.ones_like(rows.kept)


def keep_class(rows: Rows, sign: float) -> None:
    rows.kept = rows.sign == sign


def keep_central(rows: Rows, sampled: float, share: float, by_class: bool) -> None:
    """Of the first `sampled` part of the rows, keep the `share` that is nearest their median.

    Far rows have the most leverage on a linear or polynomial model, and can hold it at a minimum
    where they do not look like outliers at all.
    """
    priced = np.flatnonzero(rows.price)
    sample = priced[: math.ceil(sampled * len(priced))]
    rows.kept = np.zeros_like(rows.kept)
    positive = rows.sign[sample] > 0
    for group in (sample[positive], sample[~positive]) if by_class else (sample,):
        if len(group):
            order = np.argsort(_squared_distances(rows.X, rows.index[group]), kind="stable")
            rows.kept[group[order[: math.ceil(share * len(group))]]] = True


def _squared_distances(X: Any, index: Indices) -> Floats:
    """From the median of the first few rows, column by column; less a constant if X is sparse."""
    if sp.issparse(X):
        rows = sp.csr_array(X[index], dtype=np.float64)
        first = rows[:_FOR_MEDIAN]
        common = np.flatnonzero(2 * np.bincount(first.indices) >= first.shape[0])
        centre = np.zeros(X.shape[1])
        centre[common] = np.median(first[:, common].toarray(), axis=0)
        return np.asarray(rows.power(2).sum(axis=1) - 2 * (rows @ centre))
    centre = np.median(X[index[:_FOR_MEDIAN]].astype(np.float64), axis=0)
    pieces = np.array_split(index, math.ceil(len(index) * X.shape[1] / _AT_A_TIME))
    offsets = (X[piece] - centre for piece in pieces)
    return np.concatenate([np.einsum("ij,ij->i", offset, offset) for offset in offsets])
