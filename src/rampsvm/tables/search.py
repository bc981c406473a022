"""Choosing the settings that were not given by hand, and fitting with them."""

import math
import time
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from rampsvm.estimators.ramp_svc import RampSVC
from rampsvm.models.fitting import fit_model
from rampsvm.models.options import FitOptions
from rampsvm.models.training import TrainingSet
from rampsvm.runtime.arrays import Floats, Indices, Mask, Matrix
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import thread_count
from rampsvm.selection.candidates import Candidate
from rampsvm.selection.grid import make_grid
from rampsvm.selection.out_of_fold import calibrate
from rampsvm.selection.scoring import LIKELIHOOD
from rampsvm.selection.splitting import N_FOLDS, deal_folds
from rampsvm.selection.tuning import tune
from rampsvm.tables.answers import probabilities_of
from rampsvm.tables.examples import Examples
from rampsvm.tables.metrics import LOSSES, Evaluator
from rampsvm.tables.warps import MOST_FEATURES, NORMS, Warps
from rampsvm.warping.warp import Warp

_TUNING_ROWS = 6000
_TUNING_CLASSES = 15  # the work grows with the pairs of classes, and all pairs share the settings
_FIRST_ROWS = 1500  # of a fit against the clock
_FEWEST_OF_A_CLASS = 50  # in a sample
# A kernel fit's time follows its rows × support vectors. By default that is kept to so many for
# each row of the table, and to so many in all where a row has no more than `_USUAL_TERMS` values.
_VALUES_PER_ROW, _MOST_VALUES, _USUAL_TERMS = 15_000, 8e9, 30
_NEARLY_ALL = 0.9  # so large a sample saves too little
# For warped rows, which are 1 apart on average.
_WARPED_CS, _WARPED_GAMMAS = (0.125, 0.5, 2.0, 8.0, 32.0), (0.5, 1.2)


@dataclass(frozen=True)
class Settings:
    C: float
    gamma: float | None  # None if the kernel has none, or for the usual "scale"
    mu: float

    @classmethod
    def of(cls, candidate: Candidate) -> "Settings":
        return cls(candidate.C, candidate.gamma or None, candidate.mu)


@dataclass(frozen=True)
class TriedSettings:
    settings: Settings
    score: float  # over the folds that it ran
    finished: bool


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """The best settings with each loss, and every candidate that ran."""

    chosen: Settings
    hinge: Settings
    ramp: Settings | None
    surface: tuple[TriedSettings, ...] = ()
    rows: int = 0
    cut_short: bool = False
    support_share: float = 0.5  # of the rows that the chosen settings were tried on
    warps: Warps | None = None


@dataclass(frozen=True)
class TimedFit:
    """A model, how many rows there was time for, and how long they took."""

    model: RampSVC
    warp: Warp | None
    rows: int
    seconds: float
    finished: bool

    def features(self, X: Matrix) -> Matrix:
        return X if self.warp is None else self.warp(X)

    def probabilities(self, X: Matrix, n_classes: int) -> Floats:
        return probabilities_of(self.model, self.features(X), n_classes)


