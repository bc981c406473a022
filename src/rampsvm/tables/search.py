"""Choosing the settings that were not given by hand, and fitting with them."""

import math
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from rampsvm.estimators.ramp_svc import ConstantModelWarning, RampSVC
from rampsvm.estimators.tuning.classifier import RampSVCCV
from rampsvm.runtime.arrays import Floats, Indices, Mask
from rampsvm.tables.answers import probabilities_of
from rampsvm.tables.examples import Examples
from rampsvm.tables.metrics import LOSSES, Judge

_TUNING_ROWS = 6000
_TUNING_FOLDS = 5
_TUNING_CLASSES = 15  # the work grows with the pairs of classes, and all pairs share the settings
_FIRST_ROWS = 1500  # of a fit against the clock
_FEWEST_OF_A_CLASS = 50  # in a sample


@dataclass(frozen=True)
class Budget:
    """A deadline that stages take shares of. Time that one leaves unused goes to the later ones."""

    deadline: float
    final_deadline: float  # of the whole job

    @classmethod
    def of(cls, seconds: float | None) -> "Budget":
        deadline = time.monotonic() + (math.inf if seconds is None else seconds)
        return cls(deadline, deadline)

    @property
    def left(self) -> float:
        return max(self.deadline - time.monotonic(), 0.0)

    @property
    def max_time(self) -> float | None:
        return None if self.deadline == math.inf else max(self.left, 0.02)

    def share(self, fraction: float) -> "Budget":
        return Budget(time.monotonic() + self.left * fraction, self.final_deadline)

    def whole(self) -> "Budget":
        return Budget(self.final_deadline, self.final_deadline)


@dataclass(frozen=True)
class Settings:
    C: float
    gamma: float | None  # None if the kernel has none, or for the usual "scale"
    mu: float


@dataclass(frozen=True)
class Candidate:
    settings: Settings
    score: float  # over the folds that it ran
    finished: bool


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """The best settings with each loss, and every candidate that ran."""

    chosen: Settings
    hinge: Settings
    ramp: Settings | None
    surface: tuple[Candidate, ...] = ()
    rows: int = 0
    cut_short: bool = False


@dataclass(frozen=True)
class Training:
    """A model, how many rows there was time for, and how long they took."""

    model: RampSVC
    rows: int
    seconds: float
    finished: bool


