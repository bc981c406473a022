"""Probabilities from raw scores, fitted on rows that the scores' models had not seen."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import _safe_indexing

from rampsvm.estimators.folds import Plan, Setting, fit_folds
from rampsvm.estimators.folds.splitting import Fold, deal_folds
from rampsvm.estimators.probability.softmax import fit_softmax, softmax
from rampsvm.estimators.training import TrainingSet
from rampsvm.estimators.voting import pair_table
from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.solvers.engines import Engines

_NEVER = -1e9  # the logit of a class that has no weight
N_FOLDS = 5
_ROWS_WHEN_LATE, _SCORES_WHEN_LATE = 500, 5_000_000  # at most, as they come on top of `max_time`
_LOOSENESS = 30  # see `Plan.of`
# With so many rows held out, and so many of each class, further folds would change little.
# A row tells more where there are more classes to choose from.
_ENOUGH_ROWS, _ENOUGH_ROWS_OF_MANY_CLASSES, _ENOUGH_OF_A_CLASS = 4000, 1600, 100


@dataclass(frozen=True, kw_only=True, eq=False)
class Calibration:
    """The probabilities are the softmax of `slopes @ class_margins(scores) + biases`.

    Only the classes in `present` take part, in that order; the others have probability 0.
    """

    multi_class: str
    n_classes: int
    present: Indices
    slopes: Floats
    biases: Floats

    @classmethod
    def fit(
        cls,
        scores: Floats,
        labels: Indices,
        weights: Floats,
        *,
        n_classes: int,
        multi_class: str = "ovo",
        class_weight: Floats | None = None,
    ) -> "Calibration":
        """`scores` are held-out and raw, by row and binary problem; `labels` count from 0.

        `class_weight` multiplies each class's odds, and at 0 rules it out.
        """
        factors = np.ones(n_classes) if class_weight is None else class_weight
        present = factors.nonzero()[0]
        place = np.full(n_classes, -1)
        place[present] = np.arange(len(present))
        rows = (place[labels] >= 0) & (weights > 0)
        margins = class_margins(scores[rows], n_classes, multi_class, present)
        slopes, biases = fit_softmax(margins, place[labels[rows]], weights[rows])
        return cls(
            multi_class=multi_class,
            n_classes=n_classes,
            present=present,
            slopes=slopes,
            biases=biases + np.log(factors[present]),
        )

    def logits(self, scores: Floats) -> Floats:
        margins = class_margins(scores, self.n_classes, self.multi_class, self.present)
        logits = np.full((len(scores), self.n_classes), _NEVER)
        logits[:, self.present] = (self.slopes[:, None, None] * margins).sum(axis=0) + self.biases
        return logits

    def probabilities(self, scores: Floats) -> Floats:
        return softmax(self.logits(scores))

    def decision(self, scores: Floats, shape: str) -> Floats:
        """Log-odds for two classes or for each pair; otherwise each class's log-probability."""
        logits = self.logits(scores)
        if self.n_classes == 2:
            return logits[:, 1] - logits[:, 0]
        if shape == "ovo" and self.multi_class == "ovo":
            first, second = np.triu_indices(self.n_classes, 1)
            return logits[:, first] - logits[:, second]
        logits -= logits.max(axis=1, keepdims=True)
        return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))  # type: ignore[no-any-return]


def class_margins(scores: Floats, n_classes: int, multi_class: str, present: Indices) -> Floats:
    """What speaks for each class, by kind of evidence, row and class.

    Two classes have -f/2 and f/2, which makes the calibration Platt's. Against the rest, a class
    has its own score. One against one, it has the least and the mean of its scores with rivals.
    """
    if n_classes == 2:
        return (scores * [-0.5, 0.5])[None]
    if multi_class == "ovr":
        return scores[None, :, present]
    problems, is_positive = pair_table(n_classes)
    margins = np.empty((2, len(scores), len(present)))
    by_problem = np.ascontiguousarray(scores.T)
    for place, label in enumerate(present):
        rivals = present[present != label]
        rivals = rivals - (rivals > label)
        duels = by_problem[problems[label, rivals]]
        duels *= np.where(is_positive[label, rivals], 1.0, -1.0)[:, None]
        margins[:, :, place] = duels.min(axis=0), duels.mean(axis=0)
    return margins


def calibrate(
    estimator: Any, training: TrainingSet, engines: Engines, folds: Sequence[Fold] | None = None
) -> Calibration:
    """Calibrate an estimator that has just been fitted to `training`."""
    if folds is None:
        folds = deal_folds(training, N_FOLDS, random_state=estimator.random_state)
    folds = [_with_every_class(fold, training) for fold in _enough(folds, training)]
    mu = float(getattr(estimator, "mu", math.inf))
    plan = Plan.of(estimator, training, _LOOSENESS)
    models = []
    if not engines.clock.out_of_time():
        usable = mu == math.inf and not estimator.certificate_.approximate
        start = plan.solutions_of(estimator.parts_, estimator.C) if usable else None
        models = fit_folds(plan, folds, engines, Setting(estimator.C, (mu,), start))
    if done := [model for model in models if model.finished]:
        rows = np.concatenate([model.fold.test for model in done])
        scores = np.concatenate([model.scores() for model in done])
    else:
        warnings.warn(
            "max_time ran out before any fold was fitted, so the probabilities are calibrated on "
            "training rows and may be overconfident.",
            ConvergenceWarning,
            stacklevel=4,
        )
        rows = folds[0].test[: min(_ROWS_WHEN_LATE, _SCORES_WHEN_LATE // len(estimator.parts_))]
        scores = estimator._scores(_safe_indexing(training.X, rows))
    return Calibration.fit(
        scores,
        training.labels[rows],
        training.sample_weight[rows],
        n_classes=len(training.classes),
        multi_class=estimator.multi_class,
        class_weight=plan.class_weight,
    )


def _with_every_class(fold: Fold, training: TrainingSet) -> Fold:
    """Train on a class's only rows even where they are tested, or it would never be predicted."""
    absent = np.bincount(training.labels[fold.train], minlength=len(training.classes)) == 0
    return Fold(np.r_[fold.train, fold.test[absent[training.labels[fold.test]]]], fold.test)


def _enough(folds: Sequence[Fold], training: TrainingSet) -> Sequence[Fold]:
    """As many of the folds as a few numbers need to be estimated well."""
    enough = _ENOUGH_ROWS if len(training.classes) == 2 else _ENOUGH_ROWS_OF_MANY_CLASSES
    if len(training.row) <= enough:
        return folds
    sizes = np.bincount(training.label, minlength=len(training.classes))
    share = max(enough / sizes.sum(), _ENOUGH_OF_A_CLASS / sizes[sizes > 0].min())
    return folds[: math.ceil(share * len(folds))]
