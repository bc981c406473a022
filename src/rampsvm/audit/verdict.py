"""From held-out evidence and the floors of wrong labels, by Bayes' rule, to each row's class."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from rampsvm.models.floors import is_recognised, noise_rates, parted, under_weights
from rampsvm.models.softmax import fit_softmax, logits_of, refit_to_true_classes
from rampsvm.models.training import Screening
from rampsvm.runtime.arrays import Floats, Indices, Mask
from rampsvm.runtime.clock import Clock

_SCREEN_FROM = 0.5
_LEAST_KEPT, _LEAST_SHARE_KEPT = 10, 0.25  # of each class's rows


class Verdict(NamedTuple):
    """On some rows. The arrays by row follow `rows`."""

    rows: Indices
    chances: Floats  # by row, of each true class
    predicted: Indices  # by row, from its features alone
    noise_rates: Floats  # by true class, of each label
    judged: Mask  # by class
    is_original: Mask  # by row: False for a copy of another

    def doubts(self, labels: Indices) -> Floats:
        """By the caller's rows and class, the chance of each class but the label."""
        others = np.zeros((len(labels), len(self.judged)))
        others[self.rows] = self.chances
        others[np.arange(len(labels)), labels] = 0
        return others

    def with_copies(self, rows: Indices, originals: Indices) -> "Verdict":
        """On these `rows`, each of which is judged as its original was."""
        place = np.zeros(len(originals), np.intp)
        place[self.rows] = np.arange(len(self.rows))
        places = place[originals[rows]]
        return self._replace(
            rows=rows,
            chances=self.chances[places],
            predicted=self.predicted[places],
            is_original=originals[rows] == rows,
        )

    def screening(self, labels: Indices, weights: Floats, trusted: Mask | None = None) -> Screening:
        """Set aside the labels that are likelier wrong than right, but never most of a class."""
        doubts = self.doubts(labels)
        excess = doubts.sum(axis=1) * self.judged[labels] - _SCREEN_FROM
        # Where more labels move one way than back, those left at the boundary would push it over.
        own, rival = labels[self.rows], self.predicted
        drift = self.noise_rates[rival, own] - self.noise_rates[own, rival]
        excess[self.rows] += np.maximum(drift, 0) * self.judged[own]
        if trusted is not None:
            excess[trusted] = 0
        screened = np.zeros(len(labels), dtype=bool)
        for label in np.unique(labels[excess > 0]):
            ranked = np.sort(excess[self.rows[(own == label) & self.is_original]])
            n_kept = min(max(_LEAST_KEPT, int(_LEAST_SHARE_KEPT * len(ranked))), len(ranked))
            rows = self.rows[own == label]
            screened[rows] = excess[rows] > max(ranked[n_kept - 1], 0)
        totals = np.bincount(labels, weights, len(self.judged)).astype(float)
        return Screening(screened, under_weights(self.noise_rates, own[self.is_original], totals))


def weigh_labels(evidence: Floats, labels: Indices, rows: Indices, clock: Clock) -> Verdict:
    """`evidence` is by kind, each of `rows` and class, and blind to that row's own label."""
    labels, weights = labels[rows], np.ones(len(rows))
    fit = fit_softmax(evidence, labels, weights)
    logits = logits_of(evidence, *fit)
    rates = noise_rates(evidence, logits, labels, clock)
    recorded = rates.T[labels]
    true_logits = logits_of(evidence, *refit_to_true_classes(evidence, recorded, weights, *fit))
    chances = softmax(parted(true_logits), axis=1) * recorded + 1e-300
    chances /= chances.sum(axis=1, keepdims=True)
    judged = is_recognised(logits, labels)
    return Verdict(rows, chances, true_logits.argmax(axis=1), rates, judged, weights > 0)
