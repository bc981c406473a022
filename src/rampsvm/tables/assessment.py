"""Scoring the whole procedure, tuning included, on rows that it never saw."""

import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from rampsvm.estimators.folds.splitting import deal_folds
from rampsvm.estimators.ramp_svc import RampSVC
from rampsvm.estimators.training import TrainingSet
from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.threads import single_threaded_blas
from rampsvm.tables.examples import Examples
from rampsvm.tables.metrics import Judge, Score, confusion, decide
from rampsvm.tables.search import Budget, Search, Tuning, probabilities_of
from rampsvm.tables.wording import counted

_FOLDS = 5
_ENOUGH_ROWS = 3000  # held out, for an interval within two points either way
_MOST_ROWS = 20_000
_MOST_PAIRS = 2500  # of classes, over all the folds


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
    rivals : the scores of a plain SVM, logistic regression and the majority class, if time
        allowed.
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
        ramp = ramp if "plain SVM" in rivals else None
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


def _run_trial(
    search: Search, training: Examples, held_out: Examples, n_classes: int, budget: Budget
) -> Trial:
    tuning = search.tune(training, budget.share(0.35))
    tuning, model = search.fit_best(training, tuning, budget.share(0.6))
    models = {tuning.chosen: model}
    contenders = {"chosen": tuning.chosen, "plain SVM": tuning.hinge, "ramp": tuning.ramp}
    for settings in contenders.values():
        if settings is not None and settings not in models:
            models[settings] = search.fit(training, settings, budget.share(0.8))
    predicted = {key: probabilities_of(m, held_out.X, n_classes) for key, m in models.items()}
    # A rival that was stopped early would make the chosen model look better than it is.
    probabilities = {
        name: predicted[key]
        for name, key in contenders.items()
        if key and (name == "chosen" or models[key].certificate_.status != "max_time")
    }

    rows = training.trainable()
    if logistic := _logistic_regression(rows, budget):
        probabilities["logistic regression"] = probabilities_of(logistic, held_out.X, n_classes)
    shares = np.bincount(rows.labels, rows.weights, n_classes) / rows.weights.sum()
    probabilities["majority class"] = np.tile(shares, (len(held_out), 1))
    return Trial(tuning, model, held_out, probabilities)


def _logistic_regression(rows: Examples, budget: Budget) -> LogisticRegression | None:
    """Fitted in short runs, so that it too heeds the deadline; None if it misses that."""
    model = LogisticRegression(max_iter=40, warm_start=True)
    with warnings.catch_warnings(), single_threaded_blas():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        for _ in range(8):
            model.fit(rows.X, rows.labels, rows.emphasis)
            if model.n_iter_.max() < model.max_iter:
                break
            if not budget.left:
                return None
    return model


def _splits(examples: Examples, n_classes: int, effort: float, seed: int) -> list[Indices]:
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
    enough = min(_ENOUGH_ROWS * n_folds / len(examples), _MOST_PAIRS / math.comb(n_classes, 2))
    return folds[: math.ceil(enough * effort)]


@dataclass(frozen=True)
class Run:
    """The model of all the rows, and the trials that say how good it is."""

    tuning: Tuning
    model: RampSVC
    trials: list[Trial]
    scheme: str

    def assess(self, metric: str, costs: Floats | None) -> Assessment | None:
        if not self.trials:
            return None
        parts = [trial.held_out for trial in self.trials]
        judge = Judge(
            metric=metric,
            costs=costs,
            truth=np.concatenate([part.given for part in parts]),
            weights=np.concatenate([part.weights for part in parts]),
            groups=self._groups(),
        )
        probabilities = {
            name: np.concatenate([trial.probabilities[name] for trial in self.trials])
            for name in self.trials[0].probabilities
            if all(name in trial.probabilities for trial in self.trials)
        }
        # The folds' class shares differ by chance, which must not look like a ranking of the rows.
        probabilities["majority class"][:] = probabilities["majority class"].mean(axis=0)
        return Assessment.of(judge, probabilities, self.scheme)

    def caveats(self) -> list[str]:
        notes = []
        if self.tuning.cut_short:
            notes.append("Time ran out in the tuning, so better settings may exist.")
        if any(t.model is not self.model and not t.model.certificate_.is_kkt for t in self.trials):
            notes.append("The fits behind the score did not converge, so it may be too low.")
        if (groups := self._groups()) is not None and (count := len(np.unique(groups))) < 10:
            notes.append(
                f"The score rests on {counted(count, 'group')}: its interval is too narrow."
            )
        return notes

    def _groups(self) -> Indices | None:
        groups = [t.held_out.groups for t in self.trials if t.held_out.groups is not None]
        return np.concatenate(groups) if groups else None


def learn(
    search: Search,
    examples: Examples,
    test: Examples | None,
    n_classes: int,
    budget: Budget,
    announce: Callable[[str], None],
) -> Run:
    """Tune and fit on all of `examples`, and try the same on `test`, or else on held-out folds."""
    if test is not None:
        announce("tuning and fitting")
        trial = _run_trial(search, examples, test, n_classes, budget)
        return Run(trial.tuning, trial.model, [trial], "test rows")

    folds = _splits(examples, n_classes, search.effort, search.seed)
    trials: list[Trial] = []
    scoring, seconds = budget.share(0.6), 0.0
    for number, fold in enumerate(folds, 1):
        if seconds > scoring.left:  # better fewer folds than one done less fully than the first
            break
        announce(f"scoring, fold {number} of {len(folds)}")
        start = time.monotonic()
        training = examples[np.delete(np.arange(len(examples)), fold)]
        trials.append(_run_trial(search, training, examples[fold], n_classes, scoring))
        seconds = time.monotonic() - start

    announce("tuning and fitting on all rows")
    if trials and trials[0].tuning.rows >= 0.95 * search.tuning_rows:
        tuning = trials[0].tuning  # another sample of the same size would be no better
    else:
        tuning = search.tune(examples, budget.share(0.5))
    tuning, model = search.fit_best(examples, tuning, budget)
    return Run(tuning, model, trials, "rows held out from tuning and training")
