"""Scoring the whole procedure, tuning included, on rows that it never saw."""

import math
import time
import warnings
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from rampsvm.estimators.ramp_svc import RampSVC
from rampsvm.models.training import NOISY_SHARE, TrainingSet
from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import single_threaded_blas
from rampsvm.runtime.wording import counted
from rampsvm.selection.splitting import N_FOLDS, deal_folds
from rampsvm.tables.answers import probabilities_of
from rampsvm.tables.copies import units_of
from rampsvm.tables.examples import Examples
from rampsvm.tables.fitting import TimedFit, fit_best, fit_sample, most_rows
from rampsvm.tables.metrics import Evaluator, Score, confusion, decide
from rampsvm.tables.sampling import NEARLY_ALL, sample
from rampsvm.tables.search import Procedure, Settings, Tuning

_ROWS_AT_A_TIME, _SCORES_AT_A_TIME = 1000, 1e6  # predicted between looks at the clock
_ENOUGH_ROWS = 3000  # held out, for an interval within two points either way
_MOST_ROWS = 20_000
_RIVAL_TOL = 0.01  # as in tuning: a rival is scored, but never certified or kept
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
    ramp, hinge : the scores of the best of each loss after screening, whichever was chosen.
    ramp_gain : by how much the first beat the second on the same rows.
    """

    metric: str
    rows: int
    scheme: str
    score: Score
    confusion: Floats
    rivals: dict[str, Score]
    ramp: Score | None = None
    hinge: Score | None = None
    ramp_gain: Score | None = None

    @classmethod
    def of(
        cls, evaluator: Evaluator, probabilities: dict[str, Floats], scheme: str
    ) -> "Assessment":
        """From the probabilities of "chosen", perhaps "ramp" and "hinge", and named rivals."""
        rivals = dict(probabilities)
        chosen, ramp, hinge = (
            rivals.pop("chosen"),
            rivals.pop("ramp", None),
            rivals.pop("hinge", None),
        )
        losses = {}
        if ramp is not None and hinge is not None:
            losses = {"ramp": evaluator.score(ramp), "hinge": evaluator.score(hinge)}
            losses["ramp_gain"] = evaluator.gain(ramp, hinge)
        return cls(
            metric=evaluator.metric,
            rows=len(evaluator.truth),
            scheme=scheme,
            score=evaluator.score(chosen),
            confusion=confusion(
                evaluator.truth, decide(chosen, evaluator.costs), None, chosen.shape[1]
            ),
            rivals={name: evaluator.score(values) for name, values in rivals.items()},
            **losses,
        )


@dataclass(frozen=True)
class Trial:
    """Tuning and fitting on some rows, and the predictions for others."""

    fit: TimedFit
    held_out: Examples
    units: Indices  # of the held-out rows
    probabilities: dict[str, Floats]


def _run_trial(
    procedure: Procedure, examples: Examples, held_out: Examples, units: Indices, clock: Clock
) -> Trial:
    n_classes = procedure.n_classes
    tuning = procedure.tune(examples, clock.share(0.45 if procedure.screens else 0.35))
    fit = fit_best(procedure, examples, tuning, clock.share(0.6))
    start = time.monotonic()
    scored, chosen = _predict_in_time(fit, held_out, n_classes, clock.share(0.5))
    held_out, seconds = held_out[scored], fit.seconds + time.monotonic() - start

    probabilities = {"chosen": chosen}
    for name, its_procedure, tuning in _other_svms(procedure, examples, fit, clock):
        if tuning is fit.tuning:
            probabilities[name] = chosen
        elif clock.seconds_left > seconds:
            roughly = replace(its_procedure, options={**procedure.options, "tol": _RIVAL_TOL})
            rival = fit_sample(roughly, examples, tuning, clock, fit.size, fit)
            if rival.finished:  # or it would make the chosen model look better than it is
                probabilities[name] = rival.probabilities(held_out.X, n_classes)
    if clock.seconds_left and (
        logistic := _logistic_regression(sample(examples, fit.size, procedure.seed), clock)
    ):
        probabilities["logistic regression"] = probabilities_of(logistic, held_out.X, n_classes)
    totals = np.bincount(examples.labels, examples.weights * (examples.emphasis > 0), n_classes)
    probabilities["majority class"] = np.tile(totals / totals.sum(), (len(held_out), 1))
    return Trial(fit, held_out, units[scored], probabilities)


def _other_svms(
    procedure: Procedure, examples: Examples, fit: TimedFit, clock: Clock
) -> Iterator[tuple[str, Procedure, Tuning]]:
    """How to fit each rival SVM. One that is no other than `fit` has its very tuning."""
    tuning, calibration = fit.tuning, fit.model.calibration_

    def with_settings(settings: Settings) -> Tuning:
        return tuning if settings == tuning.chosen else replace(tuning, chosen=settings)

    hinge = with_settings(tuning.hinge)
    assert calibration is not None
    if len(tuning.screened) > NOISY_SHARE * examples.n_trainable:  # then other settings may suit
        plain = procedure.plain.choose(examples, [tuning.warps], None, clock.share(0.3))
        if not plain.cut_short:
            yield "plain SVM", procedure.plain, plain
    elif len(tuning.screened) or calibration.noise_rates is not None:
        yield "plain SVM", procedure.plain, replace(hinge, screening=None)
    else:
        yield "plain SVM", procedure.plain, hinge
    if tuning.ramp is not None:
        yield "hinge", procedure, hinge
        yield "ramp", procedure, with_settings(tuning.ramp)


def _predict_in_time(
    fit: TimedFit, rows: Examples, n_classes: int, clock: Clock
) -> tuple[Indices, Floats]:
    """Which of the rows there was time for, a random share of them, and their probabilities."""
    size = min(_ROWS_AT_A_TIME, _SCORES_AT_A_TIME / len(fit.model.parts_))
    n_pieces = math.ceil(len(rows) / size) if clock.is_limited else 1
    order = np.random.default_rng(0).permutation(len(rows))
    probabilities = np.full((len(rows), n_classes), math.nan)
    for piece in np.array_split(order, n_pieces):
        probabilities[piece] = fit.probabilities(rows.X[piece], n_classes)
        if not clock.seconds_left:
            break
    scored = np.flatnonzero(~np.isnan(probabilities[:, 0]))
    return scored, probabilities[scored]


def _logistic_regression(rows: Examples, clock: Clock) -> LogisticRegression | None:
    """Fitted in short runs, so that it too heeds the deadline; None if it misses that."""
    model = LogisticRegression(max_iter=40, warm_start=True)
    with warnings.catch_warnings(), single_threaded_blas():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        for _ in range(8):
            model.fit(rows.X, rows.labels, rows.emphasis)
            if model.n_iter_.max() < model.max_iter:
                break
            if not clock.seconds_left:
                return None
    return model


def _splits(examples: Examples, units: Indices, procedure: Procedure) -> list[Indices]:
    """The folds to hold out: all five of a small table, and of a larger one as few as suffice.

    They follow the given labels, so a review does not move them.
    """
    n_folds, n_classes = max(N_FOLDS, len(examples) // _MOST_ROWS), procedure.n_classes
    rows = TrainingSet(examples.X, np.arange(n_classes), examples.given, examples.weights, None)
    folds = []
    for fold in deal_folds(rows, n_folds, groups=units, random_state=procedure.seed):
        others = np.delete(np.where(examples.emphasis > 0, examples.labels, -1), fold.test)
        if len(fold.test) and len(np.unique(others[others >= 0])) > 1:
            folds.append(np.sort(fold.test))
    n_units = len(np.unique(units))
    enough = min(_ENOUGH_ROWS * n_folds / n_units, _MOST_PAIRS / math.comb(n_classes, 2))
    return folds[: math.ceil(enough * procedure.effort)]


@dataclass(frozen=True)
class Run:
    """The model of all the rows, and the trials that say how good it is."""

    fit: TimedFit
    trials: list[Trial]
    scheme: str
    n_rows: int  # that have weight
    affordable_rows: int  # if there is time
    # Of the training table's rows. Each of them is also trained on by the other folds, so like
    # rows err together; for a model that goes by the nearest row, that doubles the variance.
    scored_share: float = 0.0

    def assess(self, metric: str, costs: Floats | None) -> Assessment | None:
        if not self.trials:
            return None
        parts = [trial.held_out for trial in self.trials]
        evaluator = Evaluator(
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
        return Assessment.of(evaluator, probabilities, self.scheme)

    @property
    def model(self) -> RampSVC:
        """With a certificate that says how many of the rows it is about."""
        fitted, share = self.fit.model.fitted_, {"sampled_share": self.fit.rows / self.n_rows}
        return copy(self.fit.model).with_model(fitted.qualified(**share))

    def caveats(self) -> list[str]:
        notes = []
        if self.fit.tuning.cut_short:
            notes.append("Time ran out in the tuning, so better settings may exist.")
        rows = f"{self.fit.rows:,} of the {self.n_rows:,} rows; the certificate is about those"
        has_a_cap = self.affordable_rows < self.n_rows
        is_capped = has_a_cap and self.fit.size >= NEARLY_ALL * self.affordable_rows
        if self.fit.rows < self.n_rows and not is_capped:
            notes.append(f"Time allowed training on {rows}.")
        elif self.fit.rows < self.n_rows:
            notes.append(
                f"To keep the fit quick, it was trained on {rows}. A higher --effort (effort= in "
                "Python) trains on that many times more."
            )
        others = [t.fit for t in self.trials if t.fit is not self.fit]
        if not all(fit.model.certificate_.is_kkt for fit in others):
            notes.append("The fits behind the score did not converge, so it may be too low.")
        elif any(fit.rows < self.fit.rows / 2 for fit in others):
            notes.append("The fits behind the score had far fewer rows, so it may be too low.")
        if self.trials and (count := len(np.unique(units := self._units()))) < min(10, len(units)):
            notes.append(f"The score rests on {counted(count, 'group')}, so it is very rough.")
        return notes

    def _units(self) -> Indices:
        return np.concatenate([trial.units for trial in self.trials])


def learn(
    procedure: Procedure,
    examples: Examples,
    test: Examples | None,
    clock: Clock,
    announce: Callable[[int, str], None],
) -> Run:
    """Tune and fit on all of `examples`, and try the same on `test`, or else on held-out folds."""
    n_rows = examples.n_trainable
    if test is not None:
        announce(3, "tuning and fitting")
        trial = _run_trial(procedure, examples, test, units_of(test), clock)
        most = most_rows(procedure, examples, trial.fit.tuning)
        return Run(trial.fit, [trial], "test rows", n_rows, most)

    units = units_of(examples)
    folds = _splits(examples, units, procedure)
    trials: list[Trial] = []
    on_trial, scoring, seconds = replace(procedure, is_trial=True), clock.share(0.5), 0.0
    for number, fold in enumerate(folds, 1):
        # Better fewer folds than one done less fully than the first.
        if seconds > scoring.seconds_left:
            break
        announce(2, f"scoring, fold {number} of {len(folds)}")
        start = time.monotonic()
        others = examples.without(fold)
        trials.append(_run_trial(on_trial, others, examples[fold], units[fold], scoring))
        seconds = time.monotonic() - start

    announce(3, "tuning and fitting on all rows")
    scheme = "rows held out from tuning and training"
    share = sum(len(trial.held_out) for trial in trials) / len(examples)
    first = trials[0].fit if trials else None
    if first:
        most = most_rows(procedure, examples, first.tuning)
        is_as_good = most < n_rows and first.size >= NEARLY_ALL * most
        if is_as_good or clock.seconds_left < first.seconds:
            return Run(first, trials, scheme, n_rows, most, share)
    if first and (first.tuning.rows >= 0.95 * procedure.tuning_rows or first.tuning.cut_short):
        # Another sample, or another short search, would be no better.
        tuning = procedure.extended(first.tuning, examples, clock.share(0.2))
    else:
        tuning = procedure.tune(examples, clock.share(0.6 if procedure.screens else 0.5))
    fit = fit_best(procedure, examples, tuning, clock, first)
    if first and first.finished and not (fit.finished and fit.rows > first.rows):
        fit = first
    return Run(fit, trials, scheme, n_rows, most_rows(procedure, examples, fit.tuning), share)
