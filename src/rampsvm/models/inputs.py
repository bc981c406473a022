"""Checks on what users pass, and its one normal form."""

from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from rampsvm.runtime.arrays import Floats, Indices, Matrix, is_sparse

MOST_CLASSES = 1000
MOST_WEIGHTS = 1_000_000_000  # in the coef_ of a linear model: 8 GB
LARGEST = 1e140  # sums of products of two such numbers still fit float64
_RARE, _MOST_LIFT = 1 / 8, 100.0  # of the largest class; beyond this, a few rows would rule the fit
_FLOATS = (np.float64, np.float32)


def check_features(estimator: Any, X: Any, *, reset: bool) -> Matrix:
    """A finite, C-ordered float array or a canonical CSR matrix. The caller's is never changed."""
    # scikit-learn's checks take longer than predicting a row, so a sound array skips them.
    if (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.dtype in _FLOATS
        and X.size
        and not hasattr(estimator, "feature_names_in_")
        and (reset or X.shape[1] == estimator.n_features_in_)
        and float(np.einsum("ij,ij->", X, X)) < LARGEST**2
    ):
        if reset:
            estimator.n_features_in_ = X.shape[1]
        return np.ascontiguousarray(X)
    if np.ma.is_masked(X):
        X = X.astype(float).filled(np.nan)
    X = validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=_FLOATS, order="C")
    return check_size(_canonical(X) if sp.issparse(X) else X)


def check_size(X: Matrix) -> Matrix:
    values = X.data if is_sparse(X) else X
    if (size := float(max(values.max(initial=0), -values.min(initial=0)))) > LARGEST:
        raise ValueError(f"X holds {size:.1e}, which is too large for float64; scale the features.")
    return X


def _canonical(X: Matrix) -> Matrix:
    X = type(X)((X.data, X.indices, X.indptr), shape=X.shape)  # the caller's flags may be stale
    X.check_format(full_check=True)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def check_labels(y: Any, n_rows: int) -> tuple[Any, Indices]:
    """The sorted classes, and each row's place among them."""
    if y is None:
        raise ValueError("This classifier requires y to be passed, but the target y is None.")
    if isinstance(y, list | tuple):
        _check_kinds(y)  # before NumPy turns a NaN among words into a word
    if not (type(y) is np.ndarray and y.ndim == 1):
        if np.ma.is_masked(y):
            raise ValueError(f"y has a missing label: row {y.mask.argmax()} is masked.")
        y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise ValueError(f"Found inconsistent numbers of samples: {n_rows} in X, {len(y)} in y.")
    if y.dtype == object and _check_kinds(y):  # hashing words is far quicker than sorting them
        places = {word: place for place, word in enumerate(sorted(set(y)))}
        classes = np.array(list(places), object)
        labels = np.fromiter(map(places.__getitem__, y), np.intp, n_rows)
    else:
        if y.dtype.kind not in "iubU":
            check_classification_targets(
                check_array(y, ensure_2d=False, dtype=None, input_name="y")
            )
        classes = np.unique(y)
        labels = np.searchsorted(classes, y)
    if classes[-1] != classes[-1]:
        raise ValueError(f"y has a missing label: row {labels.argmax()} holds {classes[-1]}.")
    if len(classes) < 2:
        raise ValueError("The number of classes has to be greater than one; got 1 class.")
    if len(classes) > MOST_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes and the limit is {MOST_CLASSES:,}. Is it an "
            "identifier or a quantity rather than a label?"
        )
    return classes, labels


def _check_kinds(labels: Any) -> bool:
    """Whether the labels are words. Refuses None, and words mixed with anything else."""
    kinds = set(map(type, labels))
    words = {issubclass(kind, str) for kind in kinds}
    if len(words) > 1 or type(None) in kinds:
        usual = str if True in words else Real
        row, label = next(pair for pair in enumerate(labels) if not isinstance(pair[1], usual))
        number = isinstance(label, Real) and label == label
        fault = "mixes text and numbers" if number else "has a missing label"
        raise ValueError(f"y {fault}: row {row} holds {label!r}.")
    return words == {True}


def check_linear_size(n_columns: int, n_problems: int) -> None:
    if n_columns * n_problems > MOST_WEIGHTS:
        raise ValueError(
            f"A linear model of {n_columns:,} columns and {n_problems:,} binary problems has more "
            f"weights than the limit of {MOST_WEIGHTS:,}. Drop the columns that are all zero, or "
            "with many classes use multi_class='ovr'."
        )


def check_sample_weight(sample_weight: Any, n_rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights: Floats = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}; expected ({n_rows},).")
    if weights.min() < 0:
        raise ValueError(
            f"Negative values in sample_weight, first at row {(weights < 0).argmax()}."
        )
    if (heaviest := weights.max()) > LARGEST:
        raise ValueError(f"sample_weight holds {heaviest:.1e}, which is too large for float64.")
    if not heaviest:
        raise ValueError("Every sample_weight is zero; at least one must be a non-zero number.")
    return weights


def balancing_factors(totals: Floats) -> Floats:
    """What gives every class the same weight; 0 for one that has none."""
    factors, present = np.zeros(len(totals)), np.flatnonzero(totals)
    if len(present):
        factors[present] = compute_class_weight(
            "balanced", classes=present, y=present, sample_weight=totals[present]
        )
    return factors


def rare_class_factors(totals: Floats) -> Floats:
    """What makes each rare class weigh as much as a common one, and keeps the total.

    Hinge loss is least at a constant wherever a class is the less likely, which for a rare class
    may be everywhere. Its scores then rank nothing.
    """
    rare = (totals > 0) & (totals < _RARE * totals.max())
    if not rare.any():
        return np.ones(len(totals))
    factors = np.ones(len(totals))
    factors[rare] = np.minimum(
        totals[totals >= _RARE * totals.max()].mean() / totals[rare], _MOST_LIFT
    )
    return np.asarray(factors * totals.sum() / (factors @ totals))


def resolve_class_weight(class_weight: Any, classes: Any, totals: Floats) -> Floats:
    """Each class's factor, where `totals` is its sample weight."""
    if isinstance(class_weight, np.ndarray):  # already resolved, over more rows than these
        return class_weight
    if class_weight is None:
        factors = np.ones(len(classes))
    elif isinstance(class_weight, str):
        factors = balancing_factors(totals)
    else:
        factors = compute_class_weight(class_weight, classes=classes, y=classes)
        if not (np.isfinite(factors).all() and factors.min() >= 0):
            raise ValueError(f"class_weight must be finite and not negative; got {class_weight}.")
    if np.count_nonzero(factors * totals) < 2:
        raise ValueError("Fewer than two classes have any weight; check the weights.")
    return factors
