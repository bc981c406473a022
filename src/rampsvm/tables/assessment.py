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
from rampsvm.estimators.training import TrainingSet
from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.threads import single_threaded_blas
from rampsvm.tables.answers import probabilities_of
from rampsvm.tables.copies import units_of
from rampsvm.tables.examples import Examples
from rampsvm.tables.metrics import Judge, Score, confusion, decide
from rampsvm.tables.search import Budget, Search, Training, Tuning, without
from rampsvm.tables.wording import counted

_FOLDS = 5
_ROWS_AT_A_TIME = 1000  # predicted between looks at the clock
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
    training: Training
    held_out: Examples
    units: Indices  # of the held-out rows
    probabilities: dict[str, Floats]


def _run_trial(
    search: Search, examples: Examples, held_out: Examples, units: Indices, budget: Budget
) -> Trial:
    n_classes = search.n_classes
    tuning = search.tune(examples, budget.share(0.35))
    tuning, training = search.fit_best(examples, tuning, budget.share(0.6))
    start = time.monotonic()
    scored, chosen = _predict_in_time(training, held_out, n_classes, budget.share(0.5))
    held_out, seconds = held_out[scored], training.seconds + time.monotonic() - start

    # A rival that was stopped early would make the chosen model look better than it is.
    predicted = {tuning.chosen: chosen}
    contenders = {"chosen": tuning.chosen, "plain SVM": tuning.hinge, "ramp": tuning.ramp}
    for settings in contenders.values():
        if settings is not None and settings not in predicted and budget.left > seconds:
            rival = search.fit(examples, settings, budget, training.rows)
            if rival.finished:
                predicted[settings] = probabilities_of(rival.model, held_out.X, n_classes)
    probabilities = {name: predicted[key] for name, key in contenders.items() if key in predicted}
    if budget.left and (
        logistic := _logistic_regression(search.sample(examples, training.rows), budget)
    ):
        probabilities["logistic regression"] = probabilities_of(logistic, held_out.X, n_classes)
    totals = np.bincount(examples.labels, examples.weights * (examples.emphasis > 0), n_classes)
    probabilities["majority class"] = np.tile(totals / totals.sum(), (len(held_out), 1))
    return Trial(tuning, training, held_out, units[scored], probabilities)


def _predict_in_time(
    training: Training, rows: Examples, n_classes: int, budget: Budget
) -> tuple[Indices, Floats]:
    """Which of the rows there was time for, a random share of them, and their probabilities."""
    n_pieces = 1 if budget.deadline == math.inf else math.ceil(len(rows) / _ROWS_AT_A_TIME)
    order = np.random.default_rng(0).permutation(len(rows))
    probabilities = np.full((len(rows), n_classes), math.nan)
    for piece in np.array_split(order, n_pieces):
        probabilities[piece] = probabilities_of(training.model, rows.X[piece], n_classes)
        if not budget.left:
            break
    scored = np.flatnonzero(~np.isnan(probabilities[:, 0]))
    return scored, probabilities[scored]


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


def _splits(examples: Examples, units: Indices, search: Search) -> list[Indices]:
    """The folds to hold out: all five of a small table, and of a larger one as few as suffice.

    They follow the given labels, so a review does not move them.
    """
    n_folds, n_classes = max(_FOLDS, len(examples) // _MOST_ROWS), search.n_classes
    rows = TrainingSet(examples.X, np.arange(n_classes), examples.given, examples.weights, None)
    folds = []
    for fold in deal_folds(rows, n_folds, groups=units, random_state=search.seed):
        others = np.delete(np.where(examples.emphasis > 0, examples.labels, -1), fold.test)
        if len(fold.test) and len(np.unique(others[others >= 0])) > 1:
            folds.append(np.sort(fold.test))
    n_units = len(np.unique(units))
    enough = min(_ENOUGH_ROWS * n_folds / n_units, _MOST_PAIRS / math.comb(n_classes, 2))
    return folds[: math.ceil(enough * search.effort)]


@dataclass(frozen=True)
class Run:
    """The model of all the rows, and the trials that say how good it is."""

    tuning: Tuning
    training: Training
    trials: list[Trial]
    scheme: str
    n_rows: int  # that could have been trained on
    # Of the training table's rows. Each of them is also trained on by the other folds, so like
    # rows err together; for a model that goes by the nearest row, that doubles the variance.
    scored_share: float = 0.0

    def assess(self, metric: str, costs: Floats | None) -> Assessment | None:
        if not self.trials:
            return None
        parts = [trial.held_out for trial in self.trials]
        judge = Judge(
            metric=metric,
            costs=costs,
            truth=np.concatenate([part.given for part in parts]),
            weights=np.concatenate([part.weights for part in parts]),
            units=self._units(),
            inflation=1 + self.scored_share,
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
        if self.training.rows < self.n_rows:
            notes.append(
                f"Time allowed training on {self.training.rows:,} of the {self.n_rows:,} rows; "
                "the certificate is about those."
            )
        others = [t.training for t in self.trials if t.training is not self.training]
        if not all(training.model.certificate_.is_kkt for training in others):
            notes.append("The fits behind the score did not converge, so it may be too low.")
        elif any(training.rows < self.training.rows / 2 for training in others):
            notes.append("The fits behind the score had far fewer rows, so it may be too low.")
        if self.trials and (count := len(np.unique(units := self._units()))) < min(10, len(units)):
            notes.append(f"The score rests on {counted(count, 'group')}, so it is very rough.")
        return notes

    def _units(self) -> Indices:
        return np.concatenate([trial.units for trial in self.trials])


def learn(
    search: Search,
    examples: Examples,
    test: Examples | None,
    budget: Budget,
    announce: Callable[[str], None],
) -> Run:
    """Tune and fit on all of `examples`, and try the same on `test`, or else on held-out folds."""
    n_rows = int(np.count_nonzero(examples.emphasis))
    if test is not None:
        announce("tuning and fitting")
        trial = _run_trial(search, examples, test, units_of(test), budget)
        return Run(trial.tuning, trial.training, [trial], "test rows", n_rows)

    units = units_of(examples)
    folds = _splits(examples, units, search)
    trials: list[Trial] = []
    scoring, seconds = budget.share(0.5), 0.0
    for number, fold in enumerate(folds, 1):
        if seconds > scoring.left:  # better fewer folds than one done less fully than the first
            break
        announce(f"scoring, fold {number} of {len(folds)}")
        start = time.monotonic()
        others = without(examples, fold)
        trials.append(_run_trial(search, others, examples[fold], units[fold], scoring))
        seconds = time.monotonic() - start

    announce("tuning and fitting on all rows")
    scheme = "rows held out from tuning and training"
    share = sum(len(trial.held_out) for trial in trials) / len(examples)
    first = trials[0] if trials else None
    if first and budget.left < first.training.seconds:
        return Run(first.tuning, first.training, trials, scheme, n_rows, share)
    if first and (first.tuning.rows >= 0.95 * search.tuning_rows or first.tuning.cut_short):
        tuning = first.tuning  # another sample, or another short search, would be no better
    else:
        tuning = search.tune(examples, budget.share(0.5))
    tuning, training = search.fit_best(examples, tuning, budget)
    if (
        first
        and first.training.finished
        and not (training.finished and training.rows > first.training.rows)
    ):
        tuning, training = first.tuning, first.training
    return Run(tuning, training, trials, scheme, n_rows, share)
