"""`smoothing` is the same problem with smoothing / C added to the kernel matrix's diagonal."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.svm import SVC

from rampsvm import RampSVC, RampSVCCV


def noisy(n, seed=0):
    X, y = make_classification(n, 6, flip_y=0.2, class_sep=2.0, random_state=seed)
    return X, y, np.random.default_rng(seed).uniform(0.5, 2, n)


def gram(kernel, X):
    return pairwise_kernels(X, metric=kernel, filter_params=True, gamma=0.05)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "laplacian"])
@pytest.mark.parametrize("n", [150, 2200])
def test_hinge_loss_matches_libsvm(kernel, n):
    X, y, weights = noisy(n)
    model = RampSVC(kernel=kernel, gamma=0.05, mu=np.inf, smoothing=1.0, C=2.0, tol=1e-6)
    K = gram(kernel, X)
    peer = SVC(kernel="precomputed", C=2.0, tol=1e-6).fit(K + np.diag(0.5 / weights), y, weights)
    scores = model.fit(X, y, weights).decision_function(X)
    assert_allclose(scores, peer.decision_function(K), atol=2e-4)
    assert model.certificate_.status == "optimal"


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("n", [150, 2200])
def test_a_ramp_fit_is_a_minimum_of_the_stated_objective(kernel, n):
    X, y, weights = noisy(n, 1)
    model = RampSVC(kernel=kernel, gamma=0.05, mu=1.2, smoothing=0.5, tol=1e-6).fit(X, y, weights)
    K, kept = gram(kernel, X) + np.diag(0.5 / weights), ~np.isin(np.arange(n), model.outliers_)
    peer = SVC(kernel="precomputed", tol=1e-7).fit(K[kept][:, kept], y[kept], weights[kept])
    violation = 1 - (2 * y - 1) * peer.decision_function(K[:, kept])
    assert 0 < len(model.outliers_) < n / 3
    assert ((violation < 1.2) == kept).all()

    beta, support = peer.dual_coef_[0], np.flatnonzero(kept)[peer.support_]
    objective = beta @ K[support][:, support] @ beta / 2 + weights @ violation.clip(0, 1.2)
    certificate = model.certificate_
    assert certificate.objective == pytest.approx(objective, rel=1e-4)
    assert certificate.is_p_stationary
    assert certificate.gap < 1e-4 * objective
    assert not certificate.margin_theorem_applies


def test_working_sets_of_neighbours_reach_the_same_optimum(monkeypatch):
    X, y, _ = noisy(3000)
    model = RampSVC(kernel="blend", mu=np.inf, smoothing=1.0, C=8.0, tol=1e-5)
    usual, steps = model.fit(X, y).decision_function(X), model.n_iter_
    monkeypatch.setattr("rampsvm.solvers.kernel.decomposition._MANY_FREE", 900)
    assert_allclose(model.fit(X, y).decision_function(X), usual, atol=1e-3)
    assert model.certificate_.is_kkt
    assert model.n_iter_ != steps


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_tuning_scores_the_smoothed_models(kernel):
    X, y, _ = noisy(300)
    Cs, shared = [0.01, 0.3, 10.0], {"kernel": kernel, "smoothing": 2.0, "tol": 1e-6}
    judge = {"cv": KFold(3), "scoring": lambda model, X, y: model.decision_function(X).std()}
    ours = RampSVCCV(Cs=Cs, gammas=[0.05], mus=[np.inf], prune=False, **shared, **judge)
    peer = GridSearchCV(RampSVC(gamma=0.05, mu=np.inf, **shared), {"C": Cs}, **judge)
    assert_allclose(*(m.fit(X, y).cv_results_["mean_test_score"] for m in (ours, peer)), atol=1e-4)
