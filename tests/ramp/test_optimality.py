"""What a fitted RampSVC claims, recomputed from its public attributes alone."""

import numpy as np
import pytest
import scipy.sparse as sp
from ramp_oracles import global_minimum, noisy_blobs, ramp_objective
from shared_data import load_set
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels

from rampsvm import SVC, RampSVC
from rampsvm.models import fitting
from rampsvm.searches.ramp.solver import RampSolver
from rampsvm.searches.ramp.ties import settle


def recompute(model, X, y):
    """Each row's violation and multiplier, and |w|²."""
    sign = np.where(y == model.classes_[1], 1.0, -1.0)
    beta = sp.csr_array(model.dual_coef_).toarray()[0]
    alpha = np.zeros(len(y))
    alpha[model.support_] = beta * sign[model.support_]
    if model.kernel == "linear":
        w = sp.csr_array(model.coef_).toarray()[0]
        return 1 - sign * (X @ w + model.intercept_[0]), alpha, w @ w
    options = {"gamma": model.gamma_, "degree": model.degree, "coef0": model.coef0}
    K = pairwise_kernels(X, model.support_vectors_, model.kernel, filter_params=True, **options)
    sums = K @ beta
    return 1 - sign * (sums + model.intercept_[0]), alpha, beta @ sums[model.support_]


def assert_kkt(model, X, y, weights=1.0):
    """Returns the violations and multipliers."""
    u, alpha, squared_norm = recompute(model, X, y)
    cost, mu, tol = model.C * weights * np.ones(len(y)), model.mu, 1.01 * model.tol
    assert model.certificate_.is_kkt
    assert ((alpha >= 0) & (alpha <= cost * (1 + 1e-9))).all()
    assert abs(model.dual_coef_.sum()) <= 1e-7 * alpha.sum()
    assert not alpha[(u < -tol) | (u > mu + tol)].any()
    inside = (u > tol) & (u < mu - tol)
    np.testing.assert_allclose(alpha[inside], cost[inside], rtol=1e-9)
    outlier = np.isin(np.arange(len(y)), model.outliers_)
    assert outlier[(u > mu + tol) & (cost > 0)].all()
    assert not (outlier & ((u < mu - tol) | (alpha > 0))).any()
    objective = squared_norm / 2 + cost @ np.clip(u, 0, mu)
    assert model.certificate_.objective == pytest.approx(objective, rel=1e-5)
    return u, alpha


@pytest.mark.parametrize("mu", [1.0, 2.0, 3.5])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize(("n", "store"), [(60, np.array), (700, sp.csr_array), (5000, np.array)])
def test_a_fit_is_p_stationary(n, store, kernel, mu):
    X, y = noisy_blobs(n, n=n, d=4, flips=0.15)
    weights = np.random.default_rng(n).choice([0.0, 0.5, 1.0, 3.0], n)
    model = RampSVC(C=2.0, mu=mu, kernel=kernel, coef0=1.0).fit(store(X), y, weights)
    u, alpha = assert_kkt(model, X, y, weights)
    assert model.certificate_.status == "p-stationary"
    assert (u[alpha > 0] < mu).all()
    assert (u[model.outliers_] > mu).all()


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_point_is_fixed_by_a_brute_force_prox_up_to_max_step(kernel):
    X, y = noisy_blobs(3, n=50)
    model = RampSVC(kernel=kernel, tol=1e-9).fit(X, y)
    u, alpha, _ = recompute(model, X, y)

    def is_fixed(step):
        def value(v):
            return step * np.clip(v, 0, 2) + (v - (u + step * alpha)) ** 2 / 2

        rivals = np.linspace(-10, 10, 20001)[:, None]
        return (value(u) <= value(rivals).min(axis=0) + 1e-8).all()

    assert is_fixed(0.99 * model.certificate_.max_step)
    assert not is_fixed(1.1 * model.certificate_.max_step)


def test_a_twin_on_the_kink_is_a_local_minimum_and_no_more():
    X, y = np.c_[[-1.0, -1, 1, 1, 1]], np.array([-1, -1, 1, 1, -1])
    model = RampSVC(kernel="linear").fit(X, y)
    assert_kkt(model, X, y)
    assert model.certificate_.status == "local-minimum"
    assert model.certificate_.kink_rows == (4,)
    assert model.certificate_.objective == pytest.approx(global_minimum(X, y, 1, 2)[0], rel=1e-3)


def test_a_tie_that_no_move_mends_is_claimed_only_as_kkt():
    X, y = np.c_[[-1.0, -1, 0, 1, 1]], np.array([-1, -1, 1, 1, 1])
    model = RampSVC(kernel="linear", C=0.75, mu=1).fit(X, y)
    assert_kkt(model, X, y)
    assert model.certificate_.objective == pytest.approx(global_minimum(X, y, 0.75, 1)[0])
    assert (model.certificate_.status, model.certificate_.kink_rows) == ("kkt", (2,))


