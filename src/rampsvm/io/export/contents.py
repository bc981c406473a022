"""One view of any fitted model, for the exporters."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sklearn.utils.validation import check_is_fitted

from rampsvm.estimators.base import BaseSVC
from rampsvm.estimators.predictor import Predictor
from rampsvm.runtime.arrays import Floats

if TYPE_CHECKING:
    from rampsvm.tables.encoding import Encoding


@dataclass(frozen=True, kw_only=True)
class Contents:
    svm: BaseSVC
    predictor: Predictor
    classes: Any  # a table may have classes that its SVM never saw
    labels: Any  # of the SVM's classes
    encoding: "Encoding | None" = None
    costs: Floats | None = None

    @classmethod
    def of(cls, model: Any) -> "Contents":
        from rampsvm.tables.classifier import TableClassifier

        if isinstance(model, BaseSVC):
            predictor = model._fitted()
            return cls(
                svm=model, predictor=predictor, classes=model.classes_, labels=model.classes_
            )
        if not isinstance(model, TableClassifier):
            raise TypeError(f"Only rampsvm's models can be exported, not a {type(model).__name__}.")
        check_is_fitted(model)
        return cls(
            svm=model.model_,
            predictor=model.model_._fitted(),
            classes=model.classes_,
            labels=model.classes_[model.model_.classes_],
            encoding=model.encoding_,
            costs=model.costs_,
        )

    def code_obstacles(self) -> list[str]:
        function = self.predictor.kernel.function
        if not callable(function):
            return []
        return [f"the callable kernel {getattr(function, '__name__', type(function).__name__)}"]


def refuse(obstacles: list[str], subject: str) -> None:
    if obstacles:
        raise ValueError(f"{subject} cannot hold {'; '.join(obstacles)}.")
