"""The methods that apply a fitted classifier to rows."""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import NotFittedError
from sklearn.utils import assert_all_finite
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from rampsvm.estimators.lazy import lazy_on_dask, refuse_lazy
from rampsvm.models.fitted import FittedModel
from rampsvm.models.inputs import check_features
from rampsvm.models.training import REST
from rampsvm.models.voting import shaped
from rampsvm.runtime.arrays import Floats
from rampsvm.theory.roles import Roles, assign_roles


def _wants_probabilities(estimator: "PredictingMixin") -> bool:
    if not estimator._calibrates:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class PredictingMixin:
    probability: bool | str = False
    decision_function_shape: str
    break_ties: bool
    n_jobs: int | None
    fitted_: FittedModel

    @property
    def _model(self) -> FittedModel:
        if "fitted_" not in self.__dict__:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )
        return self.fitted_

    @property
    def _calibrates(self) -> bool:
        # "deprecated" is scikit-learn's default, which its `get_params` passes on.
        return bool(self.probability) and self.probability != "deprecated"

    @lazy_on_dask
    def predict(self, X: Any) -> Any:
        """The class of each row: the most probable if calibrated, else by the binary scores."""
        model = self._model
        return model.classes[model.codes(self._check_query(X), self.n_jobs, self.break_ties)]

    @lazy_on_dask
    def decision_function(self, X: Any) -> Floats:
        """Scores shaped as scikit-learn's; with `probability=True`, calibrated to agree."""
        if (calibration := self._model.calibration) is None:
            return self.raw_decision_function(X)
        decide = partial(calibration.decision, shape=self.decision_function_shape)
        return self._model.from_scores(decide, self._check_query(X), self.n_jobs)

    @lazy_on_dask
    def raw_decision_function(self, X: Any) -> Floats:
        """`decision_function` without calibration: for two classes, f(x) itself."""
        model = self._model
        layout = len(model.classes), model.decision.multi_class, self.decision_function_shape
        return model.from_scores(lambda f: shaped(f, *layout), self._check_query(X), self.n_jobs)

    @available_if(_wants_probabilities)  # type: ignore[untyped-decorator]
    @lazy_on_dask
    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability, calibrated out of fold."""
        if (calibration := self._model.calibration) is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return self._model.from_scores(calibration.probabilities, self._check_query(X), self.n_jobs)

    @available_if(_wants_probabilities)  # type: ignore[untyped-decorator]
    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.predict_proba(X)))

    def roles(self, X: Any, y: Any, *, part: int | None = None) -> Roles:
        """Each training row's role, slack and multiplier, given the data as passed to `fit`.

        With several classes, name one of `parts_`; the result covers the rows of its classes.
        """
        model = self._model
        if model.certificate.approximate:
            raise ValueError("roles needs the multipliers, which a low-rank model does not keep.")
        scores, y = model.scores(self._check_query(X), self.n_jobs), np.ravel(y)
        if not len(scores) == len(y) == model.shape[0]:
            raise ValueError(f"roles needs the {model.shape[0]} training rows and labels.")
        if unknown := set(y.tolist()) - set(model.classes.tolist()):
            raise ValueError(f"y holds {unknown.pop()!r}, which is not one of the model's classes.")
        if part is None and len(model.parts) > 1:
            raise ValueError("With several classes, choose one of parts_ with part=.")
        chosen = model.parts[part or 0]
        positive = y == model.classes[chosen.positive]
        rows = positive | (chosen.negative == REST) | (y == model.classes[chosen.negative])
        alpha = chosen.dense(len(y))
        mu, tol = chosen.certificate.mu, chosen.certificate.tol
        signs = 2.0 * positive[rows] - 1
        return assign_roles(scores[rows, part or 0], signs, alpha[rows], mu=mu, tol=tol)

    def _check_query(self, X: Any) -> Any:
        function, n_train = self._model.decision.kernel.function, self._model.shape[0]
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
