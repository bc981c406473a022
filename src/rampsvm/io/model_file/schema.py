"""The format's records: their names, their fields and the classes that hold them today.

The names and fields are a promise to users. A class may move or change freely as long as this
file maps the same records onto it; a new field needs a default, or a new format version.
"""

from dataclasses import fields
from functools import cache
from importlib import import_module
from types import GenericAlias
from typing import Any, Literal, get_type_hints

from numpy.typing import NDArray

from rampsvm.runtime.arrays import Floats

# Imported on demand: loading an SVC should not wait for pandas.
_HOMES = {
    "SVC": "estimators.svc",
    "RampSVC": "estimators.ramp_svc",
    "MaxMarginClassifier": "estimators.max_margin",
    "RampSVCCV": "estimators.tuning.classifier",
    "TableClassifier": "tables.classifier",
    "Predictor": "estimators.predictor",
    "Kernel": "kernels.kernel",
    "Part": "estimators.parts",
    "Certificate": "theory.certificate",
    "Calibration": "estimators.probability.calibration",
    "LossComparison": "estimators.tuning.selection",
    "Roles": "tables.examples",
    "TableEncoding": "tables.encoding",
    "SparseEncoding": "tables.encoding",
    "NumberColumn": "tables.columns",
    "CategoryColumn": "tables.columns",
    "TextColumn": "tables.columns",
    "IgnoredColumn": "tables.columns",
    "Assessment": "tables.assessment",
    "Score": "tables.metrics",
    "NotSaved": "io.model_file.values",
}
RECORDS = tuple(_HOMES)
MACHINES = ("SVC", "RampSVC", "MaxMarginClassifier", "RampSVCCV")
ESTIMATORS = (*MACHINES, "TableClassifier")
OPTIONAL = frozenset({"feature_names_in_"})  # the fields that an estimator may lack


@cache
def class_of(record: str) -> Any:
    return getattr(import_module(f"rampsvm.{_HOMES[record]}"), record)


@cache
def fields_of(record: str) -> dict[str, Any]:
    """Each field's type. An estimator's fields are its options and its fitted attributes."""
    if record in ESTIMATORS:
        attributes = _machine_fields(record) if record in MACHINES else _table_fields()
        return {"options": dict[str, Any], "classes_": NDArray[Any]} | attributes
    hints = get_type_hints(class_of(record))
    if record == "Kernel":
        hints["function"] = str
    return {field.name: hints[field.name] for field in fields(class_of(record))}


def _machine_fields(record: str) -> dict[str, Any]:
    shared = {
        "n_features_in_": int,
        "feature_names_in_": NDArray[Any],
        "class_weight_": Floats,
        "shape_fit_": tuple[int, int],
        "predictor": class_of("Predictor"),
        "parts_": GenericAlias(tuple, (class_of("Part"), ...)),
        "certificate_": class_of("Certificate"),
        "calibration_": class_of("Calibration") | None,
    }
    if record == "MaxMarginClassifier":
        return shared | {"C_": float | Floats, "margin_": float | Floats, "slack_": Floats}
    if record == "RampSVCCV":
        return shared | {
            "best_params_": dict[Literal["C", "gamma", "mu"], float],
            "best_score_": float,
            "best_index_": int,
            "n_splits_": int,
            "cv_results_": dict[str, Any],
            "comparison_": class_of("LossComparison") | None,
        }
    return shared


def _table_fields() -> dict[str, Any]:
    return {
        "roles_": class_of("Roles"),
        "encoding_": class_of("TableEncoding") | class_of("SparseEncoding"),
        "model_": class_of("RampSVC"),
        "costs_": Floats | None,
        "assessment_": class_of("Assessment") | None,
        "notes_": tuple[str, ...],
    }
