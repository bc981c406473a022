"""The fold engine: models that have not seen some rows, and their scores for those rows.

Tuning, calibration and the audit all stand on it. A held-out row is a row of cost 0, and it
enters the solver without its label.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing

from rampsvm.estimators.parts import Part, lay_out
from rampsvm.estimators.predictor import Predictor
from rampsvm.estimators.splitting import Fold, entry_of_rows, point_of_rows
from rampsvm.estimators.training import Problem, TrainingSet, contests
from rampsvm.estimators.voting import winners
from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.threads import Workers
from rampsvm.solvers.engines import Engines
from rampsvm.solvers.ramp import search_ramp
from rampsvm.solvers.rows import Rows
from rampsvm.solvers.seam import Solver

_LOOSENESS = 10.0  # folds are solved this much less exactly than a final fit,
_LOOSEST = 0.05  # up to this tolerance
_CHEAP_EFFORT = 0.1  # the ramp search's robust starts, without its polish


class Solution(NamedTuple):
    """One binary problem's multipliers above zero, by the rows of its `Problem`."""

    rows: Indices
    alpha: Floats
    intercept: float
    coef: Floats | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan:
    """What all the folds of one training set have in common."""

    training: TrainingSet
    multi_class: str
    balanced: bool  # whether class weights follow each fold's own labels
    tol: float
    effort: float = 1.0

    @classmethod
    def of(cls, estimator: Any, training: TrainingSet) -> "Plan":
        return cls(
            training=training,
            multi_class=estimator.multi_class,
            balanced=isinstance(estimator.class_weight, str),
            tol=max(min(_LOOSENESS * estimator.tol, _LOOSEST), estimator.tol),
            effort=getattr(estimator, "effort", 0.0),
        )

    @property
    def class_weight(self) -> Floats:
        """Each class's factor, or 0 if its rows have no weight."""
        return np.where(self.training.class_totals > 0, self.training.class_weight, 0.0)

    @cached_property
    def problems(self) -> list[Problem]:
        pairs = contests(len(self.training.classes), self.multi_class)
        return [self.training.problem(contest) for contest in pairs]

    @cached_property
    def entry(self) -> Indices:
        return entry_of_rows(self.training)

    @cached_property
    def point(self) -> Indices:
        return point_of_rows(self.training)

    @cached_property
    def point_rows(self) -> Indices:
        """One of the caller's rows for each point."""
        training = self.training
        if training.point is None:
            return training.row
        return training.row[np.diff(training.point, prepend=0) != 0]

    @cached_property
    def indices(self) -> list[Indices]:
        """For each problem, one of the caller's rows for each of its own."""
        return [
            self.training.row[p.entries if p.slots is None else p.entries[p.slots[:-1]]]
            for p in self.problems
        ]

    def solutions_of(self, parts: Sequence[Part]) -> list[Solution]:
        """A finished hinge fit, as a start for folds."""
        solutions = []
        for problem, part in zip(self.problems, parts, strict=True):
            alpha = np.zeros(len(self.training.labels))
            alpha[part.support] = part.multipliers
            alpha = problem.gather(alpha)
            rows = alpha.nonzero()[0]
            solutions.append(Solution(rows, alpha[rows], part.intercept, part.coef))
        return solutions


class Setting(NamedTuple):
    """`start` is a hinge solution for this C from other rows, which may include the held-out.

    The hinge problem is convex, so it forgets its start. The ramp loss would not, and takes none.
    """

    C: float
    mus: Sequence[float] = (math.inf,)
    start: Sequence[Solution] | None = None


class FoldEngine:
    """Fits one fold for a rising sequence of C, each from the last."""

    def __init__(self, plan: Plan, fold: Fold, engines: Engines, workers: Workers) -> None:
        self.plan, self.engines, self.workers = plan, engines, workers
        training = plan.training
        self._weight = np.bincount(
            plan.entry[fold.train], training.sample_weight[fold.train], len(training.row)
        )
        if plan.balanced:
            self._weight *= _rebalance(training, fold)
        points, self.places = np.unique(plan.point[fold.test], return_inverse=True)
        self.test = plan.point_rows[points]  # distinct; `places` leads back to the fold's rows
        self._paths = [_Path(self, number) for number in range(len(plan.problems))]

    def fit(self, settings: Sequence[Setting]) -> list["FoldModel"]:
        """A model for each C and each of its μ, in that order."""
        if len(self._paths) == 1:
            by_problem = [self._paths[0].follow(settings, self.workers)]
        else:
            sizes = [len(index) for index in self.plan.indices]
            by_problem = self.engines.map(
                lambda path, workers: path.follow(settings, workers), self._paths, sizes
            )
        return [FoldModel(self, fits) for fits in zip(*by_problem, strict=True)]

    def release(self) -> None:
        """Free the solvers and their caches; the models stay usable."""
        self._paths = []


