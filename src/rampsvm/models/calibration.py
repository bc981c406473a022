"""Probabilities from raw scores: Platt's method, extended to many classes."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax

from rampsvm.models.parts import NEVER
from rampsvm.models.softmax import fit_softmax
from rampsvm.models.voting import pair_table
from rampsvm.runtime.arrays import Floats, Indices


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
        logits = np.full((len(scores), self.n_classes), NEVER)
        logits[:, self.present] = (self.slopes[:, None, None] * margins).sum(axis=0) + self.biases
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