@dataclass(frozen=True, kw_only=True)
class Search:
    """How to tune and fit on any subset of a table's rows."""

    C: float | None
    gamma: float | None
    mu: float | None
    metric: str | None  # None is accuracy as the class weights count it
    costs: Floats | None
    n_classes: int
    effort: float
    seed: int
    options: dict[str, Any]  # for every estimator: the kernel, the threads and so on

    @property
    def tuning_rows(self) -> int:
        return max(int(_TUNING_ROWS * self.effort), 200)

    def tune(self, examples: Examples, budget: Budget) -> Tuning:
        sizes = np.bincount(examples.labels[examples.emphasis > 0])
        if len(sizes) > 2 * _TUNING_CLASSES:
            largest = np.argsort(-sizes, kind="stable")[:_TUNING_CLASSES]
            examples = without(examples, ~np.isin(examples.labels, largest))
        examples = self.sample(examples, self.tuning_rows)
        has_gamma = self.options["kernel"] != "linear"
        by_hand = None not in (self.C, self.mu) and (self.gamma is not None or not has_gamma)
        if by_hand or not _can_be_split(examples):
            settings = Settings(self.C or 1.0, self.gamma, self.mu or 2.0)
            hinge = replace(settings, mu=math.inf)
            return Tuning(
                chosen=settings, hinge=hinge, ramp=None if settings == hinge else settings
            )

        weights, class_weight = examples.emphasis, None
        if self.metric is not None:  # which counts the rows without their class weights
            weights = examples.weights / examples.weights.mean()
            labels, firsts = np.unique(examples.labels, return_index=True)
            class_weight = dict(zip(labels, (examples.emphasis / weights)[firsts], strict=True))
        tuner = RampSVCCV(
            class_weight=class_weight,
            Cs=self.C and [self.C],
            gammas=self.gamma and [self.gamma],
            mus=self.mu and sorted({self.mu, math.inf}),
            cv=_TUNING_FOLDS,
            scoring=self._scoring(len(np.unique(examples.labels))),
            refit=False,
            max_time=budget.max_time,
            random_state=self.seed,
            **self.options,
        )
        tuner.set_params(n_components=None)  # on a sample, the exact kernel is quicker
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # candidates may stop early
            tuner.fit(examples.X, examples.labels, weights, examples.groups)
        results = tuner.cv_results_
        tried = [Settings(p["C"], p.get("gamma"), p["mu"]) for p in results["params"]]
        best = tried[tuner.best_index_]
        ramp: Settings | None
        if (comparison := tuner.comparison_) is not None:
            hinge, ramp = tried[comparison.hinge_index], tried[comparison.ramp_index]
        else:
            hinge, ramp = replace(best, mu=math.inf), replace(best, mu=self.mu or 2.0)
        hinge, ramp = (best, ramp) if best.mu == math.inf else (hinge, best)
        ramp = None if self.mu == math.inf else ramp
        return Tuning(
            chosen=best if self.mu is None else ramp or hinge,
            hinge=hinge,
            ramp=ramp,
            surface=tuple(_candidates(tried, results, tuner.n_splits_)),
            rows=len(examples),
            cut_short=not budget.left,
        )

    def fit_best(
        self, examples: Examples, tuning: Tuning, budget: Budget
    ) -> tuple[Tuning, Training]:
        """The chosen model, or the plain SVM if the ramp's best minimum gives up a whole class."""
        training = self._fit_in_time(examples, tuning.chosen, budget)
        gives_up = any(
            len(part.outliers) and part.certificate.margin == math.inf
            for part in training.model.parts_
        )
        if gives_up and self.mu is None and budget.whole().left > training.seconds:
            tuning = replace(tuning, chosen=tuning.hinge)
            return tuning, self._fit_in_time(examples, tuning.hinge, budget)
        return tuning, training

    def sample(self, examples: Examples, size: int) -> Examples:
        """About `size` of the rows that have weight."""
        rows = np.flatnonzero(examples.emphasis)
        return examples[rows[sample_by_class(examples.labels[rows], size, self.seed)]]

    def _fit_in_time(self, examples: Examples, settings: Settings, budget: Budget) -> Training:
        """A finished fit to a sample is far better than half a fit to all, so let samples grow.

        Nothing matters more than having a model, so the first may use all the job's time.
        """
        n_rows = int(np.count_nonzero(examples.emphasis))
        size = max(_FIRST_ROWS, _FEWEST_OF_A_CLASS * self.n_classes)
        size = n_rows if budget.deadline == math.inf else size
        best = self.fit(examples, settings, budget.whole(), size)
        while size < n_rows and budget.left:
            # Time grows at most as the square of the rows; a first fit may also have compiled.
            affordable = math.sqrt(0.8 * budget.left / max(best.seconds, 1e-3))
            size = int(size * max(affordable, 1.5))
            larger = self.fit(examples, settings, budget, size)
            if not larger.finished:
                break
            best = larger
            if budget.left < best.seconds:
                break
        return best

    def fit(self, examples: Examples, settings: Settings, budget: Budget, size: int) -> Training:
        """On about `size` of the rows that have weight."""
        start, n_rows = time.monotonic(), int(np.count_nonzero(examples.emphasis))
        if size < n_rows:
            examples = self.sample(examples, size)
        model = self._calibrated(examples, settings, budget)
        finished = budget.left > 0 and model.certificate_.status != "max_time"
        return Training(model, min(size, n_rows), time.monotonic() - start, finished)

    def _calibrated(self, examples: Examples, settings: Settings, budget: Budget) -> RampSVC:
        """Rows of weight 0 stay, so that the model's rows are those of `examples`."""
        common = {"max_time": budget.max_time, "random_state": self.seed, **self.options}
        data = examples.X, examples.labels, examples.emphasis
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the certificate tells
            warnings.simplefilter("ignore", ConstantModelWarning)  # and so does the score
            if examples.groups is None or not _can_be_split(examples):
                gamma = settings.gamma or "scale"
                model = RampSVC(
                    C=settings.C, gamma=gamma, mu=settings.mu, probability=True, **common
                )
                return model.fit(*data)
            # Only the tuner can keep a group together in the folds of the calibration.
            tuner = RampSVCCV(
                Cs=[settings.C],
                gammas=settings.gamma and [settings.gamma],
                mus=[settings.mu],
                cv=_TUNING_FOLDS,
                probability=True,
                **common,
            )
            fitted: RampSVC = tuner.fit(*data, examples.groups).best_estimator_
            return fitted

    def _scoring(self, n_classes: int) -> Any:
        """What the tuner is to maximise: the metric, of the decisions that the model will make."""
        if self.metric in (None, "accuracy", "balanced_accuracy") and self.costs is None:
            return self.metric
        if self.metric == "roc_auc" and n_classes == 2:
            return self.metric  # calibration keeps the order of the scores
        return self._merit

    def _merit(self, model: Any, X: Any, y: Indices, sample_weight: Floats | None = None) -> float:
        assert self.metric is not None
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        judge = Judge(metric=self.metric, costs=self.costs, truth=y, weights=weights)
        value = judge.value(probabilities_of(model, X, self.n_classes))
        return -value if self.metric in LOSSES else value


def _candidates(tried: list[Settings], results: dict[str, Any], folds: int) -> Iterator[Candidate]:
    scores = np.column_stack([results[f"split{fold}_test_score"] for fold in range(folds)])
    for settings, mean, by_fold in zip(tried, results["mean_test_score"], scores, strict=True):
        if np.isfinite(mean):
            yield Candidate(settings, float(mean), finished=True)
        elif np.isfinite(by_fold).any():
            yield Candidate(settings, float(np.nanmean(by_fold)), finished=False)


def without(examples: Examples, rows: Indices | Mask) -> Examples:
    emphasis = examples.emphasis.copy()
    emphasis[rows] = 0.0
    return replace(examples, emphasis=emphasis)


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
