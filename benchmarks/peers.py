"""scikit-learn and scikit-learn-intelex at their best, and one objective for every model."""

import multiprocessing
from itertools import combinations
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.svm import SVC as SklearnSVC
from sklearnex.svm import SVC as IntelexSVC

from benchmarks.common import timed
from rampsvm.kernels.kernel import Kernel
from rampsvm.models.decision import DecisionFunction

BATCH = 5000  # rows to predict


class Run(NamedTuple):
    name: str
    seconds: float
    batch_seconds: float
    model: SimpleNamespace


def peer_runs(X, y, options):
    """Try each peer's settings in turn, cutting off those that cannot be the fastest any more."""
    # intelex is far faster on dense input, so it is given that wherever it fits in memory.
    given = X.toarray() if sp.issparse(X) and X.shape[1] <= 1000 else X
    attempts = [
        ("intelex", IntelexSVC(**options, cache_size=4000), given.astype(np.float32)),
        ("sklearn", SklearnSVC(**options, cache_size=4000), X.astype(np.float64)),
        ("intelex", IntelexSVC(**options, cache_size=200), given.astype(np.float32)),
        ("intelex", IntelexSVC(**options, cache_size=4000), given.astype(np.float64)),
    ]
    runs = []
    for attempt in attempts:
        patience = min((run.seconds + 0.6 for run in runs), default=None)
        ours, theirs = multiprocessing.Pipe()
        child = multiprocessing.get_context("fork").Process(target=_run, args=(theirs, *attempt, y))
        child.start()
        theirs.close()
        ours.recv()
        if ours.poll(patience):
            ours.recv()
            runs.append(ours.recv())
        child.kill()
        child.join()
    return runs


def _run(pipe, name, model, X, y):
    model.fit(X[:100], y[:100]).predict(X[:100])  # starts its threads
    pipe.send("started")
    seconds, _ = timed(lambda: model.fit(X, y), seconds=0.25)
    pipe.send("fitted")
    batch_seconds = np.inf
    if name == "intelex":
        batch_seconds, _ = timed(lambda: model.predict(X[:BATCH]), seconds=0.1)
    solution = {key: getattr(model, key) for key in ("support_", "dual_coef_", "intercept_")}
    pipe.send(Run(name, seconds, batch_seconds, SimpleNamespace(**solution)))


def as_sklearn(model, X, y, options):
    """Our solution inside a scikit-learn model, to time its predictions without its slow fit."""
    each_class = np.unique(y, return_index=True)[1].repeat(3)
    plain = SklearnSVC(**options).fit(X[each_class], y[each_class])
    sign = -1 if len(plain.classes_) == 2 else 1
    plain.support_, plain._n_support = model.support_, model.n_support_
    plain.support_vectors_ = model.support_vectors_.astype(np.float64)
    plain._dual_coef_, plain._intercept_ = sign * model.dual_coef_, sign * model.intercept_
    if sp.issparse(X):  # it reads the stored values as a dense matrix, so zeros must be stored
        values = plain._dual_coef_.toarray()
        plain._dual_coef_ = sp.csr_matrix(np.ones_like(values))
        plain._dual_coef_.data[:] = values.ravel()
    assert (plain.predict(X[:20]) == model.predict(X[:20])).all()
    return plain


def hinge_objective(model, X, y, options):
    """½|w|² + C·Σ hinge over all pairs of classes, in float64, from public attributes alone."""
    X = X.astype(np.float64)
    dual_coef = model.dual_coef_
    dual_coef = np.asarray(dual_coef.toarray() if sp.issparse(dual_coef) else dual_coef, float)
    support, intercept = np.asarray(model.support_, int), np.asarray(model.intercept_, float)
    n_classes = y.max() + 1
    scores = DecisionFunction(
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
