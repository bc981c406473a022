"""The records of the support vector classifiers."""

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp
from msgspec import UNSET, field

from rampsvm.estimators.max_margin import MaxMarginClassifier
from rampsvm.estimators.ramp_svc import RampSVC
from rampsvm.estimators.ramp_svc_cv import RampSVCCV
from rampsvm.estimators.svc import SVC
from rampsvm.io.model_file.errors import require
from rampsvm.io.model_file.records import (
    Array,
    EstimatorRecord,
    Int,
    NotSavedRecord,
    Record,
    are_rows,
    built,
    is_array,
)
from rampsvm.kernels.kernel import NAMES, Kernel
from rampsvm.models.calibration import Calibration
from rampsvm.models.decision import DecisionFunction
from rampsvm.models.fitted import FittedModel
from rampsvm.models.inputs import MOST_CLASSES
from rampsvm.models.parts import Part
from rampsvm.models.training import class_pairs
from rampsvm.selection.candidates import LossComparison
from rampsvm.theory.certificate import Certificate, Status


class KernelRecord(Record):
    holds = Kernel
    function: str
    gamma: float = 1.0
    degree: Int = 3
    coef0: float = 0.0

    def check(self) -> None:
        require(self.function in NAMES, "an unknown kernel")
        numbers = 0 <= self.gamma < math.inf and math.isfinite(self.coef0)
        require(numbers and 0 <= self.degree < 1 << 31, "the kernel's numbers are out of range")


class PredictorRecord(Record):
    holds = DecisionFunction
    kernel: KernelRecord
    multi_class: Literal["ovo", "ovr"]
    n_support: Array
    intercept: Array
    coef: Array
    support: Array
    support_vectors: Array
    dual_coef: Array

    def check(self) -> None:
        counts, function = self.n_support, self.kernel.function
        require(
            type(counts) is np.ndarray and 2 <= counts.size <= MOST_CLASSES, "a bad class count"
        )
        n_classes = counts.size
        require(is_array(counts, (n_classes,), np.int32) and counts.min() >= 0, "a bad n_support")
        n_vectors = int(counts.sum(dtype=np.int64))
        n_parts = len(class_pairs(n_classes, self.multi_class))
        n_lines = n_classes if n_classes > 2 and self.multi_class == "ovr" else n_classes - 1
        require(is_array(self.support, (n_vectors,), np.int32), "a bad support")
        require(is_array(self.intercept, (n_parts,)), "a bad intercept")
        require(is_array(self.dual_coef, (n_lines, n_vectors)), "a bad dual_coef")

        vectors = self.support_vectors
        values = vectors.data if isinstance(vectors, sp.csr_array | sp.csr_matrix) else vectors
        sound = is_array(values, None, np.float32, np.float64) and vectors.ndim == 2
        require(sound, "bad support_vectors")
        heights = {"linear": (0, n_vectors), "precomputed": (0,)}.get(function, (n_vectors,))
        require(vectors.shape[0] in heights, "the wrong number of support_vectors")
        if function == "linear":
            require(is_array(self.coef, (n_parts, vectors.shape[1])), "a bad coef")
        else:
            require(self.coef is None, "a coef without a linear kernel")


class CertificateRecord(Record):
    holds = Certificate
    status: Status
    objective: float
    margin: float
    gap: float
    residual: float
    imbalance: float
    stationarity: float
    max_step: float
    tol: float
    mu: float
    is_kkt: bool
    is_p_stationary: bool
    is_local_minimum: bool
    margin_theorem_applies: bool
    definite: bool | None = True
    approximate: bool = False
    smoothing: float = 0.0
    sampled_share: float = 1.0
    screened: Int = 0
    kink_rows: tuple[Int, ...] = ()
    rows_at_fault: tuple[Int, ...] = ()
    parts: tuple[()] = ()  # each part holds its own


class PartRecord(Record):
    holds = Part
    positive: Int
    negative: Int
    support: Array
    multipliers: Array
    outliers: Array
    intercept: float
    coef: None  # a row of the predictor's
    n_iter: Int
    certificate: CertificateRecord


class CalibrationRecord(Record):
    holds = Calibration
    multi_class: str
    n_classes: Int
    present: Array
    slopes: Array
    biases: Array
    noise_rates: Array = None

    def check(self) -> None:
        present = self.present
        require(are_rows(present, self.n_classes) and len(present) > 1, "a bad calibration")
        n_slopes = 2 if self.n_classes > 2 and self.multi_class == "ovo" else 1
        shapes = is_array(self.slopes, (n_slopes,)) and is_array(self.biases, present.shape)
        require(shapes and (np.diff(present) > 0).all(), "a bad calibration")
        if (rates := self.noise_rates) is not None:
            shares = is_array(rates, present.shape * 2) and 0 <= rates.min() <= rates.max() <= 1
            require(shares and np.allclose(rates.sum(axis=1), 1), "bad noise rates")


