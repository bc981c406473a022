"""The format's records: their names, their fields and the classes that hold them today.

The names and fields are a promise to users. A class may move or change freely as long as this
file maps the same records onto it; a new field needs a default, or a new format version.
"""

from dataclasses import fields
from functools import cache
from importlib import import_module
from typing import Any, get_type_hints

from numpy.typing import NDArray

from rampsvm.runtime.arrays import Floats

# Imported on demand: loading an SVC should not wait for pandas.
_HOMES = {
    "SVC": "estimators.svc",
    "RampSVC": "estimators.ramp_svc",
    "MaxMarginClassifier": "estimators.max_margin",
    "Predictor": "estimators.predictor",
    "Kernel": "kernels.kernel",
    "Part": "estimators.parts",
    "Certificate": "theory.certificate",
    "NotSaved": "io.model_file.values",
}
ESTIMATORS = ("SVC", "RampSVC", "MaxMarginClassifier")
RECORDS = tuple(_HOMES)


@cache
def class_of(record: str) -> Any:
    return getattr(import_module(f"rampsvm.{_HOMES[record]}"), record)


@cache
def fields_of(record: str) -> dict[str, Any]:
    """Each field's type. An estimator's fields are its fitted attributes."""
    if record not in ESTIMATORS:
        hints = get_type_hints(class_of(record))
        if record == "Kernel":
            hints["function"] = str
        return {field.name: hints[field.name] for field in fields(class_of(record))}
    machine = {
        "options": dict[str, Any],
        "classes_": NDArray[Any],
        "n_features_in_": int,
        "feature_names_in_": NDArray[Any],
        "class_weight_": Floats,
        "shape_fit_": tuple[int, int],
        "predictor": class_of("Predictor"),
        "parts_": tuple[class_of("Part"), ...],  # type: ignore[misc]
        "certificate_": class_of("Certificate"),
        "calibration_": type(None),
    }
    if record == "MaxMarginClassifier":
        return machine | {"C_": float | Floats, "margin_": float | Floats, "slack_": Floats}
    return machine


# The fields that an estimator may lack.
OPTIONAL = frozenset({"feature_names_in_"})
