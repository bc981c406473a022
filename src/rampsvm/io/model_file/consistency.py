"""What must hold between the fields of a record. Compiled loops check no bounds, so this does."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from rampsvm.estimators.inputs import MOST_CLASSES
from rampsvm.estimators.training import contests
from rampsvm.io.model_file.errors import require
from rampsvm.io.model_file.schema import MACHINES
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
    values = vectors.data if isinstance(vectors, sp.csr_array | sp.csr_matrix) else vectors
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

    if (calibration := model.calibration_) is not None:
        layout = calibration.n_classes, calibration.multi_class
        require(layout == (n_classes, predictor.multi_class), "the calibration is another model's")

    # The other options only matter to `fit`, which checks them.
    n_jobs, shape = model.n_jobs, model.decision_function_shape
    require(n_jobs is None or (type(n_jobs) is int and n_jobs), "a bad n_jobs")
    require(type(shape) is str and shape in ("ovr", "ovo"), "a bad decision_function_shape")
    flags = model.break_ties, model.probability
    require(all(type(f) in (bool, int) or str(f) == "deprecated" for f in flags), "a bad flag")


def _check_calibration(calibration: Any) -> None:
    present, n_classes = calibration.present, calibration.n_classes
    require(_are_rows(present, n_classes) and len(present) > 1, "a bad calibration")
    n_slopes = 2 if n_classes > 2 and calibration.multi_class == "ovo" else 1
    shapes = _is_array(calibration.slopes, (n_slopes,)) and _is_array(
        calibration.biases, present.shape
    )
    require(shapes and (np.diff(present) > 0).all(), "a bad calibration")


def _check_number_column(column: Any) -> None:
    finite = all(map(math.isfinite, (column.median, column.spread, column.centre, column.scale)))
    ordered = column.scale > 0 and column.spread >= 0 and column.floor <= column.ceiling
    require(finite and ordered, "a number column's scale is out of range")


def _check_category_column(column: Any) -> None:
    require(len(set(column.levels)) == len(column.levels) == len(column.spellings), "bad levels")


def _check_text_column(column: Any) -> None:
    positive = all(0 < weight < math.inf for weight in column.weights)
    require(positive and len(column.words) == len(column.weights), "bad word weights")


def _check_table_encoding(encoding: Any) -> None:
    require(0 < len(encoding.spans) == len(encoding.columns), "columns are missing or repeated")


def _check_sparse_encoding(encoding: Any) -> None:
    kept = encoding.kept
    require(_are_rows(kept, 1 << 62) and len(kept) and (np.diff(kept) > 0).all(), "bad indices")
    shapes = _is_array(encoding.scale, kept.shape) and _is_array(encoding.largest, kept.shape)
    require(shapes and encoding.scale.min() > 0 and encoding.index_base in (0, 1), "bad scales")


def _check_table(table: Any) -> None:
    model, encoding, n_classes = table.model_, table.encoding_, table.classes_.size
    _check_classes(table.classes_, n_classes)
    codes = model.classes_
    require(codes.dtype.kind == "i" and _are_rows(codes, n_classes), "the SVM has other classes")
    sparse = hasattr(encoding, "kept")
    width = len(encoding.kept) if sparse else sum(column.width for column in encoding.columns)
    suits = model.n_features_in_ == width and model._predictor.kernel.is_formula
    require(suits and not hasattr(model, "feature_names_in_"), "the SVM has other columns")
    require(model.probability and model.calibration_ is not None, "the SVM is not calibrated")
    require(table.costs_ is None or _is_array(table.costs_, (n_classes, n_classes)), "bad costs")
    require(table.metric is None or type(table.metric) is str, "a bad metric")
    require(table.costs is None or type(table.costs) is dict, "bad costs")


_CHECKS = {
    **dict.fromkeys(MACHINES, _check_machine),
    "TableClassifier": _check_table,
    "Kernel": _check_kernel,
    "Predictor": _check_predictor,
    "Calibration": _check_calibration,
    "NumberColumn": _check_number_column,
    "CategoryColumn": _check_category_column,
    "TextColumn": _check_text_column,
    "TableEncoding": _check_table_encoding,
    "SparseEncoding": _check_sparse_encoding,
}
