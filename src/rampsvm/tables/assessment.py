"""Scoring the whole procedure, tuning included, on rows that it never saw."""

import math
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from rampsvm.estimators.ramp_svc import RampSVC
from rampsvm.estimators.splitting import deal_folds
from rampsvm.estimators.training import TrainingSet
from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.threads import single_threaded_blas
from rampsvm.tables.examples import Examples
from rampsvm.tables.metrics import Judge, Score, confusion, decide
from rampsvm.tables.search import Budget, Search, Tuning, probabilities_of

_FOLDS = 5
_ENOUGH_ROWS = 3000  # held out, for an interval within two points either way
_MOST_ROWS = 20_000


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """How the model and some simple rivals did on labelled rows that none of them had seen.

    Attributes
    ----------
    metric : a key of `rampsvm.tables.metrics.METRICS`.
    rows : how many rows were scored.
    scheme : where those rows came from, in words.
    score : the model's, with its 95% interval.
    confusion : row counts by [true, predicted] class.
    rivals : the scores of a plain SVM, logistic regression and the majority class.
    ramp : the score of the best ramp loss, whether or not it was chosen.
    ramp_gain : by how much that beat the plain SVM on the same rows.
    """

    metric: str
    rows: int
    scheme: str
    score: Score
    confusion: Floats
    rivals: dict[str, Score]
    ramp: Score | None = None
    ramp_gain: Score | None = None

    @classmethod
    def of(cls, judge: Judge, probabilities: dict[str, Floats], scheme: str) -> "Assessment":
        """From the probabilities of "chosen", perhaps "ramp", and rivals under their names."""
        rivals = dict(probabilities)
        chosen, ramp = rivals.pop("chosen"), rivals.pop("ramp", None)
        return cls(
            metric=judge.metric,
            rows=len(judge.truth),
            scheme=scheme,
            score=judge.score(chosen),
            confusion=confusion(judge.truth, decide(chosen, judge.costs), None, chosen.shape[1]),
            rivals={name: judge.score(values) for name, values in rivals.items()},
            ramp=None if ramp is None else judge.score(ramp),
            ramp_gain=None if ramp is None else judge.gain(ramp, rivals["plain SVM"]),
        )


@dataclass(frozen=True)
class Trial:
    """Tuning and fitting on some rows, and the predictions for others."""

    tuning: Tuning
    model: RampSVC
    held_out: Examples
    probabilities: dict[str, Floats]


def run_trial(
    search: Search, training: Examples, held_out: Examples, n_classes: int, budget: Budget
) -> Trial:
    tuning = search.tune(training, budget.share(0.35))
    models = {tuning.chosen: search.fit(training, tuning.chosen, budget.share(0.6))}
    contenders = {"chosen": tuning.chosen, "plain SVM": tuning.hinge, "ramp": tuning.ramp}
    for settings in contenders.values():
        if settings is not None and settings not in models:
            models[settings] = search.fit(training, settings, budget.share(0.8))
    predicted = {key: probabilities_of(m, held_out.X, n_classes) for key, m in models.items()}
    probabilities = {name: predicted[key] for name, key in contenders.items() if key is not None}

    rows = training.trainable()
    weights = rows.emphasis / rows.emphasis.mean()
    with warnings.catch_warnings(), single_threaded_blas():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        logistic = LogisticRegression(max_iter=200).fit(rows.X, rows.labels, weights)
    probabilities["logistic regression"] = probabilities_of(logistic, held_out.X, n_classes)
    shares = np.bincount(rows.labels, rows.weights, n_classes) / rows.weights.sum()
    probabilities["majority class"] = np.tile(shares, (len(held_out), 1))
    return Trial(tuning, models[tuning.chosen], held_out, probabilities)


def splits(examples: Examples, n_classes: int, effort: float, seed: int) -> list[Indices]:
    """The folds to hold out: all five of a small table, and of a larger one as few as suffice.

    They follow the given labels, so a review does not move them, and keep copies of a row together.
    """
    n_folds = max(_FOLDS, len(examples) // _MOST_ROWS)
    rows = TrainingSet(examples.X, np.arange(n_classes), examples.given, examples.weights, None)
    folds = []
    for fold in deal_folds(rows, n_folds, groups=examples.groups, random_state=seed):
        others = np.delete(np.where(examples.emphasis > 0, examples.labels, -1), fold.test)
        if len(fold.test) and len(np.unique(others[others >= 0])) > 1:
            folds.append(np.sort(fold.test))
    return folds[: math.ceil(_ENOUGH_ROWS * effort * n_folds / len(examples))]


def cross_validate(
    search: Search,
    examples: Examples,
    folds: list[Indices],
    n_classes: int,
    budget: Budget,
    announce: Callable[[str], None],
) -> Iterator[Trial]:
    """A trial for each fold, while there is time to do one as fully as the first."""
    seconds = 0.0
    for number, fold in enumerate(folds, 1):
        if seconds > budget.left:
            return
        announce(f"scoring, fold {number} of {len(folds)}")
        start = time.monotonic()
        training = examples[np.setdiff1d(np.arange(len(examples)), fold)]
        yield run_trial(search, training, examples[fold], n_classes, budget)
        seconds = time.monotonic() - start


def assess(trials: list[Trial], metric: str, costs: Floats | None, scheme: str) -> Assessment:
    parts = [trial.held_out for trial in trials]
    groups = [part.groups for part in parts if part.groups is not None]
    judge = Judge(
        metric=metric,
        costs=costs,
        truth=np.concatenate([part.given for part in parts]),
        weights=np.concatenate([part.weights for part in parts]),
        groups=np.concatenate(groups) if groups else None,
    )
    probabilities = {
        name: np.concatenate([trial.probabilities[name] for trial in trials])
        for name in trials[0].probabilities
    }
    # The folds' class shares differ by chance, which must not look like a ranking of the rows.
    probabilities["majority class"][:] = probabilities["majority class"].mean(axis=0)
    return Assessment.of(judge, probabilities, scheme)
