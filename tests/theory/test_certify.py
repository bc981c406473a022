import numpy as np
import pytest
import scipy.sparse as sp
from oracles import hinge_optimum
from ramp_oracles import drop_until_stable, linear_hinge, noisy_blobs, ramp_objective
from sklearn.svm import SVC, LinearSVC

from rampsvm import RampSVC, certify
from rampsvm.theory.certify import recover_multipliers


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize(
    ("n", "d", "C"), [(300, 5, 1), (200, 2, 1e-4), (60, 300, 0.003), (80, 3, 100)]
)
def test_libsvm_solutions_are_optimal(storage, n, d, C):
    X, y = noisy_blobs(0, n, d)
    labels = np.where(y > 0, "yes", "no")
    model = SVC(kernel="linear", C=C).fit(storage(X), labels)
    found = certify(storage(X), labels, model.coef_, model.intercept_, C=C, mu=np.inf)
    assert found.status == "optimal"
    assert -1e-9 <= found.objective - hinge_optimum(X @ X.T, y, C) <= found.gap + 1e-9


@pytest.mark.parametrize("d", [3, 100])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_recovers_the_multipliers_of_a_qp_solver(d, offset):
    X, y = noisy_blobs(2, 60, d)
    w, b, alpha = drop_until_stable(X, y, 0.05, 2)
    point = (X + offset, y, w, b - offset * w.sum())
    np.testing.assert_allclose(recover_multipliers(*point, C=0.05), alpha, atol=1e-6)
    assert certify(*point, C=0.05, multipliers=alpha).is_p_stationary


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("tied", [False, True])
def test_agrees_with_a_fits_own_certificate(seed, tied):
    X, y = noisy_blobs(seed, 150, 3)
    X = np.round(X) if tied else X
    model = RampSVC(kernel="linear", tol=1e-7).fit(X, y)
    own, found = model.certificate_, certify(X, y, model.coef_, model.intercept_, tol=1e-6)
    assert found.is_kkt
    assert found.is_local_minimum >= own.is_local_minimum
    assert (found.objective, found.margin) == pytest.approx((own.objective, own.margin))
    roles = model.roles(X, y)
    given = certify(X, y, model.coef_, model.intercept_, multipliers=roles.multiplier, tol=1e-6)
    assert (given.status, given.max_step) == (own.status, pytest.approx(own.max_step, rel=1e-3))
    assert np.flatnonzero(roles.role == "outlier").tolist() == model.outliers_.tolist()


@pytest.mark.parametrize("kernel", ["linear", "precomputed"])
@pytest.mark.parametrize("tol", [1e-3, 1e-7])
def test_no_fit_claims_p_stationarity_for_a_tie_on_a_lattice(kernel, tol):
    n_ties = 0
    for seed in range(40):
        X, y = noisy_blobs(seed, 150, 2 + seed % 4)
        X = np.round(X)
        model = RampSVC(kernel=kernel, tol=tol).fit(X if kernel == "linear" else X @ X.T, y)
        kept = np.delete(np.arange(150), model.outliers_)
        w, b, _ = linear_hinge(X[kept], y[kept], 1.0)
        if np.abs(y * (X @ w + b) + 1).min() < 1e-8:
            n_ties += 1
            assert not model.certificate_.is_p_stationary
    assert n_ties > 5


def test_a_penalised_intercept_is_found_out():
    X, y = noisy_blobs(0, 100)
    model = LinearSVC(loss="hinge", tol=1e-8, max_iter=10**6, random_state=0).fit(X + 3, y)
    found = certify(X + 3, y, model.coef_, model.intercept_, mu=np.inf)
    assert found.status == "not-stationary"
    assert found.gap >= found.objective - hinge_optimum(X @ X.T, y, 1) > 0.01


@pytest.mark.parametrize("error", [0.01, 0.1])
def test_a_shifted_solution_names_the_rows_that_left_the_margin(error):
    X, y = noisy_blobs(3)
    w, b, alpha = linear_hinge(X, y, 1.0)
    free = tuple(np.flatnonzero((alpha > 1e-6) & (alpha < 1 - 1e-6)))
    given = certify(X, y, w, b + error, mu=np.inf, multipliers=alpha)
    recovered = certify(X, y, w, b + error, mu=np.inf)
    assert set(free) <= set(given.rows_at_fault)
    assert given.residual == pytest.approx(error)
    assert not recovered.is_kkt
    assert set(free) & set(recovered.rows_at_fault)
    assert recovered.residual <= 2 * error
    assert "At fault: row" in str(recovered)


