"""Scores of predictions, with 95% intervals.

Each metric is prepared once as a function of the rows' weights, which the bootstrap then calls
hundreds of times. scikit-learn's would check and sort the rows anew for every draw.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from rampsvm.runtime.arrays import Floats, Indices, Mask

METRICS = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "f1": "macro F1",
    "roc_auc": "ROC AUC",
    "log_loss": "log loss",
    "cost": "cost per row",
}
LOSSES = ("log_loss", "cost")  # lower is better
_DRAWS = 400
_Z = 1.959964  # normal deviations in a 95% interval


@dataclass(frozen=True)
class Score:
    value: float
    low: float
    high: float


def decide(probabilities: Floats, costs: Floats | None) -> Indices:
    """The likeliest class, or the one with the least expected cost."""
    chosen: Indices = (
        probabilities.argmax(axis=1) if costs is None else (probabilities @ costs).argmin(axis=1)
    )
    return chosen


def confusion(truth: Indices, predicted: Indices, weights: Floats | None, size: int) -> Floats:
    """Total weights by [true, predicted]; a true class of `size` adds a row and a column."""
    size = max(size, int(truth.max()) + 1)
    cells = np.bincount(truth * size + predicted, weights, size * size)
    return cells.reshape(size, size).astype(np.float64)


@dataclass(frozen=True, kw_only=True)
class Evaluator:
    """Scores class probabilities against the true classes of fixed rows.

    One more class than the probabilities have stands for labels that the model does not know.
    """

    metric: str
    costs: Floats | None
    truth: Indices
    weights: Floats
    units: Indices | None = None  # equal for rows of one group, or copies of one row
    inflation: float = 1.0  # of the variance, where the predictions depend on each other

    def value(self, probabilities: Floats) -> float:
        return self._measure(probabilities)(self.weights)

    def score(self, probabilities: Floats) -> Score:
        measure = self._measure(probabilities)
        if self.metric in LOSSES:
            return self._bootstrap(measure, (0.0, math.inf))
        value = measure(self.weights)
        if self.metric == "accuracy":
            right = decide(probabilities, self.costs) == self.truth
            return Score(
                value, *_wilson(value, self._effective_rows(right - value) / self.inflation)
            )
        # Resampling a perfect score gives no spread.
        low, high = _wilson(value, self._effective_rows(0 * self.weights) / self.inflation)
        score = self._bootstrap(measure, (0.0, 1.0))
        return Score(value, min(low, score.low), max(high, score.high))

    def _effective_rows(self, residuals: Floats) -> float:
        """How many independent rows of equal weight would measure a mean as well as these.

        This is Kish's effective size, less the design effect of the units (Korn and Graubard).
        """
        by_row = _kish(self.weights)
        if self.units is None:
            return by_row
        totals = np.bincount(self.units, self.weights).astype(np.float64)
        n_units = np.count_nonzero(totals)
        between = np.square(np.bincount(self.units, self.weights * residuals)).sum()
        if n_units < 2 or not between:
            return _kish(totals)
        size = self.weights.sum() * (self.weights @ residuals**2) / between * (1 - 1 / n_units)
        return float(min(size, by_row) * (_Z / stdtrit(n_units - 1, 0.975)) ** 2)

    def gain(self, probabilities: Floats, rival: Floats) -> Score:
        """By how much the first predictions are better than the rival's on the same rows."""
        ours, theirs = self._measure(probabilities), self._measure(rival)
        sign = -1 if self.metric in LOSSES else 1
        most = math.inf if self.metric in LOSSES else 1.0
        return self._bootstrap(lambda w: sign * (ours(w) - theirs(w)), (-most, most))

    def _bootstrap(self, measure: Callable[[Floats], float], limits: tuple[float, float]) -> Score:
        value = measure(self.weights)
        low, high = np.quantile([measure(weights) for weights in self._draws()], [0.025, 0.975])
        # Resampling n units gives a variance of about (n - 1) / (n + 1) of the true one.
        n = max(len(self.truth if self.units is None else np.unique(self.units)), 2)
        wider = float(stdtrit(n - 1, 0.975)) / _Z * math.sqrt((n + 1) / (n - 1))
        least, most = limits
        return Score(
            value,
            max(value - wider * max(value - float(low), 0.0), least),
            min(value + wider * max(float(high) - value, 0.0), most),
        )

    def _draws(self) -> Iterator[Floats]:
        """The Bayesian bootstrap, which never loses a rare class. A unit is drawn as a whole."""
        rng = np.random.default_rng(0)
        units = np.arange(len(self.truth)) if self.units is None else self.units
        units = np.unique(units, return_inverse=True)[1]
        for _ in range(_DRAWS if len(units) < 50_000 else _DRAWS // 4):
            yield self.weights * rng.standard_gamma(1 / self.inflation, units.max() + 1)[units]

    def _measure(self, probabilities: Floats) -> Callable[[Floats], float]:
        """The metric as a function of the rows' weights."""
        truth, size = self.truth, probabilities.shape[1]
        predicted = decide(probabilities, self.costs)
        extra = int(truth.max() == size)
        probabilities = np.pad(probabilities, ((0, 0), (0, extra)))
        costs = None if self.costs is None else np.pad(self.costs, (0, extra), "maximum")
        if self.metric == "roc_auc":
            return _mean_auc(truth, probabilities, self.weights > 0)
        if self.metric == "log_loss":
            losses = -np.log(np.maximum(probabilities[np.arange(len(truth)), truth], 1e-15))
            return lambda weights: float(np.average(losses, weights=weights))

        def measure(weights: Floats) -> float:
            cells = confusion(truth, predicted, weights, size)
            right, true, called = cells.diagonal(), cells.sum(axis=1), cells.sum(axis=0)
            if self.metric == "balanced_accuracy":
                return float((right[true > 0] / true[true > 0]).mean())
            if self.metric == "f1":
                both = true + called
                return float((2 * right[both > 0] / both[both > 0]).mean())
            if self.metric == "cost" and costs is not None:
                return float((cells * costs).sum() / true.sum())
            return float(right.sum() / true.sum())

        return measure


def _mean_auc(truth: Indices, probabilities: Floats, counted: Mask) -> Callable[[Floats], float]:
    """Each class against the rest, averaged; ties count a half."""
    present = np.unique(truth[counted])
    if len(present) < 2:
        raise ValueError("ROC AUC needs rows of two classes or more.")
    ranks = {
        label: np.unique(probabilities[:, label], return_inverse=True)[1]
        for label in present[probabilities.shape[1] == 2 :]
    }

    def measure(weights: Floats) -> float:
        areas = []
        for label, rank in ranks.items():
            ours = np.bincount(rank, weights * (truth == label))
            others = np.bincount(rank, weights * (truth != label))
            areas.append(ours @ (others.cumsum() - others / 2) / (ours.sum() * others.sum()))
        return float(np.mean(areas))

    return measure


def _kish(weights: Floats) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def _wilson(share: float, rows: float, z: float = _Z) -> tuple[float, float]:
    centre = (share + z * z / (2 * rows)) / (1 + z * z / rows)
    half = z * math.sqrt(max(share * (1 - share), 0) / rows + (z / (2 * rows)) ** 2)
    half /= 1 + z * z / rows
    return max(min(centre - half, share), 0.0), min(max(centre + half, share), 1.0)


def show(value: float, metric: str) -> str:
    """A score as people write it."""
    return f"{value:.1%}" if metric.endswith("accuracy") else f"{value:.3f}"


def show_gain(value: float, metric: str) -> str:
    return f"{100 * value:+.1f}" if metric.endswith("accuracy") else f"{value:+.3f}"
