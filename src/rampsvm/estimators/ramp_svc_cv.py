"""The classifier that chooses its own C, γ and μ."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.metrics import get_scorer_names

from rampsvm.audit.screening import screen
from rampsvm.estimators.ramp_svc import RampSVC
from rampsvm.models.fitted import FittedModel
from rampsvm.models.fitting import fit_model
from rampsvm.runtime import options as allow
from rampsvm.runtime.clock import Clock
from rampsvm.selection.candidates import tabulate
from rampsvm.selection.grid import make_grid
from rampsvm.selection.out_of_fold import calibrate
from rampsvm.selection.splitting import check_groups
from rampsvm.selection.tuning import tune

_SCREENING_SHARE, _SEARCH_SHARE = 0.3, 0.5  # of the time left; the rest is for the final fit
_SPLITTER = allow.Allowed(
    "a splitter or a list of splits",
    lambda cv: not isinstance(cv, str) and (hasattr(cv, "split") or isinstance(cv, Iterable)),
)


class RampSVCCV(RampSVC):
    """Sets wrong labels aside, chooses C, gamma and mu by cross-validation, and fits the rest.

    Hinge loss is among the candidates. Apart from `C`, `gamma`, `mu` and `warm_start`, it has all
    of `RampSVC`'s options and attributes.

    Parameters
    ----------
    Cs, gammas : list, int or None, default=None
        The values to try, or how many to spread over the default range. `gammas` may hold "scale".
    mus : list or None, default=None
        None is [inf, 2, 1.5]; [inf] tunes a plain SVM.
    screen : bool or "auto", default="auto"
        Train without the rows that held-out models show to be mislabelled. "auto" does so unless
        `mus` asks for hinge loss alone.
    cv : int, splitter or list of (train, test), default=5
        A number gives stratified folds that keep groups, and copies of a row, together.
    scoring : str, callable or None, default=None
        Any scikit-learn scorer; None is accuracy.
    prune : bool, default=True
        Drop candidates once they are clearly behind. False runs all of them on every fold.
    refit : bool, default=True
        Fit all the rows with the best candidate.
    max_time : float or None, default=None
        Seconds for everything. The search takes its best so far once half of the rest is gone.

    Attributes
    ----------
    best_params_, best_score_, best_index_, cv_results_, n_splits_
        As in `GridSearchCV`. Among equal scores the smaller model is the best. Screening has seen
        every label, whatever `cv` is, so score the finished model on other rows.
    screened_ : ndarray
        The rows that were set aside. They are still scored, and count as errors in accuracy.
    best_estimator_ : RampSVC
        The final fit, without the record of the search.
    comparison_ : LossComparison or None
        Whether ramp loss beat hinge loss, if both were tried. It prints as a sentence.
    """

    Cs: Any
    gammas: Any
    mus: Any
    screen: bool | str
    cv: Any
    scoring: Any
    prune: bool
    refit: bool

    # As with scikit-learn's splitters, groups that are on offer are always wanted.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    _rules: ClassVar[dict[str, allow.Allowed]] = RampSVC._rules | {
        "Cs": allow.whole(1) | allow.VALUES | allow.NONE,
        "gammas": allow.whole(1) | allow.VALUES | allow.NONE,
        "mus": allow.VALUES | allow.NONE,
        "screen": allow.FLAG | allow.one_of("auto"),
        "cv": allow.whole(2) | _SPLITTER | allow.NONE,
        "scoring": allow.one_of(*get_scorer_names()) | allow.FUNCTION | allow.NONE,
        "prune": allow.FLAG,
        "refit": allow.FLAG,
    }

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        Cs: Any = None,
        gammas: Any = None,
        mus: Any = None,
        screen: bool | str = "auto",
        cv: Any = 5,
        scoring: Any = None,
        prune: bool = True,
        refit: bool = True,
        smoothing: float = 0.0,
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
        with self._all_or_nothing():
            self.__dict__.pop("fitted_", None)
            options, clock = self._fit_options(), Clock.starting_now(self.max_time)
            training = self._training_set(X, y, sample_weight, options)
            grid = make_grid(training, options, Cs=self.Cs, gammas=self.gammas, mus=self.mus)
            tries_ramp = any(candidate.mu < math.inf for candidate in grid)
            screens = tries_ramp if self.screen == "auto" else self.screen
            if screens:
                codes = check_groups(groups, len(training.labels))
                training = screen(training, options, codes, clock.share(_SCREENING_SHARE))
            self.screened_ = np.flatnonzero(training.screened)
            tuned = tune(
                training,
                options,
                grid,
                clock.share(_SEARCH_SHARE if self.refit else 1),
                cv=self.cv,
                groups=groups,
                scoring=self.scoring,
                prune=self.prune,
                title=type(self).__name__,
            )
            self.n_splits_, self.comparison_ = len(tuned.folds), tuned.comparison
            self.cv_results_ = tabulate(tuned.grid, self.n_splits_, options.has_gamma)
            self.best_index_ = tuned.grid.index(tuned.best)
            self.best_params_ = dict(self.cv_results_["params"][self.best_index_])
            self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])
            if not self.refit:
                return self
            options = replace(options, **self.best_params_)
            engines = options.engines(training, clock)
            self.fitted_ = fit_model(training, options, engines, title=RampSVC.__name__)
            if self._calibrates:
                self.fitted_ = calibrate(self.fitted_, training, options, engines, tuned.folds)
        self._warn()
        return self

    @property
    def best_estimator_(self) -> RampSVC:
        model, best = self._model, RampSVC()
        shared = {name: value for name, value in vars(self).items() if name in vars(best)}
        best.set_params(**shared, **self.best_params_)
        return best.with_model(model, getattr(self, "feature_names_in_", None))

    @property
    def _model(self) -> FittedModel:
        if "best_params_" in self.__dict__ and "fitted_" not in self.__dict__:
            raise NotFittedError("This RampSVCCV was fitted with refit=False, so it has no model.")
        return super()._model
