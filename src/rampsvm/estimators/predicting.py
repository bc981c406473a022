"""The methods that apply a fitted classifier to rows."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import NotFittedError
from sklearn.utils import _safe_indexing, assert_all_finite, gen_batches
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import _num_samples, validate_data

from rampsvm.estimators.cluster.lazy import lazy_on_dask, refuse_lazy
from rampsvm.estimators.inputs import check_features
from rampsvm.estimators.parts import Part
from rampsvm.estimators.predictor import Predictor
from rampsvm.estimators.training import REST
from rampsvm.estimators.voting import class_scores
from rampsvm.runtime.arrays import Floats
from rampsvm.theory.roles import Roles, assign_roles

if TYPE_CHECKING:
    from rampsvm.estimators.probability.calibration import Calibration

_MOST_SCORES = 1 << 22


def _wants_probabilities(estimator: "PredictingMixin") -> bool:
    if not estimator._calibrates:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class PredictingMixin:
    probability: bool | str = False
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    n_jobs: int | None = None

    classes_: Any
    shape_fit_: tuple[int, ...]
    parts_: tuple[Part, ...]
    calibration_: "Calibration | None"
    _predictor: Predictor

    @property
    def _calibrates(self) -> bool:
        # "deprecated" is scikit-learn's default, which its `get_params` passes on.
        return bool(self.probability) and self.probability != "deprecated"

    @lazy_on_dask
    def predict(self, X: Any) -> Any:
        """The class of each row: the most probable if calibrated, else by the binary scores."""
        X = self._check_query(X)
        if self.calibration_ is not None:
            codes = self._from_scores(self.calibration_.probabilities, X).argmax(axis=1)
        else:
            codes = self._predictor.classes(X, self.n_jobs, self.break_ties)
        return self.classes_[codes]

    @lazy_on_dask
    def decision_function(self, X: Any) -> Floats:
        """Scores shaped as scikit-learn's; with `probability=True`, calibrated to agree."""
        X = self._check_query(X)
        if self.calibration_ is None:
            return self._from_scores(self._shaped, X)
        decide = partial(self.calibration_.decision, shape=self.decision_function_shape)
        return self._from_scores(decide, X)

    @lazy_on_dask
    def raw_decision_function(self, X: Any) -> Floats:
        """`decision_function` without calibration: for two classes, f(x) itself."""
        return self._from_scores(self._shaped, self._check_query(X))

    @available_if(_wants_probabilities)  # type: ignore[untyped-decorator]
    @lazy_on_dask
    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability, calibrated out of fold."""
        X = self._check_query(X)
        if self.calibration_ is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return self._from_scores(self.calibration_.probabilities, X)

    @available_if(_wants_probabilities)  # type: ignore[untyped-decorator]
    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.predict_proba(X)))

    def roles(self, X: Any, y: Any, *, part: int | None = None) -> Roles:
        """Each training row's role, slack and multiplier, given the data as passed to `fit`.

        With several classes, name one of `parts_`; the result covers the rows of its classes.
        """
        if any(p.certificate.approximate for p in getattr(self, "parts_", ())):
            raise ValueError("roles needs the multipliers, which a low-rank model does not keep.")
        scores, y = self._scores(self._check_query(X)), np.ravel(y)
        if not len(scores) == len(y) == self.shape_fit_[0]:
            raise ValueError(f"roles needs the {self.shape_fit_[0]} training rows and labels.")
        if unknown := set(y.tolist()) - set(self.classes_.tolist()):
            raise ValueError(f"y holds {unknown.pop()!r}, which is not one of the model's classes.")
        if part is None and len(self.parts_) > 1:
            raise ValueError("With several classes, choose one of parts_ with part=.")
        chosen = self.parts_[part or 0]
        positive = y == self.classes_[chosen.positive]
        rows = positive | (chosen.negative == REST) | (y == self.classes_[chosen.negative])
        alpha = np.zeros(len(y))
        alpha[chosen.support] = chosen.multipliers
        mu, tol = chosen.certificate.mu, chosen.certificate.tol
        signs = 2.0 * positive[rows] - 1
        return assign_roles(scores[rows, part or 0], signs, alpha[rows], mu=mu, tol=tol)

    def _scores(self, X: Any) -> Floats:
        """By row and binary problem."""
        return self._predictor.scores(X, self.n_jobs).T

    def _from_scores(self, finish: Callable[[Floats], Floats], X: Any) -> Floats:
        """`finish(scores)`, without holding a score for every row and every pair of classes."""
        n_problems = len(self._predictor.intercept)
        size = _MOST_SCORES // n_problems + 1
        if n_problems <= len(self.classes_) or (n_rows := _num_samples(X)) <= size:
            return finish(self._scores(X))
        batches = (_safe_indexing(X, rows) for rows in gen_batches(n_rows, size))
        return np.concatenate([finish(self._scores(batch)) for batch in batches])

    def _shaped(self, scores: Floats) -> Floats:
        if len(self.classes_) == 2:
            return scores[:, 0]
        if self._predictor.multi_class == "ovo" and self.decision_function_shape == "ovr":
            scores = class_scores(scores.T, len(self.classes_)).T
        return np.ascontiguousarray(scores)

    def _fitted(self) -> Predictor:
        if "_predictor" not in self.__dict__:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )
        return self._predictor

    def _check_query(self, X: Any) -> Any:
        function = self._fitted().kernel.function
        n_train = self.shape_fit_[0]
        shape: tuple[int, ...] = getattr(X, "shape", ())
        if function == "precomputed" and len(shape) == 2 and shape[1] != n_train:
            assert_all_finite(X, input_name="X")  # scikit-learn names this fault first
            raise ValueError(
                f"X has {shape[1]} features, but {type(self).__name__} is expecting {n_train} "
                f"features as input: a precomputed kernel must have shape ({shape[0]}, {n_train}), "
                "a column for each training row."
            )
        return self._check_features(X, function, reset=False)

    def _check_features(self, X: Any, function: Any, *, reset: bool) -> Any:
        refuse_lazy(X)
        if function == "precomputed" and sp.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported.")
        if callable(function) and not sp.issparse(X):
            numeric = isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind == "f"
            if not numeric:  # the function may take strings, graphs or a DataFrame
                if hasattr(X, "columns"):
                    validate_data(self, X, reset=reset, skip_check_array=True)
                return X
        return check_features(self, X, reset=reset)
