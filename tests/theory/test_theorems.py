"""The paper's theorems and their counterexamples, on solutions that no engine of ours made."""

import numpy as np
import pytest
from ramp_oracles import drop_until_stable, global_minimum, noisy_blobs, ramp_objective

from rampsvm import certify, prox_set, ramp_subdifferential
from rampsvm.theory.certify import recover_multipliers


def is_fixed_point(X, y, w, b, alpha, step, C, mu):
    u = 1 - y * (X @ w + b)
    low, high = prox_set(u + step * alpha, step=step, C=C, mu=mu)
    return bool((np.minimum(abs(low - u), abs(high - u)) < 1e-5).all())


def lambda_h(X, y):
    H = np.linalg.pinv(np.c_[y[:, None] * X, y])[:-1]
    return np.linalg.eigvalsh(H.T @ H)[-1]


@pytest.fixture(params=[(seed, mu) for seed in range(6) for mu in (1.0, 1.5, 2.0)], ids=str)
def stationary(request):
    seed, mu = request.param
    X, y = noisy_blobs(seed, flips=0.15)
    cost = np.random.default_rng(seed).uniform(0.3, 2, len(y))
    w, b, _ = drop_until_stable(X, y, cost, mu)
    problem = {"mu": mu, "sample_weight": cost, "tol": 1e-6}
    certificate = certify(X, y, w, b, **problem)
    assert certificate.is_p_stationary
    assert (1 - y * (X @ w + b) > mu).any()
    return X, y, w, b, recover_multipliers(X, y, w, b, **problem), cost, mu, certificate


def test_max_step_is_where_the_prox_stops_fixing_the_point(stationary):
    *point, cost, mu, certificate = stationary
    for factor in (0.01, 0.5, 0.999, 1.001, 3):
        step = factor * certificate.max_step
        assert is_fixed_point(*point, step, cost, mu) == (factor < 1)
        assert certificate.is_p_stationary_at(step) == (factor < 1)


def test_theorem_3_2_p_stationary_points_are_local_minima(stationary):
    X, y, w, b, _, cost, mu, certificate = stationary
    assert certificate.objective == pytest.approx(ramp_objective(X, y, w, b, cost, mu))
    for move in 1e-4 * np.random.default_rng(0).normal(size=(300, 3)):
        assert ramp_objective(X, y, w + move[:2], b + move[2], cost, mu) > certificate.objective


def test_theorem_3_3_p_stationary_points_are_kkt(stationary):
    X, y, w, b, alpha, cost, mu, certificate = stationary
    low, high = ramp_subdifferential(np.round(1 - y * (X @ w + b), 6), mu=mu)
    assert ((cost * low <= alpha) & (alpha <= cost * high)).all()
    np.testing.assert_allclose(X.T @ (alpha * y), w, atol=1e-6)
    assert alpha @ y == pytest.approx(0, abs=1e-6)
    assert certificate.is_kkt


def test_theorem_4_1_puts_support_vectors_on_the_margin():
    X, y = noisy_blobs(0, gap=3, flips=0)
    w, b, _ = drop_until_stable(X, y, 50, 1)
    X, y = np.r_[X, [[30, 30], [-25, -30]]], np.r_[y, -1, 1]
    certificate = certify(X, y, w, b, C=50, mu=1, tol=1e-6)
    alpha = recover_multipliers(X, y, w, b, C=50, mu=1, tol=1e-6)
    assert certificate.margin_theorem_applies
    assert "Theorem 4.1" in str(certificate)
    assert is_fixed_point(X, y, w, b, alpha, 2 / 50, 50, 1)
    assert np.count_nonzero(alpha) >= 2
    np.testing.assert_allclose((y * (X @ w + b))[alpha > 0], 1, atol=1e-6)


def test_theorem_4_1_is_not_claimed_with_rows_inside_the_margin():
    X, y = noisy_blobs(1)
    w, b, alpha = drop_until_stable(X, y, 0.5, 2)
    assert (y * (X @ w + b))[alpha > 0.1].min() < 0.9
    certificate = certify(X, y, w, b, C=0.5)
    assert certificate.is_p_stationary
    assert not certificate.margin_theorem_applies


@pytest.mark.parametrize("multipliers", [None, [0.25, 0, 0.25]])
def test_the_papers_example_is_kkt_but_not_p_stationary(multipliers):
    X, y, w = np.array([[3, 3], [6, -2], [1, 1]]), np.array([1, 1, -1]), np.array([0.5, 0.5])
    certificate = certify(X, y, w, -2, C=0.25, mu=1, multipliers=multipliers)
    assert (certificate.status, certificate.kink_rows, certificate.max_step) == ("kkt", (1,), 0)
    assert not certificate.is_p_stationary
    assert not certificate.is_local_minimum
    assert certificate.objective == 0.5
    assert global_minimum(X, y, 0.25, 1)[0] == pytest.approx(0.25)
    alpha = recover_multipliers(X, y, w, -2, C=0.25, mu=1)
    np.testing.assert_allclose(alpha, [0.25, 0, 0.25])
    assert not any(is_fixed_point(X, y, w, -2, alpha, s, 0.25, 1) for s in np.logspace(-3, 3, 50))


def test_theorem_3_1_gives_too_long_a_range_of_steps():
    X, y = np.array([[-2.0], [-1], [1], [2]]), np.array([-1.0, -1, 1, 1])
    certificate = certify(X, y, [0.5], 0, C=0.25, mu=1)
    assert certificate.objective == 0.375 == pytest.approx(global_minimum(X, y, 0.25, 1)[0])
    assert 1 / lambda_h(X, y) == pytest.approx(10)
    assert certificate.max_step == pytest.approx(4)
    assert certificate.is_p_stationary_at(4)
    # No multiplier at all makes the rows with u = 0.5 fixed points at a step of 5.
    values = prox_set(0.5 + 5 * np.linspace(-2, 2, 4001), step=5, C=0.25, mu=1)
    assert np.abs(np.array(values) - 0.5).min() > 0.1


def test_theorem_3_1_fails_for_every_step_with_a_row_on_the_kink():
    X, y = np.array([[-1.0], [-1], [0], [1], [1]]), np.array([-1.0, -1, 1, 1, 1])
    certificate = certify(X, y, [1], 0, C=0.75, mu=1)
    assert certificate.objective == 1.25 == pytest.approx(global_minimum(X, y, 0.75, 1)[0])
    assert (certificate.status, certificate.kink_rows, certificate.max_step) == ("kkt", (2,), 0)
    for step in np.logspace(-2, 2, 20):
        values = prox_set(np.linspace(-5, 20, 5001), step=step, C=0.75, mu=1)
        assert np.abs(np.array(values) - 1).min() > 1e-3
