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
from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.tables.examples import Examples

_TUNING_ROWS = 6000
_TUNING_CLASSES = 15  # the work grows with the pairs of classes, and all pairs share the settings
_SCORERS = {"f1": "f1_macro", "balanced_accuracy": "balanced_accuracy"}


@dataclass(frozen=True)
class Budget:
    """A deadline that stages take shares of. Time that one leaves unused goes to the later ones."""

    deadline: float

    @classmethod
    def of(cls, seconds: float | None) -> "Budget":
        return cls(time.monotonic() + (math.inf if seconds is None else seconds))

    @property
    def left(self) -> float:
        return max(self.deadline - time.monotonic(), 0.0)

    @property
    def max_time(self) -> float | None:
        return None if self.deadline == math.inf else max(self.left, 0.02)

    def share(self, fraction: float) -> "Budget":
        return Budget.of(self.left * fraction)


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


@dataclass(frozen=True, kw_only=True)
class Search:
    """How to tune and fit on any subset of a table's rows."""

    C: float | None
    gamma: float | None
    mu: float | None
    metric: str
    effort: float
    seed: int
    options: dict[str, Any]  # for every estimator: the kernel, the threads and so on

    @property
    def tuning_rows(self) -> int:
        return max(int(_TUNING_ROWS * self.effort), 200)

    def tune(self, examples: Examples, budget: Budget) -> Tuning:
        examples = examples.trainable()
        sizes = np.bincount(examples.labels)
        if len(sizes) > 2 * _TUNING_CLASSES:
            largest = np.argsort(-sizes, kind="stable")[:_TUNING_CLASSES]
            examples = examples[np.isin(examples.labels, largest)]
        examples = examples[sample_by_class(examples.labels, self.tuning_rows, self.seed)]
        has_gamma = self.options["kernel"] != "linear"
        by_hand = None not in (self.C, self.mu) and (self.gamma is not None or not has_gamma)
        if by_hand or not _can_be_split(examples):
            settings = Settings(self.C or 1.0, self.gamma, self.mu or 2.0)
            hinge = replace(settings, mu=math.inf)
            return Tuning(
                chosen=settings, hinge=hinge, ramp=None if settings == hinge else settings
            )

        tuner = RampSVCCV(
            Cs=self.C and [self.C],
            gammas=self.gamma and [self.gamma],
            mus=self.mu and sorted({self.mu, math.inf}),
            cv=self._folds(examples),
            scoring=self._scoring(len(np.unique(examples.labels))),
            refit=False,
            max_time=budget.max_time,
            random_state=self.seed,
            **self.options,
        )
        tuner.set_params(n_components=None)  # on a sample, the exact kernel is quicker
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # candidates may stop early
            tuner.fit(examples.X, examples.labels, examples.emphasis, examples.groups)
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
    ) -> tuple[Tuning, RampSVC]:
        """The chosen model, or the plain SVM if the ramp's best minimum gives up a whole class."""
        model = self.fit(examples, tuning.chosen, budget)
        gives_up = any(
            len(part.outliers) and part.certificate.margin == math.inf for part in model.parts_
        )
        if gives_up and self.mu is None:
            return replace(tuning, chosen=tuning.hinge), self.fit(examples, tuning.hinge, budget)
        return tuning, model

    def fit(self, examples: Examples, settings: Settings, budget: Budget) -> RampSVC:
        """A calibrated model. Rows of weight 0 stay, so that its rows are those of `examples`."""
        common = {"max_time": budget.max_time, "random_state": self.seed, **self.options}
        data = examples.X, examples.labels, examples.emphasis
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the certificate tells
            warnings.simplefilter("ignore", ConstantModelWarning)  # and so does the score
            if examples.groups is None or not _can_be_split(examples.trainable()):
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
                cv=self._folds(examples.trainable()),
                probability=True,
                **common,
            )
            fitted: RampSVC = tuner.fit(*data, examples.groups).best_estimator_
            return fitted

    def _folds(self, examples: Examples) -> int:
        return min(5, len(examples) if examples.groups is None else len(np.unique(examples.groups)))

    def _scoring(self, n_classes: int) -> str | None:
        # Probabilities and the decisions that follow from costs are as good as the ranking is.
        ranks = self.metric in ("roc_auc", "log_loss", "cost") and n_classes == 2
        return "roc_auc" if ranks else _SCORERS.get(self.metric)


def _candidates(tried: list[Settings], results: dict[str, Any], folds: int) -> Iterator[Candidate]:
    scores = np.column_stack([results[f"split{fold}_test_score"] for fold in range(folds)])
    for settings, mean, by_fold in zip(tried, results["mean_test_score"], scores, strict=True):
        if np.isfinite(mean):
            yield Candidate(settings, float(mean), finished=True)
        elif np.isfinite(by_fold).any():
            yield Candidate(settings, float(np.nanmean(by_fold)), finished=False)


def _can_be_split(examples: Examples) -> bool:
    enough_groups = examples.groups is None or len(np.unique(examples.groups)) > 1
    return enough_groups and int((np.bincount(examples.labels) >= 3).sum()) >= 2


def sample_by_class(labels: Indices, size: int, seed: int) -> Indices:
    """About `size` sorted positions, in proportion but never thinning a class below 50."""
    if len(labels) <= size:
        return np.arange(len(labels))
    order = np.random.default_rng(seed).permutation(len(labels))
    counts = np.bincount(labels)
    quotas = np.maximum(counts * size // len(labels), min(50, size // len(counts) + 1))
    picks = [order[labels[order] == label][:quota] for label, quota in enumerate(quotas)]
    return np.sort(np.concatenate(picks))


def probabilities_of(model: Any, X: Any, n_classes: int) -> Floats:
    """A model's probabilities, with zeros for the classes that it never saw."""
    probabilities = np.zeros((X.shape[0], n_classes))
    probabilities[:, model.classes_] = model.predict_proba(X)
    return probabilities
