"""A fast support vector classifier that is robust to wrong labels and certifies each fit."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `rampsvm --help` does not wait for scikit-learn and Numba.
_HOMES = {
    "SVC": "estimators.svc",
    "RampSVC": "estimators.ramp_svc",
    "MaxMarginClassifier": "estimators.max_margin",
    "RampSVCCV": "estimators.ramp_svc_cv",
    "TableClassifier": "tables.classifier",
    "find_label_issues": "audit",
    "Certificate": "theory.certificate",
    "certify": "theory.certify",
    "Hyperplane": "theory.hyperplane",
    "NotSeparableError": "theory.separability",
    "ramp_loss": "theory.loss",
    "ramp_subdifferential": "theory.loss",
    "prox": "theory.loss",
    "prox_set": "theory.loss",
    "prox_threshold": "theory.loss",
    "recover_multipliers": "theory.certify",
    "solve_global": "estimators.global_optimum",
    "save": "io.model_file",
    "ModelFileError": "io.model_file",
    "ConstantModelWarning": "estimators.ramp_svc",
    "UnfamiliarDataWarning": "tables.classifier",
    "BudgetError": "searches.budget",
    "LabelIssues": "audit",
    "LabelCopyWarning": "audit",
    "load": "io.model_file",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rampsvm' has no attribute {name!r}")
    return getattr(import_module(f"rampsvm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