def test_a_tie_is_left_where_its_other_side_is_better(monkeypatch):
    """The paper's KKT point that is not P-stationary, with an objective of 0.5."""

    def from_the_papers_point(solver, mu, tol, **_):
        ramp = RampSolver(solver, mu)
        ramp.place(np.flatnonzero(solver.problem.index == 1), False)
        return settle(ramp, tol)

    monkeypatch.setattr(fitting, "solve_ramp", from_the_papers_point)
    X, y = np.array([[3.0, 3], [6, -2], [1, 1]]), np.array([1, 1, -1])
    model = RampSVC(kernel="linear", C=0.25, mu=1).fit(X, y)
    assert_kkt(model, X, y)
    assert model.certificate_.is_p_stationary
    assert model.certificate_.objective < 0.49


def assert_truthful_about_ties(model, X, y):
    u, _ = assert_kkt(model, X, y)
    claim = model.certificate_
    on_kink = np.isin(np.arange(len(y)), claim.kink_rows)
    assert on_kink[abs(u - model.mu) < 1e-12].all()
    assert (abs(u - model.mu)[on_kink] <= 4.04 * model.tol).all()
    assert claim.is_p_stationary == (not on_kink.any())
    if claim.is_local_minimum:
        for row in claim.kink_rows:
            assert ((X[row] == X).all(axis=1) & (y != y[row])).any()


@pytest.mark.filterwarnings("ignore::rampsvm.estimators.ramp_svc.ConstantModelWarning")
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("seed", range(12))
def test_rows_on_a_lattice_do_not_cycle(seed, kernel):
    X, y = noisy_blobs(seed, n=[30, 300, 3000][seed % 3], d=3, flips=0.2)
    model = RampSVC(kernel=kernel, C=3.0, mu=1.0 + seed % 2).fit(np.round(X), y)
    assert_truthful_about_ties(model, np.round(X), y)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(("name", "n", "scale"), [("a9a", 5000, 1), ("skin", 20000, 64)])
def test_real_duplicates_with_flipped_labels_end_at_a_local_minimum(name, n, scale, kernel):
    X, y = load_set(name)
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(y))[:n]
    X, y = X[rows] / scale, y[rows] ^ (rng.random(n) < 0.2)
    model = RampSVC(kernel=kernel).fit(X, y)
    assert_truthful_about_ties(model, X, y)
    assert model.certificate_.is_local_minimum


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_fit_cut_short_at_any_point_reports_its_own_objective(kernel, recwarn):
    X, y = noisy_blobs(0, n=400, d=3, flips=0.2)
    total = RampSVC(kernel=kernel).fit(X, y).n_iter_[0]
    statuses = set()
    for max_iter in np.unique(np.geomspace(1, total, 25).astype(int)):
        recwarn.clear()
        model = RampSVC(kernel=kernel, max_iter=max_iter).fit(X, y)
        u, alpha, squared_norm = recompute(model, X, y)
        claim = model.certificate_
        assert claim.objective == pytest.approx(squared_norm / 2 + np.clip(u, 0, 2).sum())
        assert alpha.max() <= 1
        assert any(w.category is ConvergenceWarning for w in recwarn) != claim.is_kkt
        if claim.is_kkt:
            assert_kkt(model, X, y)
        statuses.add(claim.status)
    assert statuses == {"max_iter", "p-stationary"}


def test_an_infinite_mu_is_hinge_loss_even_from_a_warm_start():
    X, y = noisy_blobs(1, n=200, flips=0.2)
    model = RampSVC(kernel="linear", tol=1e-7, warm_start=True).fit(X, y)
    assert len(model.outliers_)
    model.set_params(mu=np.inf).fit(X, y)
    assert not len(model.outliers_)
    hinge = SVC(kernel="linear", tol=1e-7).fit(X, y)
    np.testing.assert_allclose(model.coef_, hinge.coef_, atol=1e-5)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_warm_start_stays_at_its_minimum(kernel):
    X, y = noisy_blobs(2, n=500, flips=0.2)
    model = RampSVC(kernel=kernel, warm_start=True).fit(X, y)
    outliers, n_iter = model.outliers_, model.n_iter_[0]
    model.fit(X, y)
    np.testing.assert_array_equal(model.outliers_, outliers)
    assert model.n_iter_[0] < n_iter / 4


def test_a_far_wrong_row_is_named_and_ignored():
    X = np.c_[np.r_[np.linspace(-2, -1, 20), np.linspace(1, 2, 20), 100]]
    y = np.repeat([-1, 1, -1], [20, 20, 1])
    model = RampSVC(kernel="linear").fit(X, y)
    assert model.score(X[:40], y[:40]) == 1
    assert model.outliers_.tolist() == [40]
    assert ramp_objective(X, y, model.coef_[0], model.intercept_[0], 1, 2) < 2.51
