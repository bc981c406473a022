"""What must hold between the fields of a record. Compiled loops check no bounds, so this does."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from rampsvm.estimators.inputs import MOST_CLASSES
from rampsvm.estimators.training import contests
from rampsvm.io.model_file.errors import require
from rampsvm.kernels.kernel import NAMES


def check_record(kind: str, record: Any) -> None:
    """Given fields of the right types, which are consistent in themselves."""
    if kind in _CHECKS:
        _CHECKS[kind](record)


def _is_array(value: Any, shape: tuple[int, ...], *dtypes: Any) -> bool:
    """Of this shape, one of these types (by default float64), and finite."""
    return (
        type(value) is np.ndarray
        and value.shape == shape
        and value.dtype in (dtypes or (np.float64,))
        and bool(np.isfinite(value).all())
    )


def _are_rows(rows: Any, n_rows: int) -> bool:
    return bool(rows.ndim == 1 and (not len(rows) or 0 <= rows.min() <= int(rows.max()) < n_rows))


def _check_kernel(kernel: Any) -> None:
    require(kernel.function in NAMES, "an unknown kernel")
    numbers = 0 <= kernel.gamma < math.inf and math.isfinite(kernel.coef0)
    require(numbers and 0 <= kernel.degree < 1 << 31, "the kernel's numbers are out of range")


def _check_predictor(predictor: Any) -> None:
    counts, function = predictor.n_support, predictor.kernel.function
    require(predictor.multi_class in ("ovo", "ovr"), "an unknown multi_class")
    require(type(counts) is np.ndarray and 2 <= counts.size <= MOST_CLASSES, "a bad class count")
    n_classes = counts.size
    require(_is_array(counts, (n_classes,), np.int32) and counts.min() >= 0, "a bad n_support")
    n_vectors = int(counts.sum(dtype=np.int64))
    n_parts = len(contests(n_classes, predictor.multi_class))
    n_lines = n_classes if n_classes > 2 and predictor.multi_class == "ovr" else n_classes - 1
    require(_is_array(predictor.support, (n_vectors,), np.int32), "a bad support")
    require(_is_array(predictor.intercept, (n_parts,)), "a bad intercept")
    require(_is_array(predictor.dual_coef, (n_lines, n_vectors)), "a bad dual_coef")

    vectors = predictor.support_vectors
    values = vectors.data if sp.issparse(vectors) else vectors
    require(type(values) is np.ndarray and vectors.ndim == 2, "bad support_vectors")
    require(_is_array(values, values.shape, np.float32, np.float64), "bad support_vectors")
    heights = {"linear": (0, n_vectors), "precomputed": (0,)}.get(function, (n_vectors,))
    require(vectors.shape[0] in heights, "the wrong number of support_vectors")
    if function == "linear":
        require(_is_array(predictor.coef, (n_parts, vectors.shape[1])), "a bad coef")
    else:
        require(predictor.coef is None, "a coef without a linear kernel")


def _check_classes(classes: Any, n_classes: int) -> None:
    require(classes.shape == (n_classes,), "the wrong number of classes")
    plain = all(isinstance(label, str | int | float) for label in classes)
    require(classes.dtype != object or plain, "a class is neither text nor a number")


def _check_machine(model: Any) -> None:
    predictor, (n_rows, n_columns) = model._predictor, model.shape_fit_
    n_classes = len(predictor.n_support)
    _check_classes(model.classes_, n_classes)
    require(_is_array(model.class_weight_, (n_classes,)), "a bad class_weight_")
    precomputed = predictor.kernel.function == "precomputed"
    width = n_rows if precomputed else predictor.support_vectors.shape[1]
    require(0 < width == n_columns == model.n_features_in_, "the numbers of columns differ")
    if (names := getattr(model, "feature_names_in_", None)) is not None:
        texts = names.shape == (width,) and all(type(name) is str for name in names)
        require(texts, "bad feature_names_in_")

    pairs = [(part.positive, part.negative) for part in model.parts_]
    require(pairs == contests(n_classes, predictor.multi_class), "the wrong binary problems")
    require(_are_rows(predictor.support, n_rows), "a support vector is not a training row")
    for part in model.parts_:
        rows = _are_rows(part.support, n_rows) and _are_rows(part.outliers, n_rows)
        require(rows and _is_array(part.multipliers, part.support.shape), "a bad part")
        require(part.coef is None and not part.certificate.parts, "a bad part")

    # The other options only matter to `fit`, which checks them.
    n_jobs, shape = model.n_jobs, model.decision_function_shape
    require(n_jobs is None or (type(n_jobs) is int and n_jobs), "a bad n_jobs")
    require(type(shape) is str and shape in ("ovr", "ovo"), "a bad decision_function_shape")
    require(
        all(type(f) in (bool, int) for f in (model.break_ties, model.probability)), "a bad flag"
    )


_CHECKS = {
    "Kernel": _check_kernel,
    "Predictor": _check_predictor,
    "SVC": _check_machine,
    "RampSVC": _check_machine,
    "MaxMarginClassifier": _check_machine,
}
