"""Features in which distance means something, whatever units they came in. No label is used."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize

from rampsvm.models.inputs import check_features
from rampsvm.runtime.arrays import Floats, Indices, Matrix, is_sparse
from rampsvm.runtime.clock import Clock

_NARROW = 256  # a sparse matrix with no more columns than this is an ordinary table
_MOST_DENSE_VALUES = 5e7
_ALWAYS_RANKED = 1e6  # so few values are sorted in a moment
_LEAST_SPREAD = 1 / 8  # of a column's range


def as_numbers(X: Any, scale: bool) -> tuple[Matrix, dict[str, slice], bool]:
    """A checked matrix, the features of each column, and whether they are still to be scaled."""
    is_table = hasattr(X, "columns")
    if scale and not is_sparse(X) and (is_table or _has_gaps_or_words(np.asarray(X))):
        from rampsvm.encoding.encoders import TableEncoding  # pandas is slow to import

        encoding = TableEncoding.fit(X)
        return encoding.transform(X), encoding.spans, False
    numbers, columns = without_empty_columns(check_features(BaseEstimator(), X, reset=True))
    names = list(map(str, X.columns)) if is_table else [f"column {k}" for k in columns]
    return numbers, {name: slice(k, k + 1) for k, name in enumerate(names)}, scale


def without_empty_columns(X: Matrix) -> tuple[Matrix, Indices]:
    """And the columns that are left. A sparse matrix may be far wider than its values need."""
    columns = np.unique(X.indices) if is_sparse(X) else np.arange(X.shape[1])
    if 0 < len(columns) < X.shape[1]:
        parts = X.data, np.searchsorted(columns, X.indices), X.indptr
        X = sp.csr_matrix(parts, shape=(X.shape[0], len(columns)))
    return X, columns


def comparable(X: Matrix, clock: Clock) -> Matrix:
    if is_sparse(X):
        X = sp.csr_matrix(X, dtype=np.float64, copy=True)
        X.eliminate_zeros()
        size = X.shape[0] * X.shape[1]
        if X.nnz < size / 4 and (X.shape[1] > _NARROW or size > _MOST_DENSE_VALUES):
            return _like_text(X)
        X = X.toarray()
    low, high = X.min(axis=0).astype(np.float64), X.max(axis=0)
    scaled = X - low
    scaled /= np.where(high > low, high - low, 1.0)
    for column in np.flatnonzero(((scaled > 0) & (scaled < 1)).any(axis=0)):
        if X.size > _ALWAYS_RANKED and clock.out_of_time():
            scaled[:, column] /= max(scaled[:, column].std(), _LEAST_SPREAD)
        else:
            scaled[:, column] = _tamed(X[:, column].astype(np.float64))
    return scaled


def _has_gaps_or_words(X: Any) -> bool:
    return X.dtype.kind in "OUS" or (X.dtype.kind == "f" and bool(np.isnan(X).any()))


def _tamed(column: Floats) -> Floats:
    """Half rank, which spreads out a skewed column, and half value, which keeps lines straight.

    Neither is scaled up where the column is nearly constant, as a picture's corner is.
    """
    values, places, counts = np.unique(column, return_inverse=True, return_counts=True)
    shares = counts / len(column)
    values = (values - values[0]) / (values[-1] - values[0])
    values -= shares @ values
    spread = max(float(np.sqrt(shares @ values**2)), _LEAST_SPREAD)
    ranks = np.cumsum(shares) - shares / 2
    return (np.sqrt(3) * ranks + values / spread / 2)[places]  # type: ignore[no-any-return]


def _like_text(X: Matrix) -> Matrix:
    """Counts become TF-IDF; other values are only kept within ±1. Rows get length 1."""
    X = X[:, np.unique(X.indices)] if X.nnz else X
    if (X.data >= 1).all() and (X.data % 1 == 0).all():
        return TfidfTransformer(sublinear_tf=True).fit_transform(X)
    X.data /= np.maximum(abs(X).max(axis=0).toarray().ravel(), 1.0)[X.indices]
    return normalize(X)
