"""A canonical order for rows, in which identical ones are neighbours."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from rampsvm.runtime.arrays import Floats, Indices, Mask, Matrix, Reals, is_sparse
from rampsvm.runtime.jit import compiled, compiled_sums

LABEL_BITS = 16


@compiled
def _mix(value: float, column: Any) -> Any:
    bits = np.float64(value).view(np.uint64) + np.uint64(column + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return bits ^ (bits >> np.uint64(32)) if value != 0 else np.uint64(0)


@compiled
def _hash_dense(X: Reals) -> Any:
    hashes = np.empty(X.shape[0], np.uint64)
    for i in range(X.shape[0]):
        total = np.uint64(0)
        for k in range(X.shape[1]):
            total += _mix(X[i, k], k)
        hashes[i] = total
    return hashes


@compiled
def _hash_sparse(indptr: Any, indices: Any, data: Reals) -> Any:
    hashes = np.zeros(len(indptr) - 1, np.uint64)
    for i in range(len(hashes)):
        for entry in range(indptr[i], indptr[i + 1]):
            hashes[i] += _mix(data[entry], indices[entry])
    return hashes


@compiled
def _differ_dense(X: Reals, left: Indices, right: Indices) -> Mask:
    differ = np.zeros(len(left), np.bool_)
    for i in range(len(left)):
        for k in range(X.shape[1]):
            differ[i] |= X[left[i], k] != X[right[i], k]
    return differ


@compiled_sums
def _moments_dense(X: Reals) -> tuple[Floats, Floats]:
    means, spreads = np.empty(X.shape[0]), np.empty(X.shape[0])
    for i in range(X.shape[0]):
        total = 0.0
        for k in range(X.shape[1]):
            total += X[i, k]
        mean, total = total / X.shape[1], 0.0
        for k in range(X.shape[1]):
            total += (X[i, k] - mean) ** 2
        means[i], spreads[i] = mean, total / X.shape[1]
    return means, spreads


def read_only(X: Reals) -> Reals:
    """A view for compiled loops, so that one compilation serves read-only input too."""
    view = X.view()
    view.flags.writeable = False
    return view


def canonical_order(X: Matrix, rows: Indices, labels: Indices) -> tuple[Indices, Mask]:
    """`rows` sorted by a hash of their values and then by label, and where the values change.

    The hash ignores dtype and storage, and doubles as a shuffle.
    """
    sparse = is_sparse(X)
    hashes = _hash_sparse(X.indptr, X.indices, X.data) if sparse else _hash_dense(read_only(X))
    keys = (hashes >> LABEL_BITS << LABEL_BITS) | labels.astype(np.uint64)
    keys = keys if len(rows) == len(keys) else keys[rows]
    order = keys.argsort()
    rows, hashes = rows[order], keys[order] >> LABEL_BITS
    changes = np.ones(len(rows), dtype=bool)
    alike = (hashes[1:] == hashes[:-1]).nonzero()[0]
    if len(alike):
        left, right = rows[alike], rows[alike + 1]
        if sparse:
            changes[alike + 1] = np.diff((X[left] != X[right]).indptr) > 0
        else:
            changes[alike + 1] = _differ_dense(read_only(X), left, right)
    return rows, changes


def weighted_variance(X: Matrix, rows: Indices, weights: Floats) -> float:
    """The variance of all the entries of these rows, each row counted by its weight."""
    if is_sparse(X):
        X = sp.csr_array(X, dtype=np.float64)
        means = X.sum(axis=1) / X.shape[1]
        spreads = X.power(2).sum(axis=1) / X.shape[1] - means**2
    else:
        means, spreads = _moments_dense(read_only(X))
    shares, means = weights / weights.sum(), means[rows] - means[rows[0]]
    with np.errstate(over="ignore", invalid="ignore"):
        return float(shares @ (spreads[rows] + (means - shares @ means) ** 2))
