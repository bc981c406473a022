"""One view of any fitted model, for the exporters."""

from dataclasses import dataclass
from typing import Any

from sklearn.utils.validation import check_is_fitted

from rampsvm.encoding.encoders import Encoding
from rampsvm.estimators.base import BaseSVC
from rampsvm.models.decision import DecisionFunction
from rampsvm.runtime.arrays import Floats
from rampsvm.tables.classifier import TableClassifier
from rampsvm.warping.warp import Warp


@dataclass(frozen=True, kw_only=True)
class Contents:
    svm: BaseSVC
    classes: Any  # a table may have classes that its SVM never saw
    labels: Any  # of the SVM's classes
    encoding: Encoding | None = None
    warp: Warp | None = None
    costs: Floats | None = None

    @classmethod
    def of(cls, model: Any) -> "Contents":
        if not isinstance(model, BaseSVC | TableClassifier):
            raise TypeError(f"Only rampsvm's models can be exported, not a {type(model).__name__}.")
        if isinstance(model, BaseSVC):
            return cls(svm=model, classes=model.classes_, labels=model.classes_)
        check_is_fitted(model)
        return cls(
            svm=model.model_,
            classes=model.classes_,
            labels=model.classes_[model.model_.classes_],
            encoding=model.encoding_,
            warp=model.warp_,
            costs=model.costs_,
        )

    @property
    def decision(self) -> DecisionFunction:
        return self.svm.fitted_.decision

    def code_obstacles(self) -> list[str]:
        function = self.decision.kernel.function
        if not callable(function):
            return []
        return [f"the callable kernel {getattr(function, '__name__', type(function).__name__)}"]


def refuse(obstacles: list[str], subject: str) -> None:
    if obstacles:
        raise ValueError(f"{subject} cannot hold {'; '.join(obstacles)}.")
