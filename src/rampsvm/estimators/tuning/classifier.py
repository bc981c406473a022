"""The classifier that chooses its own C, γ and μ."""

import math
import time
import warnings
from collections.abc import Sequence
from dataclasses import fields
from numbers import Integral
from typing import Any, ClassVar, Self

from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils._param_validation import Interval, StrOptions

from rampsvm.estimators.folds import Plan
from rampsvm.estimators.folds.copies import observation_of_rows
from rampsvm.estimators.folds.splitting import Fold, check_groups, deal_folds, folds_from_splitter
from rampsvm.estimators.probability.calibration import N_FOLDS, calibrate
from rampsvm.estimators.ramp_svc import RampSVC
from rampsvm.estimators.training import TrainingSet
from rampsvm.estimators.tuning.grid import make_grid, uses_gamma
from rampsvm.estimators.tuning.race import Course, Race
from rampsvm.estimators.tuning.scoring import BY_ROW, examiner_for, warn_if_unweighted
from rampsvm.estimators.tuning.selection import Candidate, LossComparison, choose, tabulate
from rampsvm.runtime.arrays import Indices
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.progress import progress_bar
from rampsvm.runtime.threads import Workers, single_threaded_blas, thread_count

_SEARCH_SHARE = 0.5  # of `max_time`; the rest is for the final fit
_LOOSENESS = 10  # see `Plan.of`
_TUNED = ("C", "gamma", "mu")
_PER_TRIAL = ("X", "rows", "clock", "n_threads")  # the fields of `Engines` that a trial sets
_COUNT_OR_VALUES = [Interval(Integral, 1, None, closed="left"), "array-like", None]


