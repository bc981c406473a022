"""Kernels that the user supplies, as a matrix or as a function."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import lapack
from sklearn.utils import _safe_indexing

from rampsvm.kernels.distinct import read_only
from rampsvm.kernels.gram import Gram, Targets, padded
from rampsvm.kernels.tiles import gather_block
from rampsvm.runtime.arrays import Floats, Indices, Reals, count_rows, is_sparse
from rampsvm.runtime.threads import Workers

TILE_VALUES = 1 << 21
_CHECKED_ROWS = 500


def call_kernel(function: Callable[[Any, Any], Any], X: Any, Z: Any) -> Floats:
    values = function(X, Z)
    values = np.ascontiguousarray(values.toarray() if is_sparse(values) else values, np.float64)
    expected = count_rows(X), count_rows(Z)
    if values.shape != expected:
        raise ValueError(
            f"The kernel function must return a matrix of shape {expected}, not {values.shape}."
        )
    if not np.isfinite(values).all():
        raise ValueError("The kernel function returned NaN or infinity.")
    return values


class SuppliedGram(Gram):
    """`values(rows, columns)` gives a piece of the matrix."""

    cycles = 4.0

    def __init__(
        self, values: Callable[[Indices, Indices], Reals], n_rows: int, rows: Indices
    ) -> None:
        self._values = values
        sample = rows[:: (len(rows) - 1) // _CHECKED_ROWS + 1]
        block = self.values(sample, sample)
        size = np.abs(block).max()
        self.magnitude = np.full(n_rows, np.sqrt(size))
        if np.abs(block - block.T).max() > 1e-4 * size:
            raise ValueError(
                "The kernel matrix of the training rows is not symmetric. With "
                'kernel="precomputed", X must hold k(train, train), not features.'
            )
        # The margin lets a matrix that was rounded to float32 pass.
        block[np.diag_indices_from(block)] += 1e-7 * len(sample) * size + 1e-300
        failed = lapack.dpotrf(block.T, overwrite_a=True)[1]
        self.definite = False if failed else (True if len(sample) == len(rows) else None)

    @classmethod
    def of_matrix(cls, matrix: Reals, rows: Indices) -> "SuppliedGram":
        def values(some: Indices, others: Indices) -> Floats:
            piece = np.empty((len(some), len(others)))
            gather_block(read_only(matrix), some, others, piece)
            return piece

        return cls(values, len(matrix), rows)

    @classmethod
    def of_function(
        cls, function: Callable[[Any, Any], Any], X: Any, rows: Indices, memory: float
    ) -> "SuppliedGram":
        n_rows = count_rows(X)
        if 8 * n_rows**2 <= memory:
            return cls.of_matrix(call_kernel(function, X, X), rows)
        take = partial(_safe_indexing, X)
        return cls(lambda a, b: call_kernel(function, take(a), take(b)), n_rows, rows)

    def values(self, rows: Indices, columns: Indices) -> Floats:
        return np.asarray(self._values(rows, columns), np.float64)

    def whole(self, rows: Indices, workers: Workers) -> Reals:
        block = np.zeros((len(rows), padded(len(rows), np.float64)))
        block[:, : len(rows)] = self.values(rows, rows)
        return block

    def targets(self, rows: Indices, dtype: Any) -> Targets:
        return _Columns(self, rows)


class _Columns(Targets):
    def __init__(self, gram: Gram, rows: Indices) -> None:
        self.gram = gram
        self.rows = rows

    def block(self, chosen: Indices, workers: Workers) -> Reals:
        return self.gram.whole(self.rows[chosen], workers)

    def product(self, sources: Indices, weights: Floats, workers: Workers) -> Floats:
        sums = np.zeros(len(self.rows))
        step = TILE_VALUES // max(len(self.rows), 1) + 1
        for first in range(0, len(sources), step):
            some = slice(first, first + step)
            sums += weights[some] @ self.gram.values(sources[some], self.rows)
        return sums