class LossComparisonRecord(Record):
    holds = LossComparison
    hinge_index: Int
    ramp_index: Int
    hinge_score: float
    ramp_score: float
    difference: float
    standard_error: float
    low: float
    high: float


class MachineRecord(EstimatorRecord, kw_only=True):
    n_features_in_: Int
    feature_names_in_: Array = UNSET
    class_weight_: Array
    shape_fit_: tuple[Int, Int]
    predictor: PredictorRecord
    parts_: tuple[PartRecord, ...]
    certificate_: CertificateRecord
    calibration_: CalibrationRecord | None

    @classmethod
    def derived_fields(cls, estimator: Any) -> dict[str, Any]:
        parts = tuple(replace(part, coef=None) for part in estimator.parts_)
        decision = estimator.fitted_.decision
        if callable(function := decision.kernel.function):
            name = getattr(function, "__name__", type(function).__name__)
            raise ValueError(
                f"The model file holds no code, so it cannot hold the callable kernel {name}. "
                "Fit with kernel='precomputed', or pickle the model."
            )
        return {
            "feature_names_in_": getattr(estimator, "feature_names_in_", UNSET),
            "predictor": decision,
            "parts_": parts,
            "certificate_": replace(estimator.certificate_, parts=()),
        }

    def check(self) -> None:
        predictor, (n_rows, n_columns) = self.predictor, self.shape_fit_
        layout = len(predictor.n_support), predictor.multi_class
        self.check_classes(layout[0])
        require(is_array(self.class_weight_, layout[:1]), "a bad class_weight_")
        precomputed = predictor.kernel.function == "precomputed"
        width = n_rows if precomputed else predictor.support_vectors.shape[1]
        require(0 < width == n_columns == self.n_features_in_, "the numbers of columns differ")
        if (names := self.feature_names_in_) is not UNSET:
            fits = type(names) is np.ndarray and names.shape == (width,)
            require(fits and all(type(name) is str for name in names), "bad feature_names_in_")

        pairs = [(part.positive, part.negative) for part in self.parts_]
        require(pairs == class_pairs(*layout), "the wrong binary problems")
        require(
            are_rows(predictor.support, n_rows, np.int32), "a support vector is not a training row"
        )
        for part in self.parts_:
            rows = are_rows(part.support, n_rows) and are_rows(part.outliers, n_rows)
            require(rows and is_array(part.multipliers, part.support.shape), "a bad part")
        if (calibration := self.calibration_) is not None:
            same = (calibration.n_classes, calibration.multi_class) == layout
            require(same, "the calibration is another model's")

        # The other options only matter to `fit`, which checks them.
        n_jobs, shape = (
            self.options.get("n_jobs"),
            self.options.get("decision_function_shape", "ovr"),
        )
        require(n_jobs is None or (type(n_jobs) is int and n_jobs), "a bad n_jobs")
        require(type(shape) is str and shape in ("ovr", "ovo"), "a bad decision_function_shape")
        flags = (self.options.get(name, False) for name in ("break_ties", "probability"))
        require(all(type(f) in (bool, int) or str(f) == "deprecated" for f in flags), "a bad flag")

    def build(self) -> Any:
        decision, parts = self.predictor.build(), built(self.parts_)
        model = FittedModel.of(decision, parts, self.classes_, self.class_weight_, self.shape_fit_)
        certificate = replace(self.certificate_.build(), parts=model.certificate.parts)
        model = replace(model, certificate=certificate, calibration=built(self.calibration_))
        own_fields = self.__struct_fields__[len(MachineRecord.__struct_fields__) :]
        names = None if self.feature_names_in_ is UNSET else self.feature_names_in_
        return self.estimator(own_fields).with_model(model, names)


class SVCRecord(MachineRecord):
    holds = SVC


class RampSVCRecord(MachineRecord):
    holds = RampSVC


class MaxMarginClassifierRecord(MachineRecord, kw_only=True):
    holds = MaxMarginClassifier
    C_: Array  # or a float, for two classes
    margin_: Array  # or a float, for two classes
    slack_: Array

    def check(self) -> None:
        super().check()
        for value in (self.C_, self.margin_, self.slack_):
            require(getattr(value, "dtype", type(value)) in (float, np.float64), "a bad margin")


class RampSVCCVRecord(MachineRecord, kw_only=True):
    holds = RampSVCCV
    best_params_: dict[Literal["C", "gamma", "mu"], float]
    best_score_: float
    best_index_: Int
    n_splits_: Int
    cv_results_: dict[str, Any]
    comparison_: LossComparisonRecord | None
    screened_: Array = field(default_factory=lambda: np.empty(0, np.intp))

    def check(self) -> None:
        super().check()
        require(
            are_rows(self.screened_, self.shape_fit_[0]), "a screened row is not a training row"
        )


RECORDS = (
    SVCRecord,
    RampSVCRecord,
    MaxMarginClassifierRecord,
    RampSVCCVRecord,
    KernelRecord,
    PredictorRecord,
    CertificateRecord,
    PartRecord,
    CalibrationRecord,
    LossComparisonRecord,
    NotSavedRecord,
)