def _rebalance(training: TrainingSet, fold: Fold) -> Floats:
    """By entry, what turns "balanced" over all rows into "balanced" over the fold's own."""
    n_classes = len(training.classes)
    totals = np.bincount(training.labels[fold.train], training.sample_weight[fold.train], n_classes)
    now = totals * training.class_weight
    even = totals.sum() / np.count_nonzero(totals)
    return np.divide(even, now, out=np.zeros(n_classes), where=now > 0)[training.label]


class _Fit(NamedTuple):
    solution: Solution
    model: tuple[Floats | None, float]  # w and b as they apply to the caller's features
    scores: Floats | None  # of the held-out points, where the solver carried them
    finished: bool


class _Path:
    """One binary problem of one fold."""

    def __init__(self, engine: FoldEngine, number: int) -> None:
        self.plan, self.engines, self.number = engine.plan, engine.engines, number
        self.problem = engine.plan.problems[number]
        weight = self.problem.weigh(engine._weight)
        self.trained = weight.nonzero()[0]
        # With several problems, one shared evaluation of the held-out rows is cheaper.
        self.alone = len(engine.plan.problems) == 1
        self.test = engine.test if self.alone else engine.test[:0]
        self.weight = np.append(weight[self.trained], np.zeros(len(self.test)))
        self._solver: Solver | None = None
        self._last: Solution | None = None
        self._C = 0.0

    def follow(self, settings: Sequence[Setting], workers: Workers) -> list[_Fit]:
        solver = self._solver or self.engines.solver(self._rows(), workers)
        waiting = None if self._solver else self._last
        fits = []
        for C, mus, start in settings:
            robust = min(mus) < math.inf
            if start is not None and not robust:
                self._take_over(solver, start[self.number], C)
            elif self._C:
                if waiting is not None:
                    self._take_over(solver, waiting, self._C)
                _stretch(solver, C / self._C)
            waiting, self._C = None, C
            solver.rows.price = self._prices(C)
            tol, finished = self._solve_hinge(solver)
            hinge = self._read(solver, finished)
            if robust:
                solver.save("fold")
            fits += [hinge if mu == math.inf else self._solve_ramp(solver, mu, tol) for mu in mus]
            self._last = hinge.solution
        self._solver = solver if self.alone else None  # many would hold too much memory
        return fits

    def _rows(self) -> Rows:
        problem, trained = self.problem, self.trained
        index = np.append(self.plan.indices[self.number][trained], self.test)
        sign = np.ones(len(index))
        sign[: len(trained)] = 2.0 * problem.positive[trained] - 1.0
        twin = None
        if problem.twin is not None:
            place = np.full(len(problem.twin) + 1, -1)
            place[trained] = np.arange(len(trained))
            twin = np.append(place[problem.twin[trained]], np.full(len(self.test), -1))
        has_twins = twin is not None and twin.max(initial=-1) >= 0
        return Rows(problem.training.X, index, sign, self.weight, twin if has_twins else None)

    def _prices(self, C: float) -> Floats:
        return C * self.weight if math.inf > C else np.where(self.weight > 0, C, 0.0)

    def _take_over(self, solver: Solver, solution: Solution, C: float) -> None:
        alpha = np.zeros(len(self.problem.positive))
        alpha[solution.rows] = solution.alpha
        alpha = np.append(alpha[self.trained], np.zeros(len(self.test)))
        solver.start_from(np.minimum(alpha, self._prices(C)), solution.intercept, solution.coef)

    def _solve_hinge(self, solver: Solver) -> tuple[float, bool]:
        """A small C squeezes the scores together, and the tolerance must shrink with them."""
        tol = self.plan.tol
        while (finished := solver.solve(tol)) and tol > 1e-6:
            scores = solver.rows.score[: len(self.trained)]
            wanted = self.plan.tol * (scores.max() - scores.min())
            if wanted > tol / 2 or not solver.rows.alpha.any():
                break
            tol = max(wanted, tol / 100)
        return tol, finished or solver.stopped != "max_time"

    def _solve_ramp(self, solver: Solver, mu: float, tol: float) -> _Fit:
        effort = min(self.plan.effort, _CHEAP_EFFORT)
        finished = search_ramp(solver, mu, tol, effort=effort, warm=False)
        fit = self._read(solver, finished or not solver.clock.out_of_time())
        solver.mu, solver.rows.cancel_twins = math.inf, False
        solver.restore("fold")
        return fit

    def _read(self, solver: Solver, finished: bool) -> _Fit:
        alpha = solver.rows.multipliers()
        chosen = alpha.nonzero()[0]
        coef = None if solver.coef is None else solver.coef.copy()
        solution = Solution(self.trained[chosen], alpha[chosen], solver.intercept, coef)
        if self.alone:
            scores = solver.rows.score[len(self.trained) :].copy()
            return _Fit(solution, (None, solver.intercept), scores, finished)
        linear = self.engines.kernel.function == "linear"
        model = solver.linear_model() if linear else (None, solver.intercept)
        return _Fit(solution, (model[0] if coef is None else coef, model[1]), None, finished)


