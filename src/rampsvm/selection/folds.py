"""The two ways through the folds: one fold along rising C, and all folds at one setting."""

import math
import operator
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rampsvm.runtime.arrays import Indices
from rampsvm.runtime.threads import Workers
from rampsvm.selection.fold_model import FoldModel
from rampsvm.selection.fold_solver import UNFINISHED, FoldFit, FoldSolver
from rampsvm.selection.splitting import Fold
from rampsvm.selection.validation import CrossValidation
from rampsvm.solvers.engines import Engines
from rampsvm.solvers.problem import Solution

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

    def __init__(
        self, validation: CrossValidation, fold: Fold, engines: Engines, workers: Workers
    ) -> None:
        if fold.X is not None:
            validation, engines = validation.on_features(fold.X), replace(engines, X=fold.X)
        self._validation, self._fold = validation, fold
        self._engines, self._workers = engines, workers
        self._counts = validation.counts(fold)
        self._C = 0.0
        self._last: dict[int, Solution] = {}
        self._only_solver: FoldSolver | None = None  # kept if there is one binary problem
        self._test, self._places = validation.distinct(fold.test)

    def fit(self, settings: Sequence[Setting]) -> list[FoldModel]:
        """A model for each C and each of its μ, in that order. One may serve for several."""
        validation, engines = self._validation, self._engines
        if len(validation.problems) == 1:
            by_problem = [self._follow(settings, 0, self._workers)]
        else:
            by_problem = _each_problem(
                validation, engines, lambda k, w: self._follow(settings, k, w)
            )
        self._C = settings[-1].C
        models: list[FoldModel] = []
        for fits in zip(*by_problem, strict=True):
            repeated = models and all(map(operator.is_, fits, models[-1].fits))
            models.append(
                models[-1] if repeated else FoldModel(validation, self._fold, engines, fits)
            )
        return models

    def _follow(self, settings: Sequence[Setting], number: int, workers: Workers) -> list[FoldFit]:
        if self._engines.clock.out_of_time():
            return [UNFINISHED for setting in settings for _ in setting.mus]
        weight = self._validation.problems[number].weigh(self._counts)
        # With several problems, one evaluation of the held-out rows for them all is cheaper.
        alone = len(self._validation.problems) == 1
        test, places = (
            (self._test, np.count_nonzero(weight) + self._places) if alone else (_NO_ROWS, None)
        )
        solver = self._only_solver or FoldSolver(
            self._validation, number, weight, test, self._engines, workers
        )
        if alone:
            self._only_solver = solver
        elif self._C:
            solver.start_from(self._last[number])
        fits, last_C = [], self._C
        for setting in settings:
            if setting.start is not None and setting.is_convex and self._engines.forgets_start:
                solver.start_from(setting.start[number])
            elif last_C:
                solver.hinge.expect_higher_costs(setting.C / last_C)
            solver.set_costs(last_C := setting.C, weight)
            hinge_fit = solver.solve_hinge(places)
            self._last[number] = hinge_fit.start
            fits += [solver.solve_ramp(mu, hinge_fit, places) for mu in setting.mus]
        return fits


def fit_folds(
    validation: CrossValidation, folds: Sequence[Fold], engines: Engines, setting: Setting
) -> list[FoldModel]:
    """One model for each fold that there is time for, at a setting with one μ."""
    if setting.is_convex and engines.forgets_start and all(fold.X is None for fold in folds):
        return _fit_from_one_solution(validation, folds, engines, setting)
    if validation.training.point is not None:
        # So that no label sways the kernel's rounding.
        engines = replace(engines, rows=validation.point_rows)

    def fit(fold: Fold, workers: Workers) -> FoldModel:
        return FoldPath(validation, fold, engines, workers).fit([setting])[0]

    if len(validation.problems) > 1:  # the problems share the threads instead
        began = time.monotonic()
        models = [fit(folds[0], Workers())]
        seconds = time.monotonic() - began
        # A fold that is cut off is of no use, and the work after this needs time too.
        for fold in folds[1:]:
            if engines.clock.seconds_left > 2 * seconds:
                models.append(fit(fold, Workers()))
        return models
    return engines.map(fit, folds, [len(validation.training.entry_row)] * len(folds))


def _fit_from_one_solution(
    validation: CrossValidation, folds: Sequence[Fold], engines: Engines, setting: Setting
) -> list[FoldModel]:
    """Each problem has one solver, and each fold is a short way from its fit to all the rows."""
    counts = [validation.counts(fold) for fold in folds]
    most = np.max(counts, axis=0)
    places: Sequence[Indices | None] = [None] * len(folds)
    if len(validation.problems) == 1 and all(
        most[validation.entry[fold.test]].all() for fold in folds
    ):
        place = np.cumsum(most > 0) - 1
        places = [place[validation.entry[fold.test]] for fold in folds]

    def fit_problem(number: int, workers: Workers) -> list[FoldFit]:
        if engines.clock.out_of_time():
            return [UNFINISHED] * len(folds)
        problem = validation.problems[number]
        weight = problem.weigh(most)
        solver = FoldSolver(validation, number, weight, _NO_ROWS, engines, workers)
        solver.set_costs(setting.C, weight)
        if setting.start is None:
            solver.hinge.solve(validation.tol)
        else:
            solver.start_from(setting.start[number])
        solver.hinge.save("all rows")
        fits = []
        for count, test in zip(counts, places, strict=True):
            if engines.clock.out_of_time():
                fits.append(UNFINISHED)
                continue
            solver.hinge.restore("all rows")
            solver.set_costs(setting.C, problem.weigh(count))
            fits.append(solver.solve_hinge(test))
        return fits

    by_fold = zip(*_each_problem(validation, engines, fit_problem), strict=True)
    return [
        FoldModel(validation, fold, engines, fits)
        for fold, fits in zip(folds, by_fold, strict=True)
    ]


def _each_problem(
    validation: CrossValidation, engines: Engines, work: Callable[[int, Workers], list[FoldFit]]
) -> list[list[FoldFit]]:
    return engines.map(
        work, range(len(validation.problems)), [len(index) for index in validation.indices]
    )
