import numpy as np
import pytest

from rampsvm.theory.loss import prox, prox_set, prox_threshold, ramp_loss, ramp_subdifferential


def prox_objective(v, s, step, C, mu):
    return C * np.minimum(np.maximum(v, 0), mu) + (v - s) ** 2 / (2 * step)


def test_loss_at_hand_computed_points():
    u = [-1, 0, 0.5, 1, 1.5, 2, 7]
    assert ramp_loss(u).tolist() == [0, 0, 0.5, 1, 1.5, 2, 2]
    assert ramp_loss(u, mu=1).tolist() == [0, 0, 0.5, 1, 1, 1, 1]
    assert ramp_loss(u, mu=np.inf).tolist() == [0, 0, 0.5, 1, 1.5, 2, 7]


@pytest.mark.parametrize("mu", [0.5, 1, 2, np.inf])
def test_subdifferential_spans_the_one_sided_slopes(mu):
    u, h = np.arange(-8, 25) / 8, 2.0**-10
    left = (ramp_loss(u, mu=mu) - ramp_loss(u - h, mu=mu)) / h
    right = (ramp_loss(u + h, mu=mu) - ramp_loss(u, mu=mu)) / h
    low, high = ramp_subdifferential(u, mu=mu)
    np.testing.assert_array_equal(low, np.minimum(left, right))
    np.testing.assert_array_equal(high, np.maximum(left, right))


@pytest.mark.parametrize("mu", [0.3, 1, 2, 5, np.inf])
@pytest.mark.parametrize("reach", [0.05, 0.6, 1.9, 2, 4, 11, 30])
def test_prox_is_the_brute_force_minimiser(mu, reach):
    rng = np.random.default_rng(0)
    C = rng.uniform(0.2, 3)
    step, s, grid = reach / C, rng.uniform(-2, 20, 150), np.arange(-2000, 20001) / 1000
    values = prox_objective(grid, s[:, None], step, C, mu)
    found = prox(s, step=step, C=C, mu=mu)
    assert (prox_objective(found, s, step, C, mu) <= values.min(axis=1) + 1e-12).all()
    np.testing.assert_allclose(found, grid[values.argmin(axis=1)], atol=1e-3)


@pytest.mark.parametrize(
    ("step", "mu", "s", "other"), [(1, 1, 1.5, 0.5), (2, 1, 2, 0), (8, 1, 4, 0), (9, 2, 6, 0)]
)
def test_prox_has_two_values_at_the_threshold_only(step, mu, s, other):
    assert prox_threshold(step=step, mu=mu) == s
    assert prox_set(s, step=step, mu=mu) == (other, s)
    assert prox_objective(other, s, step, 1, mu) == pytest.approx(prox_objective(s, s, step, 1, mu))
    np.testing.assert_array_equal(*prox_set([s - 1e-9, s + 1e-9], step=step, mu=mu))


@pytest.mark.parametrize("mu", [2, np.inf])
def test_prox_takes_a_cost_for_each_row(mu):
    assert prox([1.5, 1.5, 1.5, -1], step=1, C=[0, 1, np.inf, np.inf], mu=mu).tolist() == [
        *(1.5, 0.5, 0, -1)
    ]


@pytest.mark.parametrize("bad", [{"step": 0}, {"step": np.inf}, {"mu": np.nan}, {"C": -1}])
def test_bad_parameters_are_named(bad):
    with pytest.raises(ValueError, match=f"^{next(iter(bad))} must be"):
        prox(1.0, **{"step": 1} | bad)