def test_random_points_are_not_stationary():
    X, y = noisy_blobs(4, 200, 4)
    for *w, b in np.random.default_rng(0).normal(size=(10, 5)):
        found = certify(X, y, w, b)
        assert (found.status, found.max_step) == ("not-stationary", 0)
        assert found.objective == pytest.approx(ramp_objective(X, y, np.array(w), b, 1, 2))


def test_a_hinge_solution_with_outliers_is_no_ramp_solution():
    X, y = noisy_blobs(0, gap=2)
    w, b, alpha = linear_hinge(X, y, 1.0)
    outliers = tuple(np.flatnonzero(1 - y * (X @ w + b) > 2))
    assert outliers
    assert certify(X, y, w, b, multipliers=alpha).rows_at_fault == outliers
    assert certify(X, y, w, b).rows_at_fault == outliers


def test_a_far_constant_is_always_a_local_minimum():
    assert certify(*noisy_blobs(0), [0, 0], 5).is_p_stationary


def test_a_constant_hinge_solution_with_every_majority_row_on_the_margin():
    X = np.random.default_rng(0).normal(size=(3000, 4))
    y = np.where(np.arange(3000) < 100, 1, -1)
    assert certify(X, y, np.zeros(4), -1, mu=np.inf).status == "optimal"


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_twins_on_the_kink_can_leave_a_proven_local_minimum(storage):
    X, y = np.array([[-1.0], [-1], [1], [1], [1]]), np.array([-1, -1, 1, 1, -1])
    found = certify(storage(X), y, [1], 0)
    assert (found.status, found.kink_rows) == ("local-minimum", (4,))
    assert not found.is_p_stationary


def test_claims_about_twins_agree_with_probing_the_objective():
    rng, statuses = np.random.default_rng(0), set()
    X, y = np.array([[-1.0], [1], [1], [-1]]), np.array([-1, 1, -1, 1])
    angles = np.arange(64) * np.pi / 32
    for cost in rng.uniform(0, [3, 3, 1.5, 1.5], (100, 4)):
        found = certify(X, y, [1], 0, sample_weight=cost)
        probes = [
            ramp_objective(X, y, np.array([1 + dw]), db, cost, 2)
            for dw, db in 1e-5 * np.c_[np.cos(angles), np.sin(angles)]
        ]
        assert found.is_local_minimum == (min(probes) > found.objective - 1e-12)
        statuses.add(found.status)
    assert statuses == {"local-minimum", "kkt", "not-stationary"}


def test_hard_margin():
    X, y = noisy_blobs(0, gap=3, flips=0)
    w, b, _ = linear_hinge(X, y, budget=0)
    weight = np.r_[np.ones(40), 0]
    X, y = np.r_[X, X[:1]], np.r_[y, -y[0]]
    found = certify(X, y, w, b, C=np.inf, sample_weight=weight)
    assert (found.status, found.objective) == ("optimal", pytest.approx(w @ w / 2))
    for factor in (0.9, 1.1):
        assert not certify(X, y, factor * w, factor * b, C=np.inf, sample_weight=weight).is_kkt


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"coef": [1, 2]}, "1 columns, but 2"),
        ({"y": [0, 1, 2]}, "two classes"),
        ({"y": [0, 1, np.nan]}, "NaN"),
        ({"X": [[0], [np.nan], [1]]}, "NaN"),
        ({"C": 0}, "C must be"),
        ({"sample_weight": [1, -1, 1]}, "non-negative"),
        ({"multipliers": [-0.25, 0, -0.25]}, "paper's λ"),
        ({"multipliers": [2, 0, 2]}, "row 0 has 2"),
    ],
)
def test_bad_input_is_explained(bad, message):
    with pytest.raises(ValueError, match=message):
        certify(**{"X": [[0], [1], [2]], "y": [0, 1, 1], "coef": [1], "intercept": 0} | bad)
