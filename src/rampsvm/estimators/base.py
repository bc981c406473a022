"""What the support vector classifiers share: fitting their binary problems, and the results."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import _safe_indexing
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints
from sklearn.utils.validation import _num_samples

from rampsvm.estimators.cluster.lazy import is_lazy, lazy_after_dask_fit
from rampsvm.estimators.inputs import check_labels, check_linear_size, check_sample_weight
from rampsvm.estimators.parts import Part, lay_out
from rampsvm.estimators.predicting import PredictingMixin
from rampsvm.estimators.predictor import Predictor
from rampsvm.estimators.training import REST, Contest, Problem, TrainingSet, contests
from rampsvm.kernels.distinct import read_only
from rampsvm.kernels.kernel import NAMES, Kernel
from rampsvm.runtime.arrays import Floats, is_sparse
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.progress import Progress, progress_bar
from rampsvm.runtime.threads import Workers, thread_count
from rampsvm.solvers.engines import Engines
from rampsvm.solvers.seam import Solver
from rampsvm.theory.certificate import Certificate
from rampsvm.theory.hyperplane import Hyperplane
from rampsvm.theory.separability import NotSeparableError


class BaseSVC(PredictingMixin, ClassifierMixin, BaseEstimator):
    """A subclass says how one binary problem is solved. Options it lacks keep the values below."""

    C: float = 1.0
    kernel: Any = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    shrinking: bool = True
    tol: float = 1e-3
    cache_size: float = 200
    class_weight: Any = None
    verbose: bool | int = False
    max_iter: int = -1
    random_state: Any = None
    max_time: float | None = None
    warm_start: bool = False
    multi_class: str = "ovo"
    n_components: int | None = None

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "C": [Interval(Real, 0, None, closed="right")],
        "kernel": [StrOptions(set(NAMES)), callable],
        "degree": [Interval(Integral, 0, None, closed="left")],
        "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "shrinking": ["boolean"],
        "probability": ["boolean", StrOptions({"deprecated"})],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "cache_size": [Interval(Real, 0, None, closed="neither")],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "verbose": ["verbose"],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
        "random_state": ["random_state"],
        "n_jobs": [
            Interval(Integral, None, -1, closed="right"),
            Interval(Integral, 1, None, closed="left"),
            None,
        ],
        "max_time": [Interval(Real, 0, None, closed="right"), None],
        "warm_start": ["boolean"],
        "multi_class": [StrOptions({"ovo", "ovr"})],
        "n_components": [Interval(Integral, 1, None, closed="left"), None],
    }

    def _keep_options(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` unchanged, as scikit-learn requires."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _validate_params(self) -> None:
        # Checking every option would take a fifth of a small fit; those at a default are fine.
        constraints, kind = self._parameter_constraints, type(self)
        given = {
            name: value
            for name, value in vars(self).items()
            if name in constraints and value is not getattr(kind, name, constraints)
        }
        validate_parameter_constraints(constraints, given, caller_name=kind.__name__)

    def _solve(self, solver: Solver, warm: bool) -> Certificate:
        """Solve one binary problem; `warm` says that the solver holds an earlier solution."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A fit that fails or is interrupted leaves the estimator as it was."""
        self._validate_params()
        before = self.__dict__.copy()
        try:
            self.__dict__.pop("_lazy_rows", None)
            if is_lazy(X):
                from rampsvm.estimators.cluster.fit import fit_on_cluster

                fit_on_cluster(self, X, y, sample_weight)
            else:
                self._fit(self._training_set(X, y, sample_weight))
        except BaseException:
            self.__dict__ = before
            raise
        self._warn()
        return self

    def _training_set(self, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
        X = self._check_features(X, self.kernel, reset=True)
        n_rows = _num_samples(X)
        if self.kernel == "precomputed" and X.shape[1] != n_rows:
            raise ValueError(
                f"Precomputed matrix must be a square matrix. Input is a {n_rows}x{X.shape[1]} "
                "matrix."
            )
        classes, labels = check_labels(y, n_rows)
        weights = check_sample_weight(sample_weight, n_rows)
        return TrainingSet(X, classes, labels, weights, self.class_weight)

    def _engines(self, training: TrainingSet, clock: Clock) -> Engines:
        uses_gamma = self.kernel in ("rbf", "poly", "sigmoid")
        gamma = training.resolve_gamma(self.gamma) if uses_gamma else 0.0
        return Engines(
            kernel=Kernel(self.kernel, gamma, int(self.degree), float(self.coef0)),
            X=training.X,
            rows=training.row,
            clock=clock,
            n_threads=thread_count(self.n_jobs),
            memory=self.cache_size * 2**20,
            shrinking=self.shrinking,
            max_iter=math.inf if self.max_iter == -1 else self.max_iter,
            n_components=self.n_components,
        )

    def _fit(self, training: TrainingSet) -> None:
        pairs = contests(len(training.classes), self.multi_class)
        if self.kernel == "linear":
            check_linear_size(training.X.shape[1], len(pairs))
        with progress_bar(bool(self.verbose), type(self).__name__, len(pairs), self.tol) as bar:
            clock = Clock.starting_now(self.max_time, bar.report if bar else None)
            engines = self._engines(training, clock)
            parts = self._fit_parts(training, engines, pairs, bar)
            self._store(training, engines.kernel, parts)
            self.calibration_ = None
            if self._calibrates:
                from rampsvm.estimators.probability.calibration import calibrate

                self.calibration_ = calibrate(self, training, engines)

    def _fit_parts(
        self, training: TrainingSet, engines: Engines, pairs: list[Contest], bar: Progress | None
    ) -> list[Part]:
        earlier = self._earlier_parts(training)

        weights = training.class_totals * training.class_weight
        zeros = np.zeros(training.X.shape[1]) if self.kernel == "linear" else None

        def unsolved(contest: Contest) -> Part:
            weight = (
                weights.sum() if contest[1] == REST else weights[contest[0]] + weights[contest[1]]
            )
            mu = getattr(self, "mu", math.inf)
            certificate = Certificate.unsolved(float(weight and self.C * weight), mu, self.tol)
            return Part.unsolved(contest, certificate, zeros)

        def fit_part(contest: Contest, workers: Workers) -> Part:
            # Setting up thousands of pairs takes seconds, even to solve none of them.
            warm = contest in earlier
            if not (warm or contest == pairs[0]) and engines.clock.out_of_time():
                return unsolved(contest)
            problem = training.problem(contest)
            solver = engines.solver(problem.rows(self.C), workers)
            if engines.n_components and engines.clock.out_of_time():  # features may be missing
                return unsolved(contest)
            if warm:
                earlier[contest].resume(problem, solver)
            part = self._fit_part(problem, solver, warm)
            if bar:
                bar.finish_one()
            return part

        return engines.map(fit_part, pairs, [training.size(contest) for contest in pairs])

    def _fit_part(self, problem: Problem, solver: Solver, warm: bool) -> Part:
        try:
            certificate = self._solve(solver, warm)
        except NotSeparableError as error:
            raise error.renumbered(solver.rows.index) from None
        return Part.of(problem, solver, certificate, linear=self.kernel == "linear")

    def _earlier_parts(self, training: TrainingSet) -> dict[Contest, Part]:
        """What a warm start can use: the last fit, if it had the same classes and columns."""
        if not (self.warm_start and hasattr(self, "parts_")):
            return {}
        if not np.array_equal(self.classes_, training.classes):
            return {}
        if self.shape_fit_[1:] != getattr(training.X, "shape", ())[1:]:
            return {}
        return {(part.positive, part.negative): part for part in self.parts_}

    def _store(self, training: TrainingSet, kernel: Kernel, parts: Sequence[Part]) -> None:
        X = training.X
        support, n_support, dual_coef = lay_out(parts, training.labels, len(training.classes))
        if kernel.function == "precomputed":
            vectors = np.empty((0, 0))
        else:
            vectors = X[support] if kernel.is_formula else _safe_indexing(X, support)
        coef = None
        if kernel.function == "linear":
            coef = np.array([part.coef for part in parts])
            parts = [replace(part, coef=row) for part, row in zip(parts, coef, strict=True)]
        self._predictor = Predictor(
            kernel=kernel,
            multi_class=self.multi_class,
            n_support=n_support.astype(np.int32),
            intercept=np.array([part.intercept for part in parts]),
            coef=coef,
            support=support.astype(np.int32),
            support_vectors=vectors,
            dual_coef=dual_coef,
        )
        self.classes_ = training.classes
        self.class_weight_ = training.class_weight
        self.shape_fit_: tuple[int, ...] = getattr(X, "shape", (len(training.labels),))
        self.parts_: tuple[Part, ...] = tuple(parts)
        self.certificate_ = Certificate.from_parts([part.certificate for part in parts])

    def _warn(self) -> None:
        if not self.certificate_.is_kkt:
            warnings.warn(str(self.certificate_), ConvergenceWarning, stacklevel=3)

    @property
    @lazy_after_dask_fit
    def support_(self) -> Any:
        return self._fitted().support

    @property
    @lazy_after_dask_fit
    def support_vectors_(self) -> Any:
        predictor = self._fitted()
        if predictor.coef is not None and predictor.support_vectors.shape[0] < len(self.support_):
            raise AttributeError(
                "This model was saved without its support vectors; use "
                "save(..., keep_support_vectors=True)."
            )
        return predictor.support_vectors

    @property
    @lazy_after_dask_fit
    def n_support_(self) -> Any:
        return self._fitted().n_support

    @property
    @lazy_after_dask_fit
    def dual_coef_(self) -> Any:
        return self._stored_like_input(self._fitted().dual_coef)

    @property
    def intercept_(self) -> Floats:
        return self._fitted().intercept

    @property
    def coef_(self) -> Any:
        if (coef := self._fitted().coef) is None:
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self._stored_like_input(read_only(coef))

    @property
    def gamma_(self) -> float:
        """The kernel's γ as a number; 0 where it has none."""
        return self._fitted().kernel.gamma

    @property
    def n_iter_(self) -> Any:
        self._fitted()
        return np.array([part.n_iter for part in self.parts_], dtype=np.int32)

    @property
    def fit_status_(self) -> int:
        self._fitted()
        return int(not self.certificate_.is_kkt)

    @property
    def hyperplane_(self) -> Hyperplane:
        """The decision boundary of a linear model of two classes."""
        predictor = self._fitted()
        if predictor.coef is None or len(predictor.coef) > 1 or not predictor.coef.any():
            raise AttributeError("hyperplane_ needs a linear kernel, two classes and w ≠ 0")
        return Hyperplane(predictor.coef[0], predictor.intercept[0])

    def _stored_like_input(self, values: Any) -> Any:
        predictor = self._fitted()
        vectors = predictor.support_vectors
        return (
            type(vectors)(values) if is_sparse(vectors) and predictor.kernel.is_formula else values
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags
