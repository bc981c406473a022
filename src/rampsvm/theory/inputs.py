"""Checks on the arguments that the public mathematics shares."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rampsvm.runtime.arrays import Floats, Matrix


def check_positive(name: str, value: float, *, finite: bool = False) -> float:
    if not (isinstance(value, Real) and value > 0) or (finite and value == math.inf):
        kind = "a positive finite" if finite else "a positive"
        raise ValueError(f"{name} must be {kind} number, not {value!r}.")
    return float(value)


def check_rows(X: Any, n_features: int | None = None) -> Matrix:
    """`X` as a finite float64 array or CSR matrix."""
    from sklearn.utils import check_array

    X = check_array(X, accept_sparse="csr", dtype=np.float64, input_name="X")
    if n_features not in (None, X.shape[1]):
        raise ValueError(f"X has {X.shape[1]} columns, but {n_features} are expected.")
    return X


def dense(values: Any) -> Floats:
    return np.asarray(values.toarray() if hasattr(values, "toarray") else values, dtype=np.float64)


def check_signs(y: ArrayLike, n_rows: int) -> Floats:
    """Labels as ±1. Of any two other labels the greater is +1, as in scikit-learn."""
    labels = np.asarray(y)
    if labels.shape != (n_rows,):
        raise ValueError(f"y must have shape ({n_rows},), one label a row, not {labels.shape}.")
    if (labels != labels).any():
        raise ValueError("y contains NaN.")
    classes = np.unique(labels)
    if set(classes.tolist()) <= {-1, 1}:
        return labels.astype(np.float64)
    if len(classes) != 2:
        raise ValueError(f"y must hold two classes, not {len(classes)}.")
    return np.where(labels == classes[1], 1.0, -1.0)


def check_per_row(name: str, values: ArrayLike, n_rows: int) -> Floats:
    """One finite number for each row."""
    array = np.asarray(values, dtype=np.float64)
    if array.shape != (n_rows,):
        raise ValueError(f"{name} must have shape ({n_rows},), not {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return array


def row_costs(C: float, sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    """C × weight, where a weight of 0 is cost 0 even under a hard margin."""
    if sample_weight is None:
        return np.full(n_rows, C)
    weight = check_per_row("sample_weight", sample_weight, n_rows)
    if weight.min() < 0 or not weight.any():
        raise ValueError("sample_weight must be non-negative and not all zero.")
    return np.multiply(C, weight, out=np.zeros(n_rows), where=weight > 0)
