"""Calibrating a model on the scores of rows that its folds had not seen."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import _safe_indexing

from rampsvm.models.calibration import Calibration, Noise
from rampsvm.models.fitted import FittedModel
from rampsvm.models.options import FitOptions
from rampsvm.models.training import TrainingSet
from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.clock import Clock
from rampsvm.selection.copies import originals_of_rows
from rampsvm.selection.folds import Setting, fit_folds
from rampsvm.selection.splitting import N_FOLDS, Fold, deal_folds
from rampsvm.selection.validation import CrossValidation
from rampsvm.solvers.engines import Engines

_ROWS_WHEN_LATE, _SCORES_WHEN_LATE = 500, 5_000_000  # at most, as they come on top of `max_time`
_LOOSENESS = 30  # see `CrossValidation.of`
# With so many rows held out, and so many of each class, further folds would change little.
# A row tells more where there are more classes to choose from.
_ENOUGH_ROWS, _ENOUGH_ROWS_OF_MANY_CLASSES, _ENOUGH_OF_A_CLASS = 4000, 1600, 100


def calibrate(
    model: FittedModel,
    training: TrainingSet,
    options: FitOptions,
    engines: Engines,
    folds: Sequence[Fold] | None = None,
    *,
    trusts_labels: bool = False,
) -> FittedModel:
    """The model, which was fitted with these same arguments, with a calibration."""
    if folds is None:
        folds = deal_folds(training, N_FOLDS, random_state=options.random_state)
    folds = [_with_every_class(fold, training) for fold in _enough(folds, training)]
    validation = CrossValidation.of(options, training, _LOOSENESS)
    fitted = []
    if not engines.clock.out_of_time():
        usable = options.mu == math.inf and not model.certificate.approximate
        start = validation.solutions_of(model.parts, options.C) if usable else None
        setting = Setting(options.C, (float(options.mu),), start)
        fitted = fit_folds(validation, folds, engines, setting)
    if done := [fold_model for fold_model in fitted if fold_model.finished]:
        rows = np.concatenate([fold_model.fold.test for fold_model in done])
        scores = np.concatenate([fold_model.scores() for fold_model in done])
    else:
        warnings.warn(
            "max_time ran out before any fold was fitted, so the probabilities are calibrated on "
            "training rows and may be overconfident.",
            ConvergenceWarning,
            stacklevel=4,
        )
        rows = folds[0].test[: min(_ROWS_WHEN_LATE, _SCORES_WHEN_LATE // len(model.parts))]
        scores = model.scores(_safe_indexing(training.X, rows), options.n_jobs)
    kept, weights = _without_copies(rows, scores, training)
    calibration = Calibration.fit(
        scores[kept],
        training.labels[rows[kept]],
        weights,
        n_classes=len(training.classes),
        multi_class=options.multi_class,
        class_weight=validation.odds,
        noise=_noise(training, engines.clock) if done and not trusts_labels else None,
    )
    return replace(model, calibration=calibration)


def _noise(training: TrainingSet, clock: Clock) -> Noise:
    if training.screening is None or not training.screened.any():
        return Noise(clock=clock)
    return Noise(training.screening.noise_rates, is_certain=training.is_noisy)


def _without_copies(rows: Indices, scores: Floats, training: TrainingSet) -> tuple[Any, Floats]:
    """Which of the rows to keep, with their copies' weights: a wrong label counts only once."""
    weights = _weights_like_all(rows, training)
    if training.starts is None:
        return slice(None), weights
    keys = originals_of_rows(training)[rows] + 1j * scores[:, 0]  # a splitter may part copies
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return np.sort(firsts), np.bincount(places, weights).astype(float)[np.argsort(firsts)]


def _weights_like_all(rows: Indices, training: TrainingSet) -> Floats:
    """A few groups can hold the classes in other shares than the whole, which the biases need."""
    weights, labels = training.sample_weight[rows], training.labels[rows]
    factors = training.class_totals[labels] / np.bincount(labels, weights)[labels]
    return np.asarray(weights * factors * weights.sum() / (weights @ factors))


def _with_every_class(fold: Fold, training: TrainingSet) -> Fold:
    """Train on a class's only rows even where they are tested, or it would never be predicted."""
    absent = np.bincount(training.labels[fold.train], minlength=len(training.classes)) == 0
    return replace(fold, train=np.r_[fold.train, fold.test[absent[training.labels[fold.test]]]])


def _enough(folds: Sequence[Fold], training: TrainingSet) -> Sequence[Fold]:
    """As many of the folds as a few numbers need to be estimated well."""
    enough = _ENOUGH_ROWS if len(training.classes) == 2 else _ENOUGH_ROWS_OF_MANY_CLASSES
    if len(training.entry_row) <= enough:
        return folds
    sizes = np.bincount(training.entry_label, minlength=len(training.classes))
    share = max(enough / sizes.sum(), _ENOUGH_OF_A_CLASS / sizes[sizes > 0].min())
    # Groups can make the folds unequal.
    tested = np.cumsum([len(fold.test) for fold in folds]) / len(training.members)
    return folds[: 1 + np.searchsorted(tested, share)]
