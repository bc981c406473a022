"""Learning a table's warp, screening its rows, and choosing the settings not given by hand."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from rampsvm.audit.evidence import gather_evidence
from rampsvm.models.options import FitOptions
from rampsvm.models.training import TrainingSet
from rampsvm.runtime.arrays import Floats, Indices, Matrix
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import single_threaded_blas, thread_count
from rampsvm.selection.candidates import Candidate
from rampsvm.selection.grid import make_grid
from rampsvm.selection.scoring import LIKELIHOOD
from rampsvm.selection.tuning import TunedGrid, tune
from rampsvm.tables.answers import probabilities_of
from rampsvm.tables.examples import Examples
from rampsvm.tables.metrics import LOSSES, Evaluator
from rampsvm.tables.sampling import sample
from rampsvm.tables.screening import TableScreening, to_judge
from rampsvm.warping.folds import NO_WARPS, Warps, gets_a_warp, learn_warps

_TUNING_ROWS = 6000
_TUNING_CLASSES = 15  # the work grows with the pairs of classes, and all pairs share the settings
# For warped rows, which are 1 apart on average.
_WARPED_CS, _WARPED_GAMMAS = (0.25, 1.0, 4.0, 16.0, 64.0), (0.5, 1.2)
_SMOOTHED_MUS = (math.inf, 1.5)  # smoothing leaves next to no row with a violation of 2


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
    warps: Warps = NO_WARPS
    screening: TableScreening | None = None

    @property
    def screened(self) -> Indices:
        """By position in the table."""
        return np.empty(0, np.intp) if self.screening is None else self.screening.positions


@dataclass(frozen=True, kw_only=True)
class Procedure:
    """How to tune and fit on any subset of a table's rows."""

    C: float | None
    gamma: float | None
    mu: float | None
    metric: str | None  # None leaves the choice to `_scoring`, in which class weights count
    costs: Floats | None
    n_classes: int
    effort: float
    seed: int
    options: dict[str, Any]  # of `RampSVC`, for every fit: the kernel, the threads and so on
    screens: bool
    reviewed: Indices  # the positions of rows that are never screened
    uncopied: Matrix | None  # to screen by, if some of the table's features repeat its labels
    trusts_labels: bool  # in calibration
    job_clock: Clock  # of which the stages' clocks are shares
    is_trial: bool = False  # on held-out folds, where screening saves time with fewer of its own

    @property
    def tuning_rows(self) -> int:
        return max(int(_TUNING_ROWS * self.effort), 200)

    @property
    def plain(self) -> "Procedure":
        """For a plain SVM, which takes every label to be right."""
        return replace(self, mu=math.inf, screens=False, trusts_labels=True)

    def tune(self, examples: Examples, clock: Clock) -> Tuning:
        kernel, choices = self.options["kernel"], [NO_WARPS]
        if gets_a_warp(kernel, examples.X):
            choices = learn_warps(
                TrainingSet.from_labels(examples.X, examples.labels, examples.emphasis),
                kernel,
                groups=examples.groups,
                every_class=self.metric not in (None, "accuracy"),
                seed=self.seed,
                clock=clock.share(0.3 if self.screens else 0.4),
                n_threads=thread_count(self.options["n_jobs"]),
            )
        screening = self._screen(examples, choices[0], clock.share(0.5))
        choices = [warps.renumbered(examples.positions) for warps in choices]
        return self.choose(examples, choices, screening, clock)

    def _screen(self, examples: Examples, warps: Warps, clock: Clock) -> TableScreening | None:
        if not (self.screens and examples.can_be_split):
            return None
        X = examples.X if self.uncopied is None else self.uncopied
        suits = self.uncopied is None and self.options["kernel"] == "blend"
        with single_threaded_blas():
            evidence = gather_evidence(
                to_judge(examples, X, self.n_classes),
                groups=examples.groups,
                random_state=self.seed,
                n_threads=thread_count(self.options["n_jobs"]),
                clock=clock,
                warps=warps if suits and warps.mean is not None else None,
                few_folds=self.is_trial,
            )
        if not evidence.views:
            return None
        return TableScreening.of(evidence, examples, self.reviewed, clock)

    def extended(self, tuning: Tuning, examples: Examples, clock: Clock) -> Tuning:
        """With the rows that were held out from it screened too, on the same evidence."""
        if tuning.screening is None:
            return tuning
        screening = TableScreening.of(tuning.screening.evidence, examples, self.reviewed, clock)
        return replace(tuning, screening=screening)

    def choose(
        self,
        examples: Examples,
        choices: list[Warps],
        screening: TableScreening | None,
        clock: Clock,
    ) -> Tuning:
        """The best of the warps, and the best settings with it."""
        kernel = self.options["kernel"]
        sizes = np.bincount(examples.labels[examples.emphasis > 0])
        if len(sizes) > 2 * _TUNING_CLASSES:
            largest = np.argsort(-sizes, kind="stable")[:_TUNING_CLASSES]
            examples = examples.without(~np.isin(examples.labels, largest))
        warps = choices[0]
        examples = sample(
            examples, self.tuning_rows, self.seed, warps.scarce_rows(examples.positions)
        )
        by_hand = None not in (self.C, self.mu) and (self.gamma is not None or kernel == "linear")
        if by_hand or not examples.can_be_split:
            gamma = self.gamma or (None if warps.mean is None else 1.0)
            settings = Settings(self.C or 1.0, gamma, self.mu or 2.0)
            hinge = replace(settings, mu=math.inf)
            ramp = None if settings == hinge else settings
            return Tuning(chosen=settings, hinge=hinge, ramp=ramp, warps=warps, screening=screening)
        tuned = self._race(examples, warps, screening, clock)
        for other in choices[1:]:
            rival = self._race(examples, other, screening, clock)
            as_tested = len(rival.best.fold_scores) == len(tuned.best.fold_scores)
            if as_tested and rival.best.score > tuned.best.score:
                warps, tuned = other, rival
        tuning = replace(self._outcome(tuned), warps=warps, screening=screening)
        return replace(tuning, rows=len(examples), cut_short=not clock.seconds_left)

    def _race(
        self, examples: Examples, warps: Warps, screening: TableScreening | None, clock: Clock
    ) -> TunedGrid:
        weights, class_weight = examples.emphasis, None
        if self.metric is not None:  # which counts the rows without their class weights
            weights = examples.weights / examples.weights.mean()
            labels, firsts = np.unique(examples.labels, return_index=True)
            class_weight = dict(zip(labels, (examples.emphasis / weights)[firsts], strict=True))
        X = warps.features(examples.X)
        training = TrainingSet.from_labels(
            X,
            examples.labels,
            weights,
            class_weight,
            lift_rare=True,
            screening=screening and screening.among(examples),
        )
        # On a sample, the exact kernel is quicker than a low-rank one.
        options = replace(FitOptions(**self.options), n_components=None, random_state=self.seed)
        Cs, gammas = (None, None) if warps.mean is None else (_WARPED_CS, _WARPED_GAMMAS)
        mus = _SMOOTHED_MUS if options.smoothing else None
        grid = make_grid(
            training,
            options,
            Cs=[self.C] if self.C else Cs,
            gammas=[self.gamma] if self.gamma else gammas,
            mus=sorted({self.mu, math.inf}) if self.mu else mus,
        )
        judging = {"groups": examples.groups, "scoring": self._scoring(training, warps)}
        folds = warps.folds(examples.X, examples.positions, examples.emphasis)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return tune(training, options, grid, clock, folds=folds, **judging)

    def _outcome(self, tuned: TunedGrid) -> Tuning:
        grid, best = tuned.grid, Settings.of(tuned.best)
        ramp: Settings | None
        if (comparison := tuned.comparison) is not None:
            hinge, ramp = (
                Settings.of(grid[k]) for k in (comparison.hinge_index, comparison.ramp_index)
            )
        else:
            hinge, ramp = replace(best, mu=math.inf), replace(best, mu=self.mu or 2.0)
        hinge, ramp = (best, ramp) if best.mu == math.inf else (hinge, best)
        ramp = None if self.mu == math.inf else ramp
        n_trained = max(len(fold.train) for fold in tuned.folds) or 1
        n_support = max(tuned.best.sizes, default=n_trained)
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
            support_share=max(n_support / n_trained, 0.01),
        )

    def _scoring(self, training: TrainingSet, warps: Warps) -> Any:
        """What the tuner is to maximise: the metric, of the decisions that the model will make."""
        # Accuracy is the noisier guide, and a constant can win it where a class is rare. But the
        # far outliers that ramp loss passes over would ruin an unbounded kernel's likelihood.
        if self.metric is None:
            return LIKELIHOOD if training.is_lifted or warps.mean is not None else None
        votes_decide = self.costs is None and not training.is_lifted
        if self.metric in ("accuracy", "balanced_accuracy") and votes_decide:
            return self.metric
        if self.metric == "roc_auc" and len(training.classes) == 2:
            return self.metric  # calibration keeps the order of the scores
        return self._merit

    def _merit(self, model: Any, X: Any, y: Indices, sample_weight: Floats | None = None) -> float:
        assert self.metric is not None
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        evaluator = Evaluator(metric=self.metric, costs=self.costs, truth=y, weights=weights)
        value = evaluator.value(probabilities_of(model, X, self.n_classes))
        return -value if self.metric in LOSSES else value
