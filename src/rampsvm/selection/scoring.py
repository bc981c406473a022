"""How well a fold's model did on its held-out rows, in a form that allows paired comparisons."""

import inspect
import math
import warnings
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import get_routing_for_object

from rampsvm.models.calibration import Calibration
from rampsvm.models.voting import shaped, winners
from rampsvm.runtime.arrays import Floats, Indices, Mask
from rampsvm.selection.fold_model import FoldModel
from rampsvm.selection.splitting import Fold
from rampsvm.selection.validation import CrossValidation

LIKELIHOOD = "calibrated log-likelihood"
BY_ROW = (None, "accuracy", "balanced_accuracy", LIKELIHOOD)  # means over the rows
_N_SLICES = 6  # other scorings are also measured on this many slices of a test,
_LEAST_SLICE = 50  # if each gets this many rows and two of every class


class FoldScore(NamedTuple):
    """A fold's score, and the score on each of its independent pieces."""

    score: float
    pieces: Floats


class FoldScorer(ABC):
    shares: Floats  # of the pieces in the fold's score; they sum to 1

    @abstractmethod
    def score(self, model: FoldModel) -> FoldScore: ...


def fold_scorer(
    scoring: Any, validation: CrossValidation, fold: Fold, units: Indices
) -> FoldScorer:
    """`scoring` is one of `BY_ROW`, or a scorer. Rows of one unit are not independent."""
    if scoring in BY_ROW:
        return _ByRow(validation, fold, units, scoring)
    return _Scorer(scoring, validation, fold, units)


class _ByRow(FoldScorer):
    """The pieces are the units."""

    def __init__(
        self, validation: CrossValidation, fold: Fold, units: Indices, scoring: str | None
    ) -> None:
        self._validation, self._scoring = validation, scoring
        self._labels = validation.training.labels[fold.test]
        weights = validation.training.sample_weight[fold.test]
        if scoring == "balanced_accuracy":
            weights = weights / np.bincount(self._labels, weights)[self._labels]
        # A candidate gains nothing by learning a label that screening set aside. Balanced accuracy
        # is immune to those, and a few of them keep a likelihood from choosing too sure a model.
        training = validation.training
        counts_all = scoring == "balanced_accuracy" or (
            scoring == LIKELIHOOD and not training.is_noisy
        )
        self._credited = ~training.screened[fold.test] | counts_all
        self._piece = np.unique(units[fold.test], return_inverse=True)[1]
        totals = np.bincount(self._piece, weights)
        self._weights, self._totals = weights, totals
        self.shares = totals / totals.sum()

    def score(self, model: FoldModel) -> FoldScore:
        sums = np.bincount(self._piece, self._weights * self._credited * self._merits(model))
        return FoldScore(float(sums.sum() / self._totals.sum()), sums / self._totals)

    def _merits(self, model: FoldModel) -> Floats | Mask:
        if self._scoring != LIKELIHOOD:
            return np.asarray(model.classes() == self._labels)
        # Calibrating on the same rows flatters all candidates alike, by a few parameters' worth.
        scores, validation = model.scores(), self._validation
        calibration = Calibration.fit(
            scores,
            self._labels,
            self._weights * self._credited if self._credited.any() else self._weights,
            n_classes=len(validation.training.classes),
            multi_class=validation.multi_class,
        )
        chances = calibration.probabilities(scores)[np.arange(len(scores)), self._labels]
        return np.log(np.maximum(chances, 1e-15))


