"""How well a fold's model did on its held-out rows, in a form that allows paired comparisons."""

import inspect
import math
import warnings
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import _safe_indexing

from rampsvm.estimators.folds import FoldModel, Plan
from rampsvm.estimators.folds.splitting import Fold
from rampsvm.estimators.probability.calibration import Calibration
from rampsvm.estimators.voting import class_scores, winners
from rampsvm.runtime.arrays import Floats, Indices

BY_ROW = (None, "accuracy", "balanced_accuracy")  # scorings that are a mean over the rows
_N_SLICES = 6  # other scorings are also measured on this many slices of a test,
_LEAST_SLICE = 50  # if each gets this many rows and two of every class


class Mark(NamedTuple):
    """A fold's score, and the score on each of its independent pieces."""

    score: float
    pieces: Floats


class Examiner(ABC):
    shares: Floats  # of the pieces in the fold's score; they sum to 1

    @abstractmethod
    def mark(self, model: FoldModel) -> Mark: ...


def examiner_for(scoring: Any, plan: Plan, fold: Fold, groups: Indices | None) -> Examiner:
    """`scoring` is one of `BY_ROW`, or a scikit-learn scorer."""
    if scoring in BY_ROW:
        return _Accuracy(plan, fold, groups, balanced=scoring == "balanced_accuracy")
    return _Scorer(scoring, plan, fold, independent=groups is None)


class _Accuracy(Examiner):
    """The pieces are the groups or the distinct points, whose rows are not independent."""

    def __init__(self, plan: Plan, fold: Fold, groups: Indices | None, balanced: bool) -> None:
        self._labels = plan.training.labels[fold.test]
        weights = plan.training.sample_weight[fold.test]
        if balanced:
            weights = weights / np.bincount(self._labels, weights)[self._labels]
        units = plan.point if groups is None else groups
        self._piece = np.unique(units[fold.test], return_inverse=True)[1]
        totals = np.bincount(self._piece, weights)
        self._weights, self._totals = weights, totals
        self.shares = totals / totals.sum()

    def mark(self, model: FoldModel) -> Mark:
        right = np.bincount(self._piece, self._weights * (model.classes() == self._labels))
        return Mark(float(right.sum() / self._totals.sum()), right / self._totals)


class _Scorer(Examiner):
    def __init__(self, scorer: Any, plan: Plan, fold: Fold, independent: bool) -> None:
        self._scorer, self._plan, self._test = scorer, plan, fold.test
        training = plan.training
        labels = training.labels[fold.test]
        self._weighted = bool((training.sample_weight != 1).any()) and takes_weights(scorer)
        self._order = np.lexsort((plan.point[fold.test], labels))
        fewest = np.bincount(labels, minlength=len(training.classes))[plan.class_weight > 0].min()
        sliced = independent and len(labels) >= _N_SLICES * _LEAST_SLICE and fewest >= 2 * _N_SLICES
        self._slices = [self._order[k::_N_SLICES] for k in range(_N_SLICES if sliced else 0)]
        self.shares = np.full(_N_SLICES, 1 / _N_SLICES) if sliced else np.ones(1)
        self._parts = [self._part(rows) for rows in (np.arange(len(labels)), *self._slices)]

    def _part(self, places: Indices) -> tuple[Indices, Any, Any, dict[str, Floats]]:
        training, rows = self._plan.training, self._test[places]
        weights = {"sample_weight": training.sample_weight[rows]} if self._weighted else {}
        y = training.classes[training.labels[rows]]
        return places, _safe_indexing(training.X, rows), y, weights

    def mark(self, model: FoldModel) -> Mark:
        stand_in = HeldOutClassifier(self._plan, self._test, self._order, model.scores())
        values = []
        for places, X, y, weights in self._parts:
            stand_in.show(places, X)
            values.append(float(self._scorer(stand_in, X, y, **weights)))
        return Mark(values[0], np.array(values[1:] or values))


def takes_weights(scorer: Any) -> bool:
    function = getattr(scorer, "_score_func", scorer)
    return "sample_weight" in inspect.signature(function).parameters


def warn_if_unweighted(scorer: Any, sample_weight: Floats) -> None:
    if scorer not in BY_ROW and np.ptp(sample_weight) > 0 and not takes_weights(scorer):
        warnings.warn(
            f"The scorer {scorer} takes no sample_weight, so the weights count in fitting only.",
            stacklevel=4,
        )


class HeldOutClassifier(ClassifierMixin, BaseEstimator):
    """What a scorer is given in place of a fold's model: its answers for the held-out rows."""

    def __init__(self, plan: Plan, test: Indices, order: Indices, scores: Floats) -> None:
        self.plan, self.test, self.order, self.scores = plan, test, order, scores
        self.classes_ = plan.training.classes
        self._probabilities: Floats | None = None

    def show(self, places: Indices, X: Any) -> None:
        self._places, self._X = places, X

    def _rows(self, X: Any) -> Indices:
        if X is not self._X:
            raise ValueError("While tuning, a scorer can only ask about the X that it was given.")
        return self._places

    def predict(self, X: Any) -> Any:
        scores = self.scores[self._rows(X)].T
        return self.classes_[winners(scores, len(self.classes_), self.plan.multi_class)]

    def decision_function(self, X: Any) -> Floats:
        scores, n_classes = self.scores[self._rows(X)], len(self.classes_)
        if n_classes == 2:
            return scores[:, 0]
        return scores if self.plan.multi_class == "ovr" else class_scores(scores.T, n_classes).T

    def predict_proba(self, X: Any) -> Floats:
        """Each half of the test is calibrated on the other, so that no row sees its own label."""
        if self._probabilities is None:
            training, halves = self.plan.training, (self.order[::2], self.order[1::2])
            self._probabilities = np.full((len(self.test), len(self.classes_)), math.nan)
            for asked, known in (halves, halves[::-1]):
                known = known if len(known) else asked
                calibration = Calibration.fit(
                    self.scores[known],
                    training.labels[self.test[known]],
                    training.sample_weight[self.test[known]],
                    n_classes=len(self.classes_),
                    multi_class=self.plan.multi_class,
                    class_weight=self.plan.class_weight,
                )
                self._probabilities[asked] = calibration.probabilities(self.scores[asked])
        return self._probabilities[self._rows(X)]
