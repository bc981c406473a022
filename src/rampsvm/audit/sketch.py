"""A rough verdict at a known, small cost, to fall back on when time runs out.

It comes from a least-squares SVM on a few landmarks (Nyström's method), which fits all the classes
in one linear solve, and from the classes' means, which do better where there are many columns.
"""

import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

from rampsvm.audit.sampling import stratified_sample
from rampsvm.audit.verdict import Verdict, weigh_labels
from rampsvm.kernels.distinct import weighted_variance
from rampsvm.models.training import TrainingSet
from rampsvm.runtime.arrays import Floats, Indices, Matrix
from rampsvm.runtime.clock import Clock
from rampsvm.selection.splitting import deal_folds

_LANDMARKS = 256
_MOST_TRAINED = 10_000
_RIDGE = 1.0  # as C = 1
_ROWS_AT_ONCE = 4096
_N_FOLDS = 5
_FIRST_ROWS = 5000  # are judged whatever the clock says, in a fraction of a second
_SPENT = 0.7  # of the time left is planned for, as a larger sample's cost is only extrapolated
_RESERVE = 3.0  # weighing the SVMs' evidence takes up to this many times as long as the sketch's


class Sketch(NamedTuple):
    evidence: Floats
    verdict: Verdict  # on the rows that there was time for, in the canonical order
    time_for_more: Clock  # runs out early enough for more evidence to be weighed


def sketch_labels(training: TrainingSet, groups: Indices | None, clock: Clock) -> Sketch:
    """Judge a first sample, and then as many rows as its pace says that there is time for."""
    fold = np.zeros(len(training.labels), np.intp)
    for number, split in enumerate(deal_folds(training, _N_FOLDS, groups=groups)):
        fold[split.test] = number
    size = _FIRST_ROWS
    while True:
        start = time.monotonic()
        rows = stratified_sample(training.members, training.labels, size)
        evidence = _evidence(training, rows, fold)
        halfway = time.monotonic()
        verdict = weigh_labels(evidence, training.labels, rows, clock.share(0.1))
        end = time.monotonic()
        affordable = len(rows) * _SPENT * clock.seconds_left / (end - start + 1e-9)
        if len(rows) == len(fold) or affordable < min(2 * len(rows), len(fold)):
            deadline = clock.deadline - _RESERVE * (end - halfway)
            return Sketch(evidence, verdict, replace(clock, deadline=deadline))
        size = int(min(affordable, len(fold)))


def _evidence(training: TrainingSet, rows: Indices, fold: Indices) -> Floats:
    """Out-of-fold scores by kind, row and class. `rows` are shuffled; `fold` covers all rows."""
    landmarks = training.X[rows[:: -(-len(rows) // _LANDMARKS)]].astype(np.float64)
    count, width = landmarks.shape
    gamma = 1 / (width * weighted_variance(landmarks, np.arange(count), np.ones(count)) or 1.0)

    def basis(X: Matrix) -> Floats:
        return np.column_stack([rbf_kernel(X, landmarks, gamma=gamma), np.ones(X.shape[0])])

    trained = rows[:: -(-len(rows) // _MOST_TRAINED)]
    X, targets = training.X[trained], np.eye(len(training.classes))[training.labels[trained]]
    features = basis(X)
    penalty = np.pad(rbf_kernel(landmarks, gamma=gamma), (0, 1)) + 1e-6 * np.eye(count + 1)
    scores = np.empty((2, len(rows), len(training.classes)))
    for number in np.unique(fold[rows]):
        others = fold[trained] != number
        seen, members = features[others], targets * others[:, None]
        weights = np.linalg.solve(seen.T @ seen + _RIDGE * penalty, seen.T @ targets[others])
        means = np.asarray(X.T @ members) / np.maximum(members.sum(axis=0), 1)
        places = np.flatnonzero(fold[rows] == number)
        for some in np.array_split(places, len(places) // _ROWS_AT_ONCE + 1):
            tested = training.X[rows[some]]
            nearness = gamma * (tested @ means - np.sum(means**2, axis=0) / 2)
            scores[:, some] = basis(tested) @ weights, nearness - nearness.mean(axis=1)[:, None]
    return scores
