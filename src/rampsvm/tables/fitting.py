"""Fitting and calibrating a table's SVM, on as many rows as time and effort allow."""

import math
import time
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from rampsvm.estimators.ramp_svc import RampSVC
from rampsvm.models.fitted import FittedModel
from rampsvm.models.fitting import fit_model
from rampsvm.models.options import FitOptions
from rampsvm.models.training import TrainingSet
from rampsvm.runtime.arrays import Floats, Indices, Matrix
from rampsvm.runtime.clock import Clock
from rampsvm.selection.out_of_fold import calibrate
from rampsvm.selection.splitting import N_FOLDS, deal_folds
from rampsvm.tables.answers import probabilities_of
from rampsvm.tables.examples import Examples
from rampsvm.tables.sampling import FEWEST_OF_A_CLASS, affordable_rows, sample
from rampsvm.tables.search import Procedure, Tuning

_FIRST_ROWS = 1500  # of a fit against the clock
_GROWTH = (1.5, 4.0)  # of a sample; a small fit, whose values are all cached, flatters a large one
_FEW_OUTLIERS = 0.01  # of the rows; dropping no more leaves a calibration as good as it was


@dataclass(frozen=True, kw_only=True)
class TimedFit:
    """A model, the rows that it was fitted to, and how long they took."""

    model: RampSVC
    tuning: Tuning  # whose chosen settings it has
    positions: Indices  # in the table, of the model's rows
    size: int  # the number of rows that was asked for
    rows: int  # that had weight
    seconds: float
    finished: bool

    def is_start_for(self, examples: Examples, tuning: Tuning) -> bool:
        """Whether only μ, or which rows have weight, would differ."""
        own = self.tuning
        same_problem = tuning.warps is own.warps and (
            replace(tuning.chosen, mu=own.chosen.mu) == own.chosen
        )
        return self.finished and same_problem and np.array_equal(examples.positions, self.positions)

    def probabilities(self, X: Matrix, n_classes: int) -> Floats:
        return probabilities_of(self.model, self.tuning.warps.features(X), n_classes)


def most_rows(procedure: Procedure, examples: Examples, tuning: Tuning) -> int:
    """What a fit would take, given the time."""
    if procedure.options["kernel"] == "linear" or procedure.options["n_components"]:
        return examples.n_trainable
    return affordable_rows(examples, tuning.support_share, procedure.effort)


def fit_best(
    procedure: Procedure,
    examples: Examples,
    tuning: Tuning,
    clock: Clock,
    earlier: TimedFit | None = None,
) -> TimedFit:
    """The chosen model, or the plain SVM if the ramp's best minimum gives up a whole class."""
    fit = _fit_in_time(procedure, examples, tuning, clock, earlier)
    gives_up = fit.model.fitted_.constant_parts
    if gives_up and procedure.mu is None and procedure.job_clock.seconds_left > fit.seconds:
        return _fit_in_time(procedure, examples, replace(tuning, chosen=tuning.hinge), clock, None)
    return fit


def _fit_in_time(
    procedure: Procedure, examples: Examples, tuning: Tuning, clock: Clock, earlier: TimedFit | None
) -> TimedFit:
    """A finished fit to a sample is far better than half a fit to all, so let samples grow.

    Nothing matters more than having a model, so the first may use all the job's time.
    """

    def fit(size: int, clock: Clock) -> TimedFit:
        return fit_sample(procedure, examples, tuning, clock, size, earlier)

    most = size = most_rows(procedure, examples, tuning)
    if clock.is_limited:
        size = min(max(_FIRST_ROWS, FEWEST_OF_A_CLASS * procedure.n_classes), most)
    best = fit(size, procedure.job_clock)
    while size < most and clock.seconds_left:
        # Time grows at most as the square of the rows; a first fit may also have compiled.
        growth = math.sqrt(0.8 * clock.seconds_left / max(best.seconds, 1e-3))
        size = min(int(size * np.clip(growth, *_GROWTH)), most)
        if not (larger := fit(size, clock)).finished:
            break
        best = larger
        if clock.seconds_left < best.seconds:
            break
    return best


def fit_sample(
    procedure: Procedure,
    examples: Examples,
    tuning: Tuning,
    clock: Clock,
    size: int,
    earlier: TimedFit | None = None,
) -> TimedFit:
    """On about `size` of the rows that have weight, perhaps from an `earlier` fit to like rows.

    Unless they are sampled, rows of weight 0 stay, so that the model's are those of `examples`.
    """
    began, settings, warps = time.monotonic(), tuning.chosen, tuning.warps
    if size < examples.n_trainable:
        examples = sample(examples, size, procedure.seed, warps.scarce_rows(examples.positions))
    chosen = {"C": settings.C, "gamma": settings.gamma or "scale", "mu": settings.mu}
    given: dict[str, Any] = {**chosen, "random_state": procedure.seed, **procedure.options}
    X, options = warps.features(examples.X), FitOptions(**given)
    screening = tuning.screening and tuning.screening.among(examples)
    training = TrainingSet.from_labels(
        X, examples.labels, examples.emphasis, lift_rare=True, screening=screening
    )
    engines = options.engines(training, Clock.starting_now(clock.max_time))
    # Smoothed, a ramp's minimum is next to the hinge's, so that a descent from either will do.
    resumes = options.smoothing and earlier and earlier.is_start_for(examples, tuning)
    start = earlier.model.fitted_ if earlier and resumes else None
    model = fit_model(training, options, engines, earlier=start)
    if start and _can_share_calibration(model, start, size, procedure.trusts_labels):
        model = replace(model, calibration=start.calibration)
    else:
        groups = examples.groups if examples.can_be_split else None
        folds = warps.folds(examples.X, examples.positions, examples.emphasis) or deal_folds(
            training, N_FOLDS, groups=groups, random_state=procedure.seed
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = calibrate(
                model, training, options, engines, folds, trusts_labels=procedure.trusts_labels
            )
    if training.is_lifted:
        factors = zip(training.classes.tolist(), training.class_weight.tolist(), strict=True)
        given["class_weight"] = dict(factors)
    svm = RampSVC(**given, probability=True).with_model(model)
    finished = clock.seconds_left > 0 and model.certificate.status != "max_time"
    return TimedFit(
        model=svm,
        tuning=tuning,
        positions=examples.positions,
        size=size,
        rows=examples.n_trainable,
        seconds=time.monotonic() - began,
        finished=finished,
    )


def _can_share_calibration(
    model: FittedModel, other: FittedModel, n_rows: int, trusts_labels: bool
) -> bool:
    """Whether they have the same classes and costs, and leave out nearly the same rows."""
    assert other.calibration is not None
    if trusts_labels and other.calibration.noise_rates is not None:
        return False
    if not np.array_equal(model.classes, other.classes):
        return False
    ours, theirs = (np.concatenate([part.outliers for part in m.parts]) for m in (model, other))
    same_costs = np.allclose(model.class_weight, other.class_weight, rtol=0.1)
    screened = abs(model.certificate.screened - other.certificate.screened)
    return same_costs and len(np.setxor1d(ours, theirs)) + screened <= _FEW_OUTLIERS * n_rows
