"""How good a minimum the search finds, and what it must not depend on."""

import json
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from ramp_oracles import drop_until_stable, global_minimum, noisy_blobs, ramp_objective
from shared_data import data_path, load_set
from sklearn.metrics import f1_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC as PeerSVC

from rampsvm import SVC, RampSVC
from rampsvm.estimators.ramp_svc import ConstantModelWarning
from rampsvm.kernels.kernel import Kernel
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers
from rampsvm.searches.ramp import search_ramp
from rampsvm.searches.ramp.solver import RampSolver
from rampsvm.solvers.engines import Engines
from rampsvm.solvers.problem import DualProblem


def linear_objective(X, y, C, mu, **options):
    with warnings.catch_warnings(action="ignore", category=ConstantModelWarning):
        model = RampSVC(kernel="linear", C=C, mu=mu, **options).fit(X, y)
    return ramp_objective(X, y, model.coef_[0], model.intercept_[0], C, mu)


def test_every_proven_optimum_is_reached():
    for problem in json.loads(data_path("ramp_optima.json").read_text()):
        X, y = np.array(problem["X"]), np.array(problem["y"])
        found = linear_objective(X, y, problem["C"], problem["mu"])
        assert found == pytest.approx(problem["objective"], rel=1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_tiny_problems_reach_the_minimum_over_all_subsets(seed):
    X, y = noisy_blobs(seed, n=9, flips=0.25)
    X[0] *= 5
    C, mu = [0.5, 3.0, 20.0][seed % 3], 1.0 + seed % 2
    assert linear_objective(X, y, C, mu) == pytest.approx(global_minimum(X, y, C, mu)[0], rel=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_no_effort_is_the_textbook_method_and_any_effort_beats_it(seed):
    X, y = noisy_blobs(seed, n=400, d=20, flips=0.2)
    textbook = ramp_objective(X, y, *drop_until_stable(X, y, 1.0, 2.0)[:2], 1.0, 2.0)
    none, default, more = (linear_objective(X, y, 1.0, 2.0, effort=e, tol=1e-7) for e in (0, 1, 5))
    assert none == pytest.approx(textbook, rel=1e-3)
    assert default < 0.999 * textbook
    assert more <= default * (1 + 1e-4)


def test_a_large_rbf_fit_beats_the_textbook_method_run_on_scikit_learn():
    X, y = noisy_blobs(0, n=2500, d=10, flips=0.2)
    kept, last = np.ones(len(y), bool), None
    while not np.array_equal(kept, last):
        peer = PeerSVC(gamma=0.1).fit(X[kept], y[kept])
        score = peer.decision_function(X)
        kept, last = 1 - y * score <= 2, kept
    squared_norm = peer.dual_coef_[0] @ (score[last][peer.support_] - peer.intercept_)
    textbook = squared_norm / 2 + np.clip(1 - y * score, 0, 2).sum()
    assert RampSVC(gamma=0.1).fit(X, y).certificate_.objective < textbook


def test_a_plateau_held_by_a_binary_column_is_left():
    rng = np.random.default_rng(0)
    X = np.c_[rng.choice([-1.0, 1.0], 12000), rng.normal(size=(12000, 3))]
    truth = np.sign(1.5 * X[:, 0] + X[:, 1])
    y = np.where(rng.random(12000) < 0.2, -truth, truth)
    assert abs(SVC(kernel="linear").fit(X, y).coef_[0, 1]) < 1e-3
    model = RampSVC(kernel="linear").fit(X, y)
    assert model.certificate_.is_p_stationary
    assert model.score(X, truth) > 0.98


def test_a_start_from_a_sample_saves_work_and_loses_nothing():
    X, y = noisy_blobs(0, n=21000, flips=0.2)
    textbook, model = RampSVC(effort=0).fit(X, y), RampSVC().fit(X, y)
    assert model.certificate_.objective <= textbook.certificate_.objective * (1 + 1e-4)
    assert model.n_iter_[0] < textbook.n_iter_[0] / 2


@pytest.mark.parametrize("store", [np.array, sp.csr_array])
@pytest.mark.parametrize("options", [{"kernel": "linear"}, {"kernel": "poly", "degree": 1}])
@pytest.mark.parametrize("n", [100, 1000, 20000])
def test_a_far_cluster_that_captures_hinge_loss_is_dropped(n, options, store):
    X, y = noisy_blobs(n, n=n, gap=1.6, flips=0)
    far = n // 10
    X[:far], y[:far] = 30 + 0.3 * X[:far], -1
    textbook = RampSVC(effort=0, **options)
    with warnings.catch_warnings(action="ignore", category=ConstantModelWarning):
        assert textbook.fit(store(X), y).score(X[far:], y[far:]) < 0.7
    model = RampSVC(C=10, **options).fit(store(X), y)
    assert model.score(X[far:], y[far:]) > 0.95
    assert set(range(far)) <= set(model.outliers_)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("n", [80, 1200, 12000])
def test_the_result_is_the_same_for_any_threads_and_row_order(n, kernel):
    X, y = noisy_blobs(5, n=n, d=5, flips=0.2)
    order = np.random.default_rng(0).permutation(n)
    first = RampSVC(kernel=kernel, n_jobs=1).fit(X, y)
    second = RampSVC(kernel=kernel, n_jobs=2).fit(X[order], y[order])
    np.testing.assert_array_equal(np.sort(order[second.outliers_]), first.outliers_)
    assert second.certificate_.objective == first.certificate_.objective


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(("n", "effort"), [(90, 1.0), (900, 1.0), (9000, 0.1)])
def test_the_labels_of_held_out_rows_have_no_influence(n, effort, kernel):
    X, y = noisy_blobs(6, n=n, d=3, flips=0.2)
    X, y, held_out = X[::-1].copy(), y[::-1], np.arange(n) % 3 == 0

    def scores(sign):
        rows = DualProblem.hinge(X, np.arange(n), sign, 1.0 * ~held_out)
        engines = Engines(kernel=Kernel(kernel, 0.3, 3, 0.0), X=X, rows=rows.index, clock=Clock())
        solver = engines.solver(rows, Workers())
        search_ramp(RampSolver(solver, 2.0), 0.02, effort=effort, warm=False)
        assert not solver.stopped
        return solver.score

    np.testing.assert_allclose(scores(y + 0.0), scores(np.where(held_out, -y, y)), atol=1e-9)


def imbalanced(seed, n=600):
    rng = np.random.default_rng(seed)
    y = rng.random(n) < 0.08
    return rng.normal(size=(n, 2)) + 1.4 * y[:, None], y


def test_a_mu_that_makes_a_constant_optimal_is_named_and_the_advice_works():
    X, y = imbalanced(0)
    with pytest.warns(ConstantModelWarning, match="mu=0.5.*Raise mu to 2"):
        model = RampSVC(mu=0.5, C=0.3).fit(X, y)
    assert model.certificate_.objective == pytest.approx(0.5 * 0.3 * y.sum())
    np.testing.assert_array_equal(model.outliers_, np.flatnonzero(y))
    with warnings.catch_warnings(action="error"):
        assert RampSVC(C=0.3).fit(X, y).predict(X).any()


def test_a_constant_part_of_a_multiclass_fit_names_its_classes():
    X, rare = imbalanced(1)
    y = np.where(rare, "rare", "usual").astype(object)
    X[:100], y[:100] = X[:100] - 10, "apart"
    with pytest.warns(ConstantModelWarning, match="1 of the 3 .* rare against usual"):
        RampSVC(kernel="linear", mu=0.3, C=0.05).fit(X, y)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("C", [1e-3, 0.03, 1.0])
@pytest.mark.parametrize("n", [600, 12000])
def test_at_the_default_mu_the_objective_is_at_most_that_of_the_hinge_solution(n, C, kernel):
    X, y = imbalanced(2, n)
    hinge = SVC(kernel=kernel, C=C, tol=1e-6).fit(X, y)
    beyond = np.maximum(-1 - (2 * y - 1) * hinge.decision_function(X), 0)
    with warnings.catch_warnings(action="ignore", category=ConstantModelWarning):
        model = RampSVC(kernel=kernel, C=C).fit(X, y)
    bound = hinge.certificate_.objective - C * beyond.sum()
    assert model.certificate_.objective <= bound * (1 + 1e-4)
    assert model.predict(X).any() or not hinge.predict(X).any()


@pytest.mark.parametrize("flips", [0.0, 0.1])
@pytest.mark.parametrize("letter", [0, 7, 14, 21])
def test_a_rare_class_is_found_as_well_as_by_hinge_loss(letter, flips):
    X, y = load_set("letter")
    X, y = StandardScaler().fit_transform(X), y == letter
    noisy = y[:8000] ^ (np.random.default_rng(letter).random(8000) < flips)
    hinge, ramp = (
        f1_score(y[8000:], Model().fit(X[:8000], noisy).predict(X[8000:]))
        for Model in (SVC, RampSVC)
    )
    assert ramp >= hinge - 0.02
