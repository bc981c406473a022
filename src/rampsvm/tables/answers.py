"""From an SVM's outputs to a table's classes, of which the SVM may have seen only some."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rampsvm.models.parts import NEVER
from rampsvm.runtime.arrays import Floats, Indices, Matrix
from rampsvm.runtime.cached import cached_property
from rampsvm.tables.metrics import decide


def probabilities_of(model: Any, X: Matrix, n_classes: int) -> Floats:
    """A model's probabilities, with zeros for the classes that it never saw."""
    probabilities = np.zeros((X.shape[0], n_classes))
    probabilities[:, model.classes_] = model.predict_proba(X)
    return probabilities


@dataclass(frozen=True)
class Answers:
    """Each is computed when it is asked for, with its columns in the order of `classes`."""

    model: Any  # whose labels are places in `classes`
    classes: Any
    costs: Floats | None
    features: Matrix

    @cached_property
    def probabilities(self) -> Floats:
        return probabilities_of(self.model, self.features, len(self.classes))

    @property
    def codes(self) -> Indices:
        return decide(self.probabilities, self.costs)

    @property
    def labels(self) -> Any:
        return self.classes[self.codes]

    @property
    def scores(self) -> Floats:
        """One a row for two classes, else one a class."""
        own: Floats = self.model.raw_decision_function(self.features)
        if len(self.model.classes_) == len(self.classes):
            return own
        scores = np.full((len(own), len(self.classes)), NEVER)
        scores[:, self.model.classes_] = own if own.ndim == 2 else np.outer(own, [-1, 1])
        return scores
