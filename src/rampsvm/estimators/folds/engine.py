"""The two ways through the folds: one fold along rising C, and all folds at one setting."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rampsvm.estimators.folds.model import FoldModel
from rampsvm.estimators.folds.plan import Plan, Solution
from rampsvm.estimators.folds.splitting import Fold
from rampsvm.estimators.folds.track import UNFINISHED, Fit, Track
from rampsvm.runtime.arrays import Indices
from rampsvm.runtime.threads import Workers
from rampsvm.solvers.engines import Engines

_NO_ROWS = np.empty(0, np.intp)


class Setting(NamedTuple):
    """`start` is a hinge solution for this C from any rows; it is not used with a finite μ."""

    C: float
    mus: Sequence[float] = (math.inf,)
    start: Sequence[Solution] | None = None

    @property
    def is_convex(self) -> bool:
        return min(self.mus) == math.inf


class FoldPath:
    """Fits one fold for a rising sequence of C, each from the last."""

    def __init__(self, plan: Plan, fold: Fold, engines: Engines, workers: Workers) -> None:
        self._plan, self._fold, self._engines, self._workers = plan, fold, engines, workers
        self._counts = plan.counts(fold)
        self._C = 0.0
        self._last: dict[int, Solution] = {}
        self._only_track: Track | None = None  # several would hold too much memory to be kept
        self._test, self._places = plan.distinct(fold.test)

    def fit(self, settings: Sequence[Setting]) -> list[FoldModel]:
        """A model for each C and each of its μ, in that order. One may serve for several."""
        plan, engines = self._plan, self._engines
        if len(plan.problems) == 1:
            by_problem = [self._follow(settings, 0, self._workers)]
        else:
            by_problem = _each_problem(plan, engines, lambda k, w: self._follow(settings, k, w))
        self._C = settings[-1].C
        models: list[FoldModel] = []
        for fits in zip(*by_problem, strict=True):
            repeated = models and all(map(operator.is_, fits, models[-1].fits))
            models.append(models[-1] if repeated else FoldModel(plan, self._fold, engines, fits))
        return models

    def _follow(self, settings: Sequence[Setting], number: int, workers: Workers) -> list[Fit]:
        if self._engines.clock.out_of_time():
            return [UNFINISHED for setting in settings for _ in setting.mus]
        weight = self._plan.problems[number].weigh(self._counts)
        # With several problems, one evaluation of the held-out rows for them all is cheaper.
        alone = len(self._plan.problems) == 1
        test, places = (
            (self._test, np.count_nonzero(weight) + self._places) if alone else (_NO_ROWS, None)
        )
        track = self._only_track or Track(self._plan, number, weight, test, self._engines, workers)
        if alone:
            self._only_track = track
        elif self._C:
            track.start_from(self._last[number])
        fits, last_C = [], self._C
        for setting in settings:
            if setting.start is not None and setting.is_convex and self._engines.forgets_start:
                track.start_from(setting.start[number])
            elif last_C:
                track.stretch(setting.C / last_C)
            track.set_prices(last_C := setting.C, weight)
            hinge = track.solve_hinge(places)
            self._last[number] = hinge.solution
            fits += [track.solve_ramp(mu, hinge, places) for mu in setting.mus]
        return fits


def fit_folds(
    plan: Plan, folds: Sequence[Fold], engines: Engines, setting: Setting
) -> list[FoldModel]:
    """One model for each fold, at a setting with one μ."""
    if setting.is_convex and engines.forgets_start:
        return _fit_from_one_solution(plan, folds, engines, setting)
    if plan.training.point is not None:
        engines = replace(engines, rows=plan.point_rows)  # so that no label sways its rounding

    def fit(fold: Fold, workers: Workers) -> FoldModel:
        return FoldPath(plan, fold, engines, workers).fit([setting])[0]

    if len(plan.problems) > 1:  # the problems share the threads instead
        return [fit(fold, Workers()) for fold in folds]
    return engines.map(fit, folds, [len(plan.training.row)] * len(folds))


def _fit_from_one_solution(
    plan: Plan, folds: Sequence[Fold], engines: Engines, setting: Setting
) -> list[FoldModel]:
    """Each problem has one solver, and each fold is a short way from its fit to all the rows."""
    counts = [plan.counts(fold) for fold in folds]
    most = np.max(counts, axis=0)
    places: Sequence[Indices | None] = [None] * len(folds)
    if len(plan.problems) == 1 and all(most[plan.entry[fold.test]].all() for fold in folds):
        place = np.cumsum(most > 0) - 1
        places = [place[plan.entry[fold.test]] for fold in folds]

    def fit_problem(number: int, workers: Workers) -> list[Fit]:
        if engines.clock.out_of_time():
            return [UNFINISHED] * len(folds)
        problem = plan.problems[number]
        weight = problem.weigh(most)
        track = Track(plan, number, weight, _NO_ROWS, engines, workers)
        track.set_prices(setting.C, weight)
        if setting.start is None:
            track.solver.solve(plan.tol)
        else:
            track.start_from(setting.start[number])
        track.solver.save("all rows")
        fits = []
        for count, test in zip(counts, places, strict=True):
            if engines.clock.out_of_time():
                fits.append(UNFINISHED)
                continue
            track.solver.restore("all rows")
            track.set_prices(setting.C, problem.weigh(count))
            fits.append(track.solve_hinge(test))
        return fits

    by_fold = zip(*_each_problem(plan, engines, fit_problem), strict=True)
    return [FoldModel(plan, fold, engines, fits) for fold, fits in zip(folds, by_fold, strict=True)]


def _each_problem(
    plan: Plan, engines: Engines, work: Callable[[int, Workers], list[Fit]]
) -> list[list[Fit]]:
    return engines.map(work, range(len(plan.problems)), [len(index) for index in plan.indices])