@dataclass(frozen=True, kw_only=True)
class Procedure:
    """How to tune and fit on any subset of a table's rows."""

    C: float | None
    gamma: float | None
    mu: float | None
    metric: str | None  # None is accuracy as the class weights count it
    costs: Floats | None
    n_classes: int
    n_rows: int  # in the whole table
    effort: float
    seed: int
    options: dict[str, Any]  # of `RampSVC`, for every fit: the kernel, the threads and so on
    job_clock: Clock  # of which the stages' clocks are shares

    @property
    def tuning_rows(self) -> int:
        return max(int(_TUNING_ROWS * self.effort), 200)

    def affordable_rows(self, examples: Examples, tuning: Tuning) -> int:
        """How many of the rows that have weight a fit may take."""
        n_rows = int(np.count_nonzero(examples.emphasis))
        if self.options["kernel"] == "linear" or self.options["n_components"]:
            return n_rows
        terms = max(examples.X.size / len(examples) / _USUAL_TERMS, 1)
        values = min(_VALUES_PER_ROW * self.n_rows, _MOST_VALUES / terms)
        size = self.effort * math.sqrt(values / tuning.support_share)
        return (
            n_rows if size > _NEARLY_ALL * n_rows else max(int(size), min(self.tuning_rows, n_rows))
        )

    def tune(self, examples: Examples, clock: Clock) -> Tuning:
        kernel, warps = self.options["kernel"], None
        if kernel in NORMS and examples.X.shape[1] <= MOST_FEATURES:
            warps = Warps.learnt(
                examples,
                kernel,
                can_be_split=_can_be_split(examples),
                seed=self.seed,
                clock=clock.share(0.4),
                n_threads=thread_count(self.options["n_jobs"]),
            )
        return replace(self._search(examples, warps, clock), warps=warps)

    def _search(self, examples: Examples, warps: Warps | None, clock: Clock) -> Tuning:
        sizes = np.bincount(examples.labels[examples.emphasis > 0])
        if len(sizes) > 2 * _TUNING_CLASSES:
            largest = np.argsort(-sizes, kind="stable")[:_TUNING_CLASSES]
            examples = without(examples, ~np.isin(examples.labels, largest))
        examples = self.sample(examples, self.tuning_rows, warps)
        has_gamma = self.options["kernel"] != "linear"
        by_hand = None not in (self.C, self.mu) and (self.gamma is not None or not has_gamma)
        if by_hand or not _can_be_split(examples):
            settings = Settings(self.C or 1.0, self.gamma or (warps and 1.0), self.mu or 2.0)
            hinge = replace(settings, mu=math.inf)
            return Tuning(
                chosen=settings, hinge=hinge, ramp=None if settings == hinge else settings
            )

        weights, class_weight = examples.emphasis, None
        if self.metric is not None:  # which counts the rows without their class weights
            weights = examples.weights / examples.weights.mean()
            labels, firsts = np.unique(examples.labels, return_index=True)
            class_weight = dict(zip(labels, (examples.emphasis / weights)[firsts], strict=True))
        X = examples.X if warps is None else warps.mean(examples.X)
        training = TrainingSet.from_labels(
            X, examples.labels, weights, class_weight, lift_rare=True
        )
        # On a sample, the exact kernel is quicker than a low-rank one.
        options = replace(FitOptions(**self.options), n_components=None, random_state=self.seed)
        grid = make_grid(
            training,
            options,
            Cs=[self.C] if self.C else warps and _WARPED_CS,
            gammas=[self.gamma] if self.gamma else warps and _WARPED_GAMMAS,
            mus=self.mu and sorted({self.mu, math.inf}),
        )
        scoring, folds = self._scoring(training), warps.folds(examples) if warps else ()
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            tuned = tune(
                training, options, grid, clock, folds=folds, groups=examples.groups, scoring=scoring
            )
        best = Settings.of(tuned.best)
        ramp: Settings | None
        if (comparison := tuned.comparison) is not None:
            hinge, ramp = (
                Settings.of(grid[k]) for k in (comparison.hinge_index, comparison.ramp_index)
            )
        else:
            hinge, ramp = replace(best, mu=math.inf), replace(best, mu=self.mu or 2.0)
        hinge, ramp = (best, ramp) if best.mu == math.inf else (hinge, best)
        ramp = None if self.mu == math.inf else ramp
        most_folds = max(len(candidate.fold_scores) for candidate in grid)
        return Tuning(
            chosen=best if self.mu is None else ramp or hinge,
            hinge=hinge,
            ramp=ramp,
            surface=tuple(
                TriedSettings(Settings.of(c), c.score, len(c.fold_scores) == most_folds)
                for c in grid
                if c.score > -math.inf
            ),
            rows=len(examples),
            cut_short=not clock.seconds_left,
            support_share=max(tuned.best.sizes, default=len(examples)) / len(tuned.folds[0].train)
            or 1.0,
        )

    def fit_best(self, examples: Examples, tuning: Tuning, clock: Clock) -> tuple[Tuning, TimedFit]:
        """The chosen model, or the plain SVM if the ramp's best minimum gives up a whole class."""
        fit = self._fit_in_time(examples, tuning, clock)
        gives_up = fit.model.fitted_.constant_parts
        if gives_up and self.mu is None and self.job_clock.seconds_left > fit.seconds:
            tuning = replace(tuning, chosen=tuning.hinge)
            return tuning, self._fit_in_time(examples, tuning, clock)
        return tuning, fit

    def sample(self, examples: Examples, size: int, warps: Warps | None = None) -> Examples:
        """About `size` of the rows that have weight. Up to 40% are those that `warps` held out."""
        rows = np.flatnonzero(examples.emphasis)
        if warps is None or len(warps.by_fold) != 1 or size >= len(rows):
            return examples[rows[sample_by_class(examples.labels[rows], size, self.seed)]]
        held_out, picks = warps.is_held_out(examples)[rows], []
        n_held_out = min(int(held_out.sum()), size * 2 // 5)
        for some, count in ((rows[held_out], n_held_out), (rows[~held_out], size - n_held_out)):
            picks.append(some[sample_by_class(examples.labels[some], count, self.seed)])
        return examples[np.sort(np.concatenate(picks))]

    def _fit_in_time(self, examples: Examples, tuning: Tuning, clock: Clock) -> TimedFit:
        """A finished fit to a sample is far better than half a fit to all, so let samples grow.

        Nothing matters more than having a model, so the first may use all the job's time.
        """
        most = self.affordable_rows(examples, tuning)
        size = max(_FIRST_ROWS, _FEWEST_OF_A_CLASS * self.n_classes)
        size = min(size, most) if clock.is_limited else most
        best = self.fit(examples, tuning.chosen, tuning.warps, self.job_clock, size)
        while size < most and clock.seconds_left:
            # Time grows at most as the square of the rows; a first fit may also have compiled.
            growth = math.sqrt(0.8 * clock.seconds_left / max(best.seconds, 1e-3))
            size = min(int(size * max(growth, 1.5)), most)
            larger = self.fit(examples, tuning.chosen, tuning.warps, clock, size)
            if not larger.finished:
                break
            best = larger
            if clock.seconds_left < best.seconds:
                break
        return best

    def fit(
        self, examples: Examples, settings: Settings, warps: Warps | None, clock: Clock, size: int
    ) -> TimedFit:
        """On about `size` of the rows that have weight."""
        start = time.monotonic()
        if size < np.count_nonzero(examples.emphasis):
            examples = self.sample(examples, size, warps)
        model = self._calibrated(examples, settings, warps, clock)
        finished = clock.seconds_left > 0 and model.certificate_.status != "max_time"
        return TimedFit(model, warps and warps.mean, size, time.monotonic() - start, finished)

    def _calibrated(
        self, examples: Examples, settings: Settings, warps: Warps | None, clock: Clock
    ) -> RampSVC:
        """Rows of weight 0 stay, so that the model's rows are those of `examples`."""
        chosen = {"C": settings.C, "gamma": settings.gamma or "scale", "mu": settings.mu}
        given: dict[str, Any] = {**chosen, "random_state": self.seed, **self.options}
        X = examples.X if warps is None else warps.mean(examples.X)
        training = TrainingSet.from_labels(X, examples.labels, examples.emphasis, lift_rare=True)
        options = FitOptions(**given)
        engines = options.engines(training, Clock.starting_now(clock.max_time))
        model = fit_model(training, options, engines)
        if not (folds := warps and warps.folds(examples)):
            groups = examples.groups if _can_be_split(examples) else None
            folds = deal_folds(training, N_FOLDS, groups=groups, random_state=self.seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = calibrate(model, training, options, engines, folds)
        if _has_rare_class(training):
            given["class_weight"] = dict(
                zip(training.classes.tolist(), training.class_weight.tolist(), strict=True)
            )
        return RampSVC(**given, probability=True).with_model(model)

    def _scoring(self, training: TrainingSet) -> Any:
        """What the tuner is to maximise: the metric, of the decisions that the model will make."""
        lifted, n_classes = _has_rare_class(training), len(training.classes)
        # Accuracy is the noisier guide, and a constant can win it. But one far outlier, which
        # ramp loss is there to pass over, can ruin an unbounded kernel's likelihood.
        if self.metric is None and (lifted or self.options["kernel"] in NORMS):
            return LIKELIHOOD
        if (
            self.metric in (None, "accuracy", "balanced_accuracy")
            and self.costs is None
            and not lifted
        ):
            return self.metric
        if self.metric == "roc_auc" and n_classes == 2:
            return self.metric  # calibration keeps the order of the scores
        return self._merit

    def _merit(self, model: Any, X: Any, y: Indices, sample_weight: Floats | None = None) -> float:
        assert self.metric is not None
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        evaluator = Evaluator(metric=self.metric, costs=self.costs, truth=y, weights=weights)
        value = evaluator.value(probabilities_of(model, X, self.n_classes))
        return -value if self.metric in LOSSES else value


def without(examples: Examples, rows: Indices | Mask) -> Examples:
    emphasis = examples.emphasis.copy()
    emphasis[rows] = 0.0
    return replace(examples, emphasis=emphasis)


def _has_rare_class(training: TrainingSet) -> bool:
    return not np.array_equal(training.class_weight, training.odds)


def _can_be_split(examples: Examples) -> bool:
    rows = examples.emphasis > 0
    enough_groups = examples.groups is None or np.ptp(examples.groups[rows]) > 0
    return bool(enough_groups and (np.bincount(examples.labels[rows]) >= 3).sum() >= 2)


def sample_by_class(labels: Indices, size: int, seed: int) -> Indices:
    """About `size` sorted positions, in proportion but never thinning a class to a few rows."""
    if len(labels) <= size:
        return np.arange(len(labels))
    order = np.random.default_rng(seed).permutation(len(labels))
    counts = np.bincount(labels)
    quotas = np.maximum(
        counts * size // len(labels), min(_FEWEST_OF_A_CLASS, size // len(counts) + 1)
    )
    picks = [order[labels[order] == label][:quota] for label, quota in enumerate(quotas)]
    return np.sort(np.concatenate(picks))
