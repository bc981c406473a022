"""Screening an estimator's training set, on the evidence that `find_label_issues` has too."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from rampsvm.audit.evidence import MOST_CLASSES, gather_evidence
from rampsvm.audit.features import comparable, without_empty_columns
from rampsvm.models.options import FitOptions
from rampsvm.models.training import TrainingSet
from rampsvm.runtime.arrays import Indices
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import single_threaded_blas, thread_count
from rampsvm.selection.copies import originals_of_rows
from rampsvm.selection.splitting import can_be_split


def screen(
    training: TrainingSet, options: FitOptions, groups: Indices | None, clock: Clock
) -> TrainingSet:
    """The same rows, with those set aside that look wrong."""
    X, classes = training.X, training.classes
    labels, originals = training.labels, originals_of_rows(training)
    weights = np.bincount(originals, training.sample_weight, len(labels)).astype(float)
    if len(classes) > MOST_CLASSES or not can_be_split(labels, weights, groups):
        return training
    kernel, rows = options.kernel_at(0.0), np.arange(len(labels))
    if kernel.is_formula:
        rows = np.flatnonzero(weights)  # so that neither copies nor weightless rows move the ranks
        X = comparable(without_empty_columns(X[rows])[0], clock.share(0.3))
    judged = TrainingSet(X, classes, labels[rows], weights[rows], None)
    with single_threaded_blas():
        evidence = gather_evidence(
            judged,
            groups=None if groups is None else groups[rows],
            random_state=options.random_state,
            n_threads=thread_count(options.n_jobs),
            clock=clock,
            kernel=None if kernel.is_formula else kernel,
        )
        if not evidence.views:
            message = "max_time ran out before any label was checked, so no row is screened."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
            return training
        verdict = evidence.weigh(judged, clock)
    screening = verdict._replace(rows=rows[verdict.rows]).screening(labels, weights)
    screening = screening._replace(screened=screening.screened[originals])
    return TrainingSet(
        training.X,
        classes,
        labels,
        training.sample_weight,
        options.class_weight,
        screening=screening,
    )
