"""What the support vector classifiers share: `fit`, and the fitted attributes."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import validate_data

from rampsvm.estimators.lazy import lazy_after_dask_fit
from rampsvm.estimators.predicting import PredictingMixin
from rampsvm.kernels.distinct import read_only
from rampsvm.models.calibration import Calibration
from rampsvm.models.fitted import FittedModel
from rampsvm.models.fitting import fit_model
from rampsvm.models.options import RULES, FitOptions
from rampsvm.models.parts import Part
from rampsvm.models.training import TrainingSet
from rampsvm.runtime import options as allow
from rampsvm.runtime.arrays import Floats, count_rows, in_whole_rows, is_lazy, is_sparse
from rampsvm.runtime.clock import Clock
from rampsvm.selection.out_of_fold import calibrate
from rampsvm.theory.certificate import Certificate
from rampsvm.theory.hyperplane import Hyperplane


class BaseSVC(PredictingMixin, ClassifierMixin, BaseEstimator):
    """Checks the input, has `fit_model` fit it, and shows `fitted_` as scikit-learn would."""

    kernel: Any
    max_time: float | None
    warm_start: bool = False

    _fits_on_cluster: ClassVar[bool] = True
    _rules: ClassVar[dict[str, allow.Allowed]] = RULES | {
        "probability": allow.FLAG | allow.one_of("deprecated"),
        "decision_function_shape": allow.one_of("ovr", "ovo"),
        "max_time": allow.POSITIVE_OR_INFINITE | allow.NONE,
        "warm_start": allow.FLAG,
    }

    def _keep_options(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` unchanged, as scikit-learn requires."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A fit that fails or is interrupted leaves the estimator as it was."""
        with self._all_or_nothing():
            options, clock = self._fit_options(), Clock.starting_now(self.max_time)
            if is_lazy(X) and self._fits_on_cluster:
                self._fit_on_cluster(X, y, sample_weight, options, clock)
            else:
                training = self._training_set(X, y, sample_weight, options)
                self.fitted_ = self._fit(training, options, clock)
        self._warn()
        return self

    def with_model(self, model: FittedModel, feature_names: Any = None) -> Self:
        """Take on a model that was fitted elsewhere with this estimator's options."""
        self.fitted_ = model
        if len(model.shape) == 2:
            self.n_features_in_ = model.shape[1]
        if feature_names is not None:
            self.feature_names_in_ = feature_names
        return self

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        allow.check_options(type(self).__name__, vars(self), self._rules)
        before = self.__dict__.copy()
        self.__dict__.pop("_lazy_rows", None)
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _fit_options(self) -> FitOptions:
        return FitOptions(**{name: value for name, value in vars(self).items() if name in RULES})

    def _training_set(self, X: Any, y: Any, weights: Any, options: FitOptions) -> TrainingSet:
        X = self._check_features(X, options.kernel, reset=True)
        if options.kernel == "precomputed" and X.shape[1] != count_rows(X):
            raise ValueError(
                "Precomputed matrix must be a square matrix. "
                f"Input is a {X.shape[0]}x{X.shape[1]} matrix."
            )
        return TrainingSet.from_labels(X, y, weights, options.class_weight)

    def _fit(self, training: TrainingSet, options: FitOptions, clock: Clock) -> FittedModel:
        engines = options.engines(training, clock)
        earlier = getattr(self, "fitted_", None) if self.warm_start else None
        model = fit_model(training, options, engines, title=type(self).__name__, earlier=earlier)
        return calibrate(model, training, options, engines) if self._calibrates else model

    def _fit_on_cluster(
        self, X: Any, y: Any, weights: Any, options: FitOptions, clock: Clock
    ) -> None:
        from rampsvm.cluster.fit import fit_on_cluster  # Dask is optional

        if self._calibrates:
            raise ValueError("probability=True is not available on Dask input.")
        X = in_whole_rows(X)
        columns = X._meta if hasattr(X, "columns") else np.empty((0, X.shape[1]))
        validate_data(self, columns, reset=True, skip_check_array=True)
        self.fitted_, self._lazy_rows = fit_on_cluster(X, y, weights, options, clock)

    def _warn(self) -> None:
        if not self.certificate_.is_kkt:
            warnings.warn(str(self.certificate_), ConvergenceWarning, stacklevel=3)

    @property
    def classes_(self) -> Any:
        return self._model.classes

    @classes_.setter
    def classes_(self, names: Any) -> None:
        self.fitted_ = replace(self._model, classes=names)

    @property
    def class_weight_(self) -> Floats:
        return self._model.class_weight

    @property
    def shape_fit_(self) -> tuple[int, ...]:
        return self._model.shape

    @property
    def parts_(self) -> tuple[Part, ...]:
        return self._model.parts

    @property
    def certificate_(self) -> Certificate:
        return self._model.certificate

    @property
    def calibration_(self) -> Calibration | None:
        return self._model.calibration

    @property
    @lazy_after_dask_fit
    def support_(self) -> Any:
        return self._model.decision.support

    @property
    @lazy_after_dask_fit
    def support_vectors_(self) -> Any:
        decision = self._model.decision
        if decision.coef is not None and decision.support_vectors.shape[0] < len(self.support_):
            raise AttributeError(
                "This model was saved without its support vectors; use "
                "save(..., keep_support_vectors=True)."
            )
        return decision.support_vectors

    @property
    @lazy_after_dask_fit
    def n_support_(self) -> Any:
        return self._model.decision.n_support

    @property
    @lazy_after_dask_fit
    def dual_coef_(self) -> Any:
        return self._stored_like_input(self._model.decision.dual_coef)

    @property
    def intercept_(self) -> Floats:
        return self._model.decision.intercept

    @property
    def coef_(self) -> Any:
        if (coef := self._model.decision.coef) is None:
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self._stored_like_input(read_only(coef))

    @property
    def gamma_(self) -> float:
        """The kernel's γ as a number; 0 where it has none."""
        return self._model.decision.kernel.gamma

    @property
    def n_iter_(self) -> Any:
        return np.array([part.n_iter for part in self.parts_], dtype=np.int32)

    @property
    def fit_status_(self) -> int:
        return int(not self.certificate_.is_kkt)

    @property
    def hyperplane_(self) -> Hyperplane:
        """The decision boundary of a linear model of two classes."""
        decision = self._model.decision
        if decision.coef is None or len(decision.coef) > 1 or not decision.coef.any():
            raise AttributeError("hyperplane_ needs a linear kernel, two classes and w ≠ 0")
        return Hyperplane(decision.coef[0], decision.intercept[0])

    def _stored_like_input(self, values: Any) -> Any:
        decision = self._model.decision
        vectors = decision.support_vectors
        return (
            type(vectors)(values) if is_sparse(vectors) and decision.kernel.is_formula else values
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags
