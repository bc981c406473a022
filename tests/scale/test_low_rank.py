"""The Nyström option, against scikit-learn's feature map and the exact model."""

import numpy as np
import pytest
import scipy.sparse as sp
from oracles import hinge_optimum
from shared_data import load_set
from sklearn.datasets import make_moons
from sklearn.metrics.pairwise import pairwise_kernels

from rampsvm import SVC, RampSVC, RampSVCCV, load, save


def moons(n, seed=0):
    return make_moons(n, noise=0.25, random_state=seed)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_it_solves_the_problem_of_the_projected_kernel(kernel, storage):
    X, y = moons(250)
    options = {"gamma": 2.0, "coef0": 1.0, "degree": 3}
    model = SVC(kernel=kernel, n_components=8, tol=1e-7, **options).fit(storage(X), y)
    across = pairwise_kernels(X, X[model.support_], kernel, filter_params=True, **options)
    among, sign = across[model.support_], 2.0 * y - 1
    best = hinge_optimum(across @ np.linalg.solve(among, across.T), sign, 1.0)
    beta = sp.csr_array(model.dual_coef_).toarray()[0]
    loss = np.maximum(1 - sign * model.decision_function(storage(X)), 0).sum()
    assert len(model.support_) == 8
    assert beta @ among @ beta / 2 + loss == pytest.approx(best, rel=1e-6)
    assert model.certificate_.objective == pytest.approx(best, rel=1e-6)
    assert "low-rank approximation" in str(model.certificate_)


def test_few_rows_are_solved_exactly():
    X, y = moons(100)
    model = SVC(n_components=100).fit(X, y)
    assert not model.certificate_.approximate
    np.testing.assert_array_equal(model.dual_coef_, SVC().fit(X, y).dual_coef_)


def test_order_copies_and_threads_change_nothing():
    X, y = moons(3000)
    weights = np.random.default_rng(0).integers(0, 3, len(y))
    weighted = RampSVC(n_components=40, n_jobs=1).fit(X, y, sample_weight=weights)
    copies = np.random.default_rng(1).permutation(np.repeat(np.arange(len(y)), weights))
    copied = RampSVC(n_components=40, n_jobs=2).fit(X[copies], y[copies])
    np.testing.assert_allclose(
        weighted.decision_function(X), copied.decision_function(X), atol=1e-8
    )


def test_outliers_are_the_rows_past_the_kink():
    X, y = moons(2000)
    y[:100] = 1 - y[:100]
    model = RampSVC(n_components=50).fit(X, y)
    assert model.certificate_.is_p_stationary
    beyond = (2 * y - 1) * model.decision_function(X) < -1
    np.testing.assert_array_equal(model.outliers_, beyond.nonzero()[0])


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
def test_several_classes_calibration_warm_start_and_saving(multi_class, tmp_path):
    X, y = moons(1500)
    y[X[:, 0] > 1.3] = 2
    exact = SVC(multi_class=multi_class).fit(X, y)
    model = SVC(n_components=60, multi_class=multi_class, probability=True, warm_start=True)
    model.fit(X[:900], y[:900]).fit(X, y)
    assert model.score(X, y) > exact.score(X, y) - 0.01
    save(model, tmp_path / "model.rampsvm")
    np.testing.assert_array_equal(
        load(tmp_path / "model.rampsvm").predict_proba(X), model.predict_proba(X)
    )


def test_tuning():
    X, y = moons(1500)
    y[X[:, 0] > 1.3] = 2
    grid = {"Cs": [1, 10], "gammas": [1.0]}
    model = RampSVCCV(n_components=50, **grid).fit(X, y)
    assert model.certificate_.approximate
    assert model.best_score_ == pytest.approx(RampSVCCV(**grid).fit(X, y).best_score_, abs=0.01)


def test_a_supplied_kernel_is_solved_exactly():
    X, y = moons(50)
    asked, plain = (SVC(kernel="precomputed", n_components=m).fit(X @ X.T, y) for m in (5, None))
    assert asked.certificate_ == plain.certificate_


def test_cod_rna_is_within_half_a_point_of_the_exact_model():
    X, y = load_set("cod_rna")
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), [40_000])
    exact, rough = (SVC(n_components=m).fit(X[train], y[train]) for m in (None, 1000))
    assert rough.score(X[test], y[test]) > exact.score(X[test], y[test]) - 0.005