class _Scorer(FoldScorer):
    def __init__(
        self, scorer: Any, validation: CrossValidation, fold: Fold, units: Indices
    ) -> None:
        self._scorer, self._validation, self._test = scorer, validation, fold.test
        training = validation.training
        labels = training.labels[fold.test]
        self._weighted = bool((training.sample_weight != 1).any()) and takes_weights(scorer)
        self._turn = _turns(units[fold.test], labels)
        present = np.unique(labels)
        slices = [np.flatnonzero(self._turn % _N_SLICES == k) for k in range(_N_SLICES)]
        fewest = min(
            np.bincount(labels[rows], None, present[-1] + 1)[present].min() for rows in slices
        )
        sliced = len(labels) >= _N_SLICES * _LEAST_SLICE and fewest >= 2
        self._slices = slices if sliced else []
        self.shares = np.full(_N_SLICES, 1 / _N_SLICES) if sliced else np.ones(1)
        self._parts = [self._part(rows) for rows in (np.arange(len(labels)), *self._slices)]

    def _part(self, places: Indices) -> tuple[Indices, Any, Any, dict[str, Floats]]:
        training, rows = self._validation.training, self._test[places]
        weights = {"sample_weight": training.sample_weight[rows]} if self._weighted else {}
        y = training.classes[training.labels[rows]]
        return places, _safe_indexing(training.X, rows), y, weights

    def score(self, model: FoldModel) -> FoldScore:
        classifier = HeldOutClassifier(self._validation, self._test, self._turn, model.scores())
        values = []
        for places, X, y, weights in self._parts:
            classifier.show(places, X)
            values.append(float(self._scorer(classifier, X, y, **weights)))
        return FoldScore(values[0], np.array(values[1:] or values))


def _turns(units: Indices, labels: Indices) -> Indices:
    """Each row's unit's place when the units line up by class, to be dealt out in turn."""
    unit = np.unique(units, return_inverse=True)[1]
    label = np.zeros(unit.max() + 1, np.intp)
    np.maximum.at(label, unit, labels)
    return np.argsort(np.argsort(label, kind="stable"))[unit]


def _declines_weights(scorer: Any) -> bool:
    """Whether metadata routing says so."""
    requests = getattr(getattr(get_routing_for_object(scorer), "score", None), "requests", {})
    return requests.get("sample_weight") is False


def takes_weights(scorer: Any) -> bool:
    parameters = inspect.signature(getattr(scorer, "_score_func", scorer)).parameters
    return "sample_weight" in parameters and not _declines_weights(scorer)


def warn_if_unweighted(scorer: Any, sample_weight: Floats) -> None:
    if scorer in BY_ROW or takes_weights(scorer) or _declines_weights(scorer):
        return
    if np.ptp(sample_weight) > 0:
        warnings.warn(
            f"The scorer {scorer} takes no sample_weight, so the weights count in fitting only.",
            stacklevel=4,
        )


class HeldOutClassifier(ClassifierMixin, BaseEstimator):
    """A fold's model as a scorer sees it. It answers for the held-out rows only."""

    def __init__(
        self, validation: CrossValidation, test: Indices, turn: Indices, scores: Floats
    ) -> None:
        self.validation, self.test, self.turn, self.scores = validation, test, turn, scores
        self.classes_ = validation.training.classes
        self._probabilities: Floats | None = None

    def show(self, places: Indices, X: Any) -> None:
        self._places, self._X = places, X

    def _rows(self, X: Any) -> Indices:
        if X is not self._X:
            raise ValueError("While tuning, a scorer can only ask about the X that it was given.")
        return self._places

    def predict(self, X: Any) -> Any:
        rule = len(self.classes_), self.validation.multi_class, self.validation.break_ties
        return self.classes_[winners(self.scores[self._rows(X)].T, *rule)]

    def decision_function(self, X: Any) -> Floats:
        return shaped(self.scores[self._rows(X)], len(self.classes_), self.validation.multi_class)

    def predict_proba(self, X: Any) -> Floats:
        """Each half of the test is calibrated on the other, so that no row sees its own label."""
        if self._probabilities is None:
            training = self.validation.training
            halves = [np.flatnonzero(self.turn % 2 == half) for half in (0, 1)]
            self._probabilities = np.full((len(self.test), len(self.classes_)), math.nan)
            for asked, known in (halves, halves[::-1]):
                if not len(known):
                    self._probabilities[asked] = 1 / len(self.classes_)
                if not (len(known) and len(asked)):
                    continue
                calibration = Calibration.fit(
                    self.scores[known],
                    training.labels[self.test[known]],
                    training.sample_weight[self.test[known]],
                    n_classes=len(self.classes_),
                    multi_class=self.validation.multi_class,
                    class_weight=self.validation.odds,
                )
                self._probabilities[asked] = calibration.probabilities(self.scores[asked])
        return self._probabilities[self._rows(X)]
