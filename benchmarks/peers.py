"""scikit-learn and scikit-learn-intelex at their best, and one objective for every model."""

import multiprocessing
from itertools import combinations

import numpy as np
import scipy.sparse as sp
from sklearn.svm import SVC as SklearnSVC

from benchmarks.common import timed
from rampsvm.estimators.predictor import Predictor
from rampsvm.kernels.kernel import Kernel


def intelex_fit(X, y, options):
    """The time, model and input of the best of two dtypes and two cache sizes."""
    from sklearnex.svm import SVC

    def attempt(dtype, cache_size):
        data = X.astype(dtype)
        model = SVC(**options, cache_size=cache_size)
        return *timed(lambda: model.fit(data, y), seconds=0.3), data

    best = min((attempt(np.float32, size) for size in (4000, 200)), key=lambda run: run[0])
    return min(best, attempt(np.float64, best[1].cache_size), key=lambda run: run[0])


def sklearn_fit(X, y, options, patience):
    """The time and model, or (inf, None) if it is still running after `patience` seconds."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            return pool.apply_async(_time_sklearn, (X, y, options)).get(patience + 1.0)
        except multiprocessing.TimeoutError:
            return np.inf, None


def _time_sklearn(X, y, options):
    X = X.astype(np.float64)
    return timed(lambda: SklearnSVC(**options, cache_size=4000).fit(X, y), seconds=0.3)


def hinge_objective(model, X, y, options):
    """½|w|² + C·Σ hinge over all pairs of classes, in float64, from public attributes alone."""
    X = X.astype(np.float64)
    dual_coef = model.dual_coef_
    dual_coef = np.asarray(dual_coef.toarray() if sp.issparse(dual_coef) else dual_coef, float)
    support, intercept = np.asarray(model.support_, int), np.asarray(model.intercept_, float)
    n_classes = y.max() + 1
    scores = Predictor(
        kernel=Kernel(options["kernel"], options["gamma"], 3, options["coef0"]),
        multi_class="ovo",
        n_support=np.bincount(y[support], minlength=n_classes),
        intercept=intercept,
        coef=None,
        support=support,
        support_vectors=X[support],
        dual_coef=dual_coef,
    ).scores(X, None)
    total = 0.0
    for k, (first, second) in enumerate(combinations(range(n_classes), 2)):
        sign = ((y == first) * 1.0 - (y == second)) * (-1 if n_classes == 2 else 1)
        beta = np.where(y[support] == first, dual_coef[second - 1], dual_coef[first])
        total += (beta * (sign[support] != 0)) @ (scores[k, support] - intercept[k]) / 2
        total += options["C"] * np.maximum(1 - sign * scores[k], 0)[sign != 0].sum()
    return total
