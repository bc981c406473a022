"""The array types that the layers exchange, and what all of them ask of a matrix."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

Floats: TypeAlias = NDArray[np.float64]
Reals: TypeAlias = NDArray[np.floating[Any]]  # float32 or float64
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Matrix: TypeAlias = Any  # a C-ordered float array or a canonical CSR matrix


def is_sparse(X: object) -> bool:
    """SciPy's test, without narrowing the type to a base class that has no methods."""
    return issparse(X)


def is_lazy(X: Any) -> bool:
    """Whether it is a Dask collection."""
    return hasattr(type(X), "__dask_graph__")


def in_whole_rows(X: Any) -> Any:
    """A Dask array or dataframe whose partitions are whole rows, or an error."""
    if getattr(X, "ndim", None) != 2:
        raise ValueError("X must be a two-dimensional Dask array or a Dask dataframe.")
    return X if hasattr(X, "columns") else X.rechunk({1: -1})


def count_rows(X: Any) -> int:
    """The rows of a matrix, or of any collection that a kernel function takes."""
    return int(X.shape[0] if hasattr(X, "shape") else len(X))


def places_in_class(labels: Indices) -> Indices:
    """For each row, how many earlier rows have its label."""
    sizes, places = np.bincount(labels), np.empty(len(labels), np.intp)
    starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    places[np.argsort(labels, kind="stable")] = np.arange(len(labels)) - starts
    return places