class RampSVCCV(RampSVC):
    """Chooses C, gamma and mu by cross-validation, then fits all the rows with them.

    Hinge loss is among the candidates, so the result is a plain SVM where that is better. Apart
    from `C`, `gamma`, `mu` and `warm_start`, it has all of `RampSVC`'s options and attributes.

    Parameters
    ----------
    Cs, gammas : list, int or None, default=None
        The values to try, or how many to spread over the default range. `gammas` may hold "scale".
    mus : list or None, default=None
        None is [inf, 2, 1.5]; [inf] tunes a plain SVM.
    cv : int, splitter or list of (train, test), default=5
        A number gives stratified folds that keep groups, and copies of a row, together.
    scoring : str, callable or None, default=None
        Any scikit-learn scorer; None is accuracy.
    prune : bool, default=True
        Drop candidates once they are clearly behind. False runs all of them on every fold.
    refit : bool, default=True
        Fit all the rows with the best candidate.
    max_time : float or None, default=None
        Seconds for everything. The search may use half, and then takes its best so far.

    Attributes
    ----------
    best_params_, best_score_, best_index_, cv_results_, n_splits_
        As in `GridSearchCV`. Among equal scores the smaller model is the best.
    best_estimator_ : RampSVC
        The final fit, without the record of the search.
    comparison_ : LossComparison or None
        Whether ramp loss beat hinge loss, if both were tried. It prints as a sentence.
    """

    Cs: Any
    gammas: Any
    mus: Any
    cv: Any
    scoring: Any
    prune: bool
    refit: bool

    # As with scikit-learn's splitters, groups that are on offer are always wanted.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **{
            name: allowed
            for name, allowed in RampSVC._parameter_constraints.items()
            if name not in (*_TUNED, "warm_start")
        },
        "Cs": _COUNT_OR_VALUES,
        "gammas": _COUNT_OR_VALUES,
        "mus": ["array-like", None],
        "cv": ["cv_object"],
        "scoring": [StrOptions(set(get_scorer_names())), callable, None],
        "prune": ["boolean"],
        "refit": ["boolean"],
    }

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        Cs: Any = None,
        gammas: Any = None,
        mus: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        prune: bool = True,
        refit: bool = True,
        effort: float = 1.0,
        degree: int = 3,
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        max_time: float | None = None,
        multi_class: str = "ovo",
        n_components: int | None = None,
    ) -> None:
        self._keep_options(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Tune and refit. Rows with the same value in `groups` are held out together."""
        self._validate_params()
        started, before = time.time(), self.__dict__.copy()
        try:
            for name in before:
                if name == "_predictor" or name.endswith("_"):
                    delattr(self, name)
            training = self._training_set(X, y, sample_weight)
            units = check_groups(groups, len(training.labels))
            units = observation_of_rows(training) if units is None else units
            folds = self._folds(training, groups, units)
            self._search(self._course(training, folds, units, started))
            if self.refit:
                self._refit(training, folds, started)
        except BaseException:
            self.__dict__ = before
            raise
        if self.refit:
            self.best_estimator_._warn()
        return self

    def _folds(self, training: TrainingSet, groups: Any, units: Indices) -> list[Fold]:
        if not (self.cv is None or isinstance(self.cv, Integral)):
            return folds_from_splitter(self.cv, training, groups)
        return deal_folds(
            training,
            int(self.cv or N_FOLDS),
            groups=units,
            random_state=self.random_state,
            every_class=self.scoring not in (None, "accuracy"),
        )

    def _search(self, course: Course) -> None:
        training, folds = course.plan.training, course.folds
        grid = make_grid(
            training,
            kernel=self.kernel,
            coef0=self.coef0,
            Cs=self.Cs,
            gammas=self.gammas,
            mus=self.mus,
        )
        n_trials = len(folds) * len({candidate.gamma for candidate in grid})
        with (
            progress_bar(bool(self.verbose), type(self).__name__, n_trials, self.tol) as bar,
            single_threaded_blas(),
            Workers(thread_count(self.n_jobs)) as workers,
        ):
            tick = bar.finish_one if bar else lambda: None
            race = Race(course, grid, workers, tick)
            finalists = race.run(self.prune)
            for _ in range(n_trials - race.n_trials):
                tick()
        best = choose(finalists, race.shares) if finalists else self._untested(grid)
        self.n_splits_ = len(folds)
        self.cv_results_ = tabulate(grid, len(folds), uses_gamma(self.kernel))
        self.best_index_ = grid.index(best)
        self.best_params_ = dict(self.cv_results_["params"][self.best_index_])
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])
        self.comparison_ = LossComparison.of(grid, finalists, race.shares)

    def _course(
        self, training: TrainingSet, folds: Sequence[Fold], units: Indices, started: float
    ) -> Course:
        plan = Plan.of(self, training, _LOOSENESS)
        scoring = self.scoring if self.scoring in BY_ROW else get_scorer(self.scoring)
        warn_if_unweighted(scoring, training.sample_weight)
        engines = self._engines(training, Clock())
        names = [f.name for f in fields(engines) if f.init and f.name not in _PER_TRIAL]
        # A trial's binary problems run side by side too, within that trial's half of the memory.
        n_rows = len(training.row)
        allowed = math.inf if self.max_time is None else self.max_time
        return Course(
            plan=plan,
            folds=folds,
            examiners=[examiner_for(scoring, plan, fold, units) for fold in folds],
            engine_options={
                **{name: getattr(engines, name) for name in names},
                "memory": engines.memory / 2,
            },
            trials_at_once=engines.at_once(n_rows) if plan.gains_from_threads else 1,
            deadline=started + allowed * (_SEARCH_SHARE if self.refit else 1),
        )

    def _untested(self, grid: Sequence[Candidate]) -> Candidate:
        warnings.warn(
            "max_time ran out before any candidate was tested, so the middle of the grid is used.",
            ConvergenceWarning,
            stacklevel=4,
        )
        for name in _TUNED:
            values = sorted({getattr(candidate, name) for candidate in grid})
            grid = [c for c in grid if getattr(c, name) == values[len(values) // 2]]
        return grid[0]

    def _refit(self, training: TrainingSet, folds: Sequence[Fold], started: float) -> None:
        deadline = math.inf if self.max_time is None else started + self.max_time
        model = self._unfitted_best().set_params(probability=False)
        model.max_time = deadline - time.time()
        model._fit(training)
        if self._calibrates:
            engines = model._engines(training, Clock.starting_now(deadline - time.time()))
            model.calibration_ = calibrate(model, training, engines, folds)
        self.__dict__.update(_fitted_state(model))

    def _unfitted_best(self) -> RampSVC:
        shared = set(RampSVC._get_param_names()) & set(self._get_param_names())
        return RampSVC(**{name: getattr(self, name) for name in shared}, **self.best_params_)

    @property
    def best_estimator_(self) -> RampSVC:
        self._fitted()
        model, state = self._unfitted_best(), _fitted_state(self)
        model.__dict__.update({name: state[name] for name in state if name not in _RECORD})
        return model

    def _fitted(self) -> Any:
        if "best_params_" in self.__dict__ and "_predictor" not in self.__dict__:
            raise NotFittedError("This RampSVCCV was fitted with refit=False, so it has no model.")
        return super()._fitted()


_RECORD = ("n_splits_", "cv_results_", "best_index_", "best_params_", "best_score_", "comparison_")


def _fitted_state(model: RampSVC) -> dict[str, Any]:
    return {k: v for k, v in vars(model).items() if k.endswith("_") or k == "_predictor"}