def _stretch(solver: Solver, ratio: float) -> None:
    """Scale α with C where most multipliers are at their bound, and will stay there."""
    rows = solver.rows
    if solver.coef is not None:
        return
    sums = rows.score - solver.intercept
    if 1 < ratio < math.inf and rows.alpha.sum() > 0.7 * ratio * (rows.alpha * rows.sign) @ sums:
        rows.alpha, rows.score = ratio * rows.alpha, ratio * sums + solver.intercept


class _Piece(NamedTuple):
    """What `lay_out` reads of a `Part`."""

    positive: int
    negative: int
    support: Indices
    multipliers: Floats


class FoldModel:
    """One setting's model for a fold. Its results are by the fold's test rows."""

    def __init__(self, engine: FoldEngine, fits: Sequence[_Fit]) -> None:
        self._engine, self._fits = engine, fits
        self.solutions = [fit.solution for fit in fits]
        self.finished = all(fit.finished for fit in fits)  # False if time ran out

    @property
    def n_support(self) -> int:
        """Distinct support vectors."""
        alone = len(self._fits) == 1
        return len(self.solutions[0].rows if alone else self._predictor.support)

    def scores(self) -> Floats:
        """By row and binary problem."""
        engine, scores = self._engine, self._fits[0].scores
        if scores is not None:
            return scores[engine.places, None]
        return self._predictor.scores(self._features(), engine.engines.n_threads).T[engine.places]

    def classes(self) -> Indices:
        engine, scores = self._engine, self._fits[0].scores
        if scores is not None:
            return winners(scores[None], 2, "ovo")[engine.places]
        return self._predictor.classes(self._features(), engine.engines.n_threads)[engine.places]

    def _features(self) -> Any:
        return _safe_indexing(self._engine.plan.training.X, self._engine.test)

    @cached_property
    def _predictor(self) -> Predictor:
        plan, kernel = self._engine.plan, self._engine.engines.kernel
        training = plan.training
        pieces: Any = [
            _Piece(*problem.contest, index[solution.rows], solution.alpha)
            for problem, index, solution in zip(
                plan.problems, plan.indices, self.solutions, strict=True
            )
        ]
        support, n_support, dual_coef = lay_out(pieces, training.labels, len(training.classes))
        linear = kernel.function == "linear"
        needs_vectors = not linear and kernel.function != "precomputed"
        return Predictor(
            kernel=kernel,
            multi_class=plan.multi_class,
            n_support=n_support,
            intercept=np.array([fit.model[1] for fit in self._fits]),
            coef=np.array([fit.model[0] for fit in self._fits]) if linear else None,
            support=support,
            support_vectors=_safe_indexing(training.X, support) if needs_vectors else None,
            dual_coef=dual_coef,
        )


def fit_folds(
    plan: Plan, folds: Sequence[Fold], engines: Engines, setting: Setting
) -> list[FoldModel]:
    """One model for each fold, at a setting with one μ."""
    if plan.training.point is not None and min(setting.mus) < math.inf:
        engines = replace(engines, rows=plan.point_rows)  # even its rounding is free of labels

    def fit(fold: Fold, workers: Workers) -> FoldModel:
        engine = FoldEngine(plan, fold, engines, workers)
        [model] = engine.fit([setting])
        engine.release()
        return model

    if len(plan.problems) > 1:  # the problems share the threads instead
        return [fit(fold, Workers()) for fold in folds]
    return engines.map(fit, folds, [len(plan.training.row)] * len(folds))
