"""Features in which distance means something, whatever units they came in. No label is used."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize
from sklearn.utils import check_array

from rampsvm.runtime.arrays import Floats, Matrix

_NARROW = 256  # a sparse matrix with no more columns than this is an ordinary table
_MOST_DENSE_VALUES = 5e7


def comparable(X: Any) -> Matrix:
    if sp.issparse(X):
        X = sp.csr_matrix(check_array(X, accept_sparse="csr", dtype=np.float64, copy=True))
        X.sum_duplicates()
        X.eliminate_zeros()
        size = X.shape[0] * X.shape[1]
        if X.nnz < size / 4 and (X.shape[1] > _NARROW or size > _MOST_DENSE_VALUES):
            return _like_text(X)
        X = X.toarray()
    elif hasattr(X, "columns") or _has_gaps_or_words(X := np.asarray(X)):
        from rampsvm.tables.encoding import encode_table

        return encode_table(X)
    columns = np.array(check_array(X, dtype=np.float64).T, order="C")
    for column in columns:
        column[:] = _tamed(column)
    return np.ascontiguousarray(columns.T)


def _has_gaps_or_words(X: Any) -> bool:
    return X.dtype.kind in "OUS" or (X.dtype.kind == "f" and bool(np.isnan(X).any()))


def _tamed(column: Floats) -> Floats:
    """Half rank, which spreads out a skewed column, and half value, which keeps lines straight.

    Neither is scaled up where the column is nearly constant, as a picture's corner is.
    """
    values, places, counts = np.unique(column, return_inverse=True, return_counts=True)
    if len(values) <= 2:
        return places.astype(np.float64)
    shares = counts / len(column)
    values = (values - values[0]) / (values[-1] - values[0])
    values -= shares @ values
    spread = max(float(np.sqrt(shares @ values**2)), 1 / 8)
    ranks = np.cumsum(shares) - shares / 2
    return (np.sqrt(3) * ranks + values / spread / 2)[places]  # type: ignore[no-any-return]


def _like_text(X: Matrix) -> Matrix:
    """Counts become TF-IDF; other values are only kept within ±1. Rows get length 1."""
    X = X[:, np.unique(X.indices)] if X.nnz else X
    if (X.data >= 1).all() and (X.data % 1 == 0).all():
        return TfidfTransformer(sublinear_tf=True).fit_transform(X)
    X.data /= np.maximum(abs(X).max(axis=0).toarray().ravel(), 1.0)[X.indices]
    return normalize(X)
