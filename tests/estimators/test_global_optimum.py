import json
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from oracles import hinge_optimum
from ramp_oracles import global_minimum, linear_hinge, noisy_blobs, ramp_objective
from shared_data import data_path

from rampsvm import RampSVC, solve_global
from rampsvm.runtime.clock import Clock
from rampsvm.searches.mixed_integer import (
    LinearFunction,
    RampProblem,
    branch_and_bound,
    pairing_bound,
)

pytest.importorskip("pyscipopt")


def small_problem(seed):
    rng = np.random.default_rng(seed)
    X, y = noisy_blobs(seed, n=8, d=rng.choice([1, 2, 3, 12]), flips=0.25)
    X[0] *= rng.choice([1, 30])
    cost = rng.choice([0.1, 1, 30]) * rng.uniform(0.5, 2, 8)
    return X * rng.choice([0.3, 1, 20]) + 5, y, cost, rng.choice([0.5, 1, 2, 3])


@pytest.mark.parametrize("seed", range(12))
def test_matches_enumeration(seed):
    X, y, cost, mu = small_problem(seed)
    least = global_minimum(X, y, cost, mu)[0]
    best = solve_global(X, y, mu=mu, sample_weight=cost)
    assert best.is_optimal
    assert best.lower_bound <= least * (1 + 1e-7)
    assert best.objective == pytest.approx(least, rel=1e-5)
    assert best.objective == pytest.approx(
        ramp_objective(X, y, best.coef, best.intercept, cost, mu)
    )

    # The proof must not depend on a good start.
    problem, start = RampProblem(X, y, cost, mu), LinearFunction(np.ones(X.shape[1]), 0.0)
    point, bound = branch_and_bound(
        problem,
        start,
        lambda c: LinearFunction(*linear_hinge(X[c > 0], y[c > 0], c[c > 0])[:2]),
        Clock(),
    )
    assert 0 < pairing_bound(problem, least) <= least
    assert least * (1 - 1e-5) <= bound <= least * (1 + 1e-7)
    assert problem.objective(point) == pytest.approx(least, rel=1e-5)


@pytest.mark.parametrize("number", [2, 9, 11, 13, 16])
def test_proven_optima(number):
    known = json.loads(data_path("ramp_optima.json").read_text())[number]
    best = solve_global(known["X"], known["y"], C=known["C"], mu=known["mu"])
    assert best.is_optimal
    assert best.certificate.is_kkt
    assert best.objective == pytest.approx(known["objective"], rel=1e-5)


def test_the_papers_example_has_a_constant_minimum():
    best = solve_global([[3, 3], [6, -2], [1, 1]], ["yes", "yes", "no"], C=0.25, mu=1)
    assert (best.objective, best.is_optimal) == (pytest.approx(0.25), True)
    assert best.outliers.tolist() == [2]


def test_outliers_are_the_callers_rows_whatever_the_weights():
    X, y = np.array([[50.0], [-2], [-1], [1], [2], [100]]), [0, 0, 0, 1, 1, 0]
    best = solve_global(sp.csr_array(X), y, sample_weight=[0, 1, 1, 1, 1, 1])
    assert best.outliers.tolist() == [5]
    assert best.hyperplane.separates(X[1:5], y[1:5])
    assert best.objective == pytest.approx(2.5)


def test_a_time_limit_leaves_an_honest_gap():
    X, y = noisy_blobs(0, n=400, d=5, flips=0.2)
    start = RampSVC(kernel="linear").fit(X, y).certificate_.objective
    best = solve_global(X, y, max_time=1)
    assert 0 < best.lower_bound < best.objective <= start * 1.001
    assert not best.is_optimal
    assert "at least" in str(best)


def test_a_minimum_that_costs_less_than_one_outlier_needs_no_search():
    X, y = noisy_blobs(0, n=300, d=600)
    best = solve_global(X, y, max_time=None)
    assert best.is_optimal
    assert best.objective == pytest.approx(hinge_optimum(X @ X.T, y, 1), rel=1e-5)


def test_hinge_loss_is_proved_by_its_dual():
    X, y = noisy_blobs(0, n=200)
    best = solve_global(X, y, mu=np.inf)
    assert best.is_optimal
    assert best.lower_bound == pytest.approx(hinge_optimum(X @ X.T, y, 1))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"y": [0, 1, 2]}, "two classes"),
        ({"y": [1, 1, 1]}, "two classes"),
        ({"sample_weight": [0, 1, 1]}, "positive weight"),
        ({"C": np.inf}, "finite"),
        ({"max_time": 0}, "max_time"),
        ({"X": np.zeros((2001, 1)), "y": np.arange(2001) % 2}, "at most 2,000 rows"),
    ],
)
def test_bad_input_is_explained(bad, message):
    with pytest.raises(ValueError, match=message):
        solve_global(**{"X": [[0], [1], [2]], "y": [0, 1, 1]} | bad)


def test_a_missing_scip_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyscipopt", None)
    with pytest.raises(ImportError, match=r"rampsvm\[global\]"):
        solve_global([[0], [1]], [0, 1])
