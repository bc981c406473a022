"""Probabilities from raw scores: Platt's method, extended to many classes."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import log_softmax, softmax

from rampsvm.models.floors import noise_rates, shows_floors, under_weights
from rampsvm.models.parts import NEVER
from rampsvm.models.softmax import fit_softmax, logits_of, refit_to_true_classes
from rampsvm.models.voting import pair_table
from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.clock import Clock

_CLEAR_GAIN = 1.5  # in log-likelihood, that floors must bring
_MOST_CLASSES_WITH_FLOORS = 200


@dataclass(frozen=True, eq=False)
class Noise:
    """What is known beforehand of the wrong labels among the rows to calibrate on."""

    rates: Floats | None = None  # under the rows' weights; None has them estimated from the scores
    is_certain: bool = False  # otherwise the scores must bear them out
    clock: Clock = field(default_factory=Clock)


@dataclass(frozen=True, kw_only=True, eq=False)
class Calibration:
    """The probabilities are the softmax of `slopes @ class_margins(scores) + biases`.

    Only the classes in `present` take part, in that order; the others have probability 0.

    With `noise_rates`, the softmax is of the true class, which decides. Deep inside a class the
    probabilities level off at its row of rates, since the other labels may be true outcomes.
    """

    multi_class: str
    n_classes: int
    present: Indices
    slopes: Floats
    biases: Floats
    noise_rates: Floats | None = None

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
        noise: Noise | None = None,
    ) -> "Calibration":
        """`scores` are held-out and raw, by row and binary problem; `labels` count from 0.

        `class_weight` multiplies each class's odds, and at 0 rules it out. Without `noise` all
        labels are taken to be right.
        """
        factors = np.ones(n_classes) if class_weight is None else class_weight
        present = factors.nonzero()[0]
        place = np.full(n_classes, -1)
        place[present] = np.arange(len(present))
        rows = (place[labels] >= 0) & (weights > 0)
        margins = class_margins(scores[rows], n_classes, multi_class, present)
        held_out = margins, place[labels[rows]], weights[rows]
        slopes, biases = fit_softmax(*held_out)
        fitted = cls(
            multi_class=multi_class,
            n_classes=n_classes,
            present=present,
            slopes=slopes,
            biases=biases + np.log(factors[present]),
        )
        # Class weights say where to cut the frequencies of the labels as they are.
        if noise is None or np.ptp(factors[present]) or len(present) > _MOST_CLASSES_WITH_FLOORS:
            return fitted
        return fitted._allowing_for(noise, *held_out)

    def _allowing_for(
        self, noise: Noise, margins: Floats, labels: Indices, weights: Floats
    ) -> "Calibration":
        logits = logits_of(margins, self.slopes, self.biases)
        if noise.rates is not None:
            rates = noise.rates[np.ix_(self.present, self.present)]
            rates = rates / rates.sum(axis=1, keepdims=True)
        elif shows_floors(logits, labels):
            rates = noise_rates(margins, logits, labels, noise.clock)
            rates = under_weights(
                rates, labels, np.bincount(labels, weights, len(rates)).astype(float)
            )
        else:
            return self
        if (rates.argmax(axis=1) != np.arange(len(rates))).any():
            return self  # the weights have made another label the likelier inside some class
        recorded = rates.T[labels]
        slopes, biases = refit_to_true_classes(margins, recorded, weights, self.slopes, self.biases)
        noisy = (softmax(logits_of(margins, slopes, biases), axis=1) * recorded).sum(axis=1)
        plain = log_softmax(logits, axis=1)[np.arange(len(labels)), labels]
        gain = len(labels) * np.average(np.log(noisy + 1e-300) - plain, weights=weights)
        if noise.is_certain or gain > _CLEAR_GAIN:
            return replace(self, slopes=slopes, biases=biases, noise_rates=rates)
        return self

    def logits(self, scores: Floats) -> Floats:
        margins = class_margins(scores, self.n_classes, self.multi_class, self.present)
        own = logits_of(margins, self.slopes, self.biases)
        if self.noise_rates is not None:
            own = np.log(_with_floors(softmax(own, axis=1), self.noise_rates) + 1e-300)
        logits = np.full((len(scores), self.n_classes), NEVER)
        logits[:, self.present] = own
        return logits

    def probabilities(self, scores: Floats) -> Floats:
        return np.asarray(softmax(self.logits(scores), axis=1))

    def decision(self, scores: Floats, shape: str) -> Floats:
        """Log-odds for two classes or for each pair; otherwise each class's log-probability."""
        logits = self.logits(scores)
        if self.n_classes == 2:
            return logits[:, 1] - logits[:, 0]
        if shape == "ovo" and self.multi_class == "ovo":
            first, second = np.triu_indices(self.n_classes, 1)
            return logits[:, first] - logits[:, second]
        return np.asarray(log_softmax(logits, axis=1))


def _with_floors(chances: Floats, rates: Floats) -> Floats:
    """The leading class gives up its rates in proportion to its lead, and so stays in the lead."""
    second, first = np.partition(chances, -2, axis=1)[:, -2:].T
    moves = (rates - np.eye(len(rates)))[chances.argmax(axis=1)]
    return np.asarray(chances + (first - second)[:, None] * moves)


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
