import pickle
import re

import numpy as np
import pytest
import scipy.sparse as sp
from ramp_oracles import linear_hinge, noisy_blobs, widest_margin
from scipy.optimize import linprog
from sklearn.datasets import load_breast_cancer, load_iris, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import parametrize_with_checks

from rampsvm import SVC, MaxMarginClassifier, NotSeparableError
from rampsvm.searches import hard_margin, linear_margin, nearest_points
from rampsvm.solvers.solver import Solver

KERNELS = {
    "linear": {},
    "rbf": {"gamma": 1.0},
    "poly": {"gamma": 1.0, "degree": 3, "coef0": 1.0},
}
HARD = [MaxMarginClassifier, lambda **options: SVC(C=np.inf, **options)]


def features(X, kernel):
    """Coordinates in which the kernel is the inner product."""
    if kernel == "linear":
        return X
    values, vectors = np.linalg.eigh(pairwise_kernels(X, metric=kernel, **KERNELS[kernel]))
    return vectors[:, values > 1e-13] * np.sqrt(values[values > 1e-13])


def least_slack(X, y):
    n, d = X.shape
    bounds = [(None, None)] * (d + 1) + [(0, None)] * n
    margins = np.c_[-y[:, None] * X, -y, -np.eye(n)]
    return linprog(np.r_[np.zeros(d + 1), np.ones(n)], margins, -np.ones(n), bounds=bounds).fun


def separable(kernel):
    if kernel == "linear":
        return noisy_blobs(0, n=300, d=4, gap=2.5, flips=0)
    X, y = make_moons(150, noise=0.1, random_state=0)
    return X, 2.0 * y - 1


def assert_witness(error, K, y):
    assert (error.weights > 0).all()
    for label in np.unique(y[error.rows]):
        members = y[error.rows] == label
        assert error.weights[members].sum() == pytest.approx(1)
        assert len(set(error.signs[members])) == 1
    signed = error.signs * error.weights
    assert signed.sum() == pytest.approx(0, abs=1e-12)
    assert signed @ K[np.ix_(error.rows, error.rows)] @ signed <= error.tolerance**2 + 1e-13
    assert error.tolerance <= 2e-3 * np.sqrt(K.diagonal().max())


@pytest.fixture(params=["active set", "engine"])
def either_method(request, monkeypatch):
    if request.param == "engine":
        monkeypatch.setattr(nearest_points, "MOST_SUPPORT", 0)
        monkeypatch.setattr(nearest_points, "_SAMPLE", 1)
        monkeypatch.setattr(hard_margin, "_MOST_ROWS_BY_COLUMNS", 0)


@pytest.mark.usefixtures("either_method")
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("hard", HARD)
def test_hard_margin_matches_a_qp_solver(hard, kernel):
    X, y = separable(kernel)
    w, b, _ = linear_hinge(features(X, kernel), y, budget=0)
    model = hard(kernel=kernel, tol=1e-6, **KERNELS[kernel]).fit(X, y)
    assert model.certificate_.status == "optimal"
    assert model.certificate_.objective == pytest.approx(w @ w / 2, rel=1e-5)
    np.testing.assert_allclose(model.decision_function(X), features(X, kernel) @ w + b, atol=1e-3)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_the_margin_is_the_distance_to_each_support_vector(storage):
    X, y = separable("linear")
    model = MaxMarginClassifier().fit(storage(X), y)
    distance = y * model.hyperplane_.signed_distance(X)
    np.testing.assert_allclose([distance.min(), *distance[model.support_]], model.margin_, 1e-3)
    assert (model.C_, model.slack_.sum()) == (np.inf, pytest.approx(0, abs=1e-3))


def test_a_thin_margin_far_from_the_origin():
    X, y = load_breast_cancer(return_X_y=True)
    w = linear_hinge(scale(X), 2.0 * y - 1, budget=0)[0]
    model = MaxMarginClassifier().fit(scale(X) + 1e4, y)
    assert model.margin_ == pytest.approx(1 / np.linalg.norm(w), rel=1e-3)
    assert model.score(scale(X) + 1e4, y) == 1


def assert_widest(X, y, model):
    """The plane's own margin is half the distance between two points of the hulls."""
    score = model.decision_function(X) * y
    assert score.min() > 1 - model.tol
    weights = sp.csr_array(model.dual_coef_).toarray()[0].astype(np.longdouble)
    weights /= np.where(weights > 0, weights[weights > 0].sum(), -weights[weights < 0].sum())
    distance = np.linalg.norm(weights @ X[model.support_])
    assert sp.linalg.norm(sp.csr_array(model.coef_)) * distance / 2 == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("hard", HARD)
def test_unscaled_breast_cancer_is_separable(hard, storage):
    X, y = load_breast_cancer(return_X_y=True)
    model = hard(kernel="linear").fit(storage(X), y)
    assert model.certificate_.status == "optimal"
    assert_widest(X, 2 * y - 1, model)


@pytest.mark.parametrize("seed", range(24))
def test_linear_separability_does_not_depend_on_the_columns_scales(seed):
    X, y = noisy_blobs(seed, n=60, d=(2, 5, 20)[seed % 3], gap=1 + seed % 2, flips=0)
    X = np.round(X) if seed % 4 == 0 else X
    scaled = (X + 10) * np.geomspace(1e-4, 1e4, X.shape[1])
    if least_slack(X, y) < 1e-9:
        assert_widest(scaled, y, MaxMarginClassifier().fit(scaled, y))
        return
    with pytest.raises(NotSeparableError) as raised:
        MaxMarginClassifier().fit(scaled, y)
    error = raised.value
    assert (error.signs == y[error.rows]).all()
    assert error.weights.sum() == pytest.approx(2)
    np.testing.assert_allclose((error.signs * error.weights) @ X[error.rows], 0, atol=1e-9)


def test_a_gap_of_one_second_in_thirty_years_of_timestamps():
    model = MaxMarginClassifier().fit([[1e9], [1.5e9], [1.5e9 + 1], [2e9]], [0, 0, 1, 1])
    assert model.margin_ == pytest.approx(0.5)


@pytest.mark.parametrize(("most_columns", "message"), [(2000, "are separable"), (10, "may or")])
def test_a_margin_out_of_reach_is_not_called_inseparable(most_columns, message, monkeypatch):
    monkeypatch.setattr(linear_margin, "MOST_COLUMNS", most_columns)
    X, y = noisy_blobs(0, n=30, d=150)
    X[:, 0] *= 1e10
    with pytest.raises(ValueError, match=f"{message}.*Standardise") as raised:
        MaxMarginClassifier().fit(X, y)
    assert not isinstance(raised.value, NotSeparableError)


def test_a_far_row_on_the_right_side_changes_nothing():
    X, y = separable("linear")
    model = MaxMarginClassifier().fit(X, y)
    far = MaxMarginClassifier().fit(np.r_[X, 1e6 * model.coef_], np.r_[y, 1])
    np.testing.assert_allclose(far.coef_, model.coef_, atol=2e-3)


@pytest.mark.usefixtures("either_method")
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("hard", HARD)
def test_overlapping_classes_raise_with_a_witness(hard, kernel):
    X, y = noisy_blobs(0, n=600, gap=0.3)
    with pytest.raises(NotSeparableError, match="not separable") as raised:
        hard(kernel=kernel, **KERNELS[kernel]).fit(X, y)
    error = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(error, ValueError)
    assert_witness(error, pairwise_kernels(X, metric=kernel, **KERNELS[kernel]), y)


def test_the_witness_names_the_callers_rows_among_several_classes():
    X, y = load_iris(return_X_y=True)
    with pytest.raises(NotSeparableError) as raised:
        MaxMarginClassifier().fit(X, y, sample_weight=np.arange(150) >= 10)
    assert set(y[raised.value.rows]) == {1, 2}
    assert_witness(raised.value, X @ X.T, y)


def test_a_duplicate_with_the_other_label_is_named_unless_it_has_no_weight():
    X, y = [[0.0], [1], [2], [3], [1]], [0, 0, 1, 1, 1]
    with pytest.raises(NotSeparableError, match="rows 1 and 4"):
        MaxMarginClassifier(kernel="rbf").fit(X, y)
    model = MaxMarginClassifier().fit(X, y, sample_weight=[1, 1, 1, 1, 0])
    assert model.margin_ == pytest.approx(0.5)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("budget", [33, 45, 75])
def test_budget_matches_a_qp_solver_and_its_cost_gives_the_same(kernel, budget):
    X, y = noisy_blobs(1, n=80)
    w = linear_hinge(features(X, kernel), y, budget=budget)[0]
    options = {"kernel": kernel, **KERNELS[kernel]}
    model = MaxMarginClassifier(budget=budget, **options).fit(X, y)
    assert model.certificate_.status == "optimal"
    assert model.margin_ == pytest.approx(1 / np.linalg.norm(w), rel=1e-3)
    assert np.sum(model.predict(X) != y) <= model.slack_.sum() <= budget * (1 + 1e-6)
    assert model.slack_.sum() == pytest.approx(budget, rel=1e-4)
    assert np.ptp(model.decision_function(X) - features(X, kernel) @ w) < 5e-3  # b may be a range
    by_cost = SVC(C=model.C_, tol=1e-6, **options).fit(X, y)
    assert np.ptp(by_cost.decision_function(X) - model.decision_function(X)) < 5e-3


@pytest.mark.parametrize("C", [0.01, 0.3, 5])
def test_the_slack_of_a_cost_solution_as_a_budget_gives_it_back(C):
    X, y = noisy_blobs(2, n=100, d=5)
    w, b, _ = linear_hinge(X, y, C)
    model = MaxMarginClassifier(budget=np.maximum(1 - y * (X @ w + b), 0).sum()).fit(X, y)
    np.testing.assert_allclose(model.coef_[0], w, atol=2e-3)


@pytest.mark.parametrize("budget", [1e-12, 0.01, 1])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_every_small_budget_works_on_separable_classes(budget, kernel):
    X, y = separable(kernel)
    w = linear_hinge(features(X, kernel), y, budget=budget)[0]
    model = MaxMarginClassifier(budget=budget, kernel=kernel, **KERNELS[kernel]).fit(X, y)
    assert model.margin_ == pytest.approx(1 / np.linalg.norm(w), rel=2e-3)


@pytest.mark.parametrize(("budget", "fault"), [(1, "too small"), (60, "too large")])
@pytest.mark.parametrize(("name", "unit"), [("budget", 1), ("budget_per_row", 70)])
def test_a_budget_out_of_range_gets_the_range_that_works(budget, fault, name, unit):
    X, y = noisy_blobs(0, n=80, flips=0)
    keep = np.r_[np.flatnonzero(y > 0), np.flatnonzero(y < 0)[:30]]
    X, y = X[keep], y[keep]
    with pytest.raises(ValueError, match=f"{name}=.* is {fault}") as raised:
        MaxMarginClassifier(**{name: budget / unit}).fit(X, y)
    ends = re.search(r"at least (\S+) and less than (\S+)\.$", str(raised.value))
    least, most = map(float, ends.groups())
    assert (least * unit, most * unit) == pytest.approx((least_slack(X, y), 60), rel=1e-3)
    for works in (least, 0.999 * most):
        assert MaxMarginClassifier(**{name: works}).fit(X, y).certificate_.is_kkt


@pytest.mark.parametrize("kernel", ["linear", "precomputed"])
@pytest.mark.parametrize("place", [1e-4, 0.999, 0.99999])
@pytest.mark.parametrize("seed", range(4))
def test_the_margin_is_right_near_both_ends_of_the_range(seed, place, kernel):
    X, y = noisy_blobs(seed, n=100, d=5, gap=0.5, flips=0)
    y[:40] = 1
    least, most = least_slack(X, y), 60
    budget = least + place * (most - least)
    model = MaxMarginClassifier(budget=budget, kernel=kernel)
    model.fit(X if kernel == "linear" else X @ X.T, y)
    # Near the top w is proportional to what the budget falls short by, and too small for the QP.
    nearer = 0.001 / (1 - place) if place > 0.999 else 1
    expected = nearer * widest_margin(X, y, most - nearer * (most - budget))
    assert model.margin_ == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("budget", [0, 1, 1.999, 2 - 1e-7])
def test_two_rows_share_the_budget(budget):
    model = MaxMarginClassifier(budget=budget).fit([[0, 0], [3, 4]], [0, 1])
    assert model.margin_ == pytest.approx(5 / (2 - budget), rel=1e-3)


def test_a_large_column_does_not_narrow_the_range():
    X, y = noisy_blobs(0, n=80, d=3, flips=0)
    with pytest.raises(ValueError, match="too small") as raised:
        MaxMarginClassifier(budget=1).fit(X * [1e6, 1, 1], y)
    assert raised.value.least == pytest.approx(least_slack(X, y), rel=1e-3)


def test_a_large_kernel_problem_finds_its_range_by_rough_solves(monkeypatch):
    X, y = noisy_blobs(0, n=1500, gap=0.5)
    tolerances, solve = [], Solver.solve
    monkeypatch.setattr(Solver, "solve", lambda s, tol: tolerances.append(tol) or solve(s, tol))
    with pytest.raises(ValueError, match="too small") as raised:
        MaxMarginClassifier(kernel="rbf", budget=10).fit(X, y)
    assert sum(tol < 0.1 for tol in tolerances) <= 2 < len(tolerances)
    model = MaxMarginClassifier(kernel="rbf", budget=raised.value.least).fit(X, y)
    assert model.certificate_.status == "optimal"
    assert model.slack_.sum() == pytest.approx(raised.value.least, rel=1e-4)


@pytest.mark.parametrize("budget", [0, 10])
def test_max_time_ends_the_search(budget):
    with pytest.warns(ConvergenceWarning, match="max_time"):
        MaxMarginClassifier(kernel="rbf", budget=budget, max_time=1e-9).fit(
            *noisy_blobs(0, n=1500, d=20)
        )


@pytest.mark.parametrize("budget", [1, 4, 10])
def test_no_budget_works_for_exclusive_or(budget):
    with pytest.raises(ValueError, match="No budget works"):
        MaxMarginClassifier(budget=budget).fit([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1])


def test_weights_count_as_copies_and_budget_per_row_as_a_mean():
    X, y = noisy_blobs(3, n=60)
    weight = np.random.default_rng(0).integers(0, 4, 60)
    copies = X.repeat(weight, axis=0), y.repeat(weight)
    w = linear_hinge(*copies, budget=0.7 * weight.sum())[0]
    model = MaxMarginClassifier(budget_per_row=0.7).fit(X, y, sample_weight=weight)
    np.testing.assert_allclose(model.coef_[0], w, atol=1e-3)
    np.testing.assert_allclose(
        model.slack_, np.maximum(1 - y * model.decision_function(X), 0), atol=1e-6
    )


def test_each_pair_of_classes_has_the_budget():
    X, y = load_iris(return_X_y=True)
    model = MaxMarginClassifier(budget=10).fit(X, y)
    for part, pair in enumerate([(0, 1), (0, 2), (1, 2)]):
        rows = np.isin(y, pair)
        w = linear_hinge(X[rows], np.where(y[rows] == pair[0], 1.0, -1), budget=10)[0]
        assert model.margin_[part] == pytest.approx(1 / np.linalg.norm(w), rel=1e-3)
        assert model.slack_[rows, part].sum() == pytest.approx(10, rel=1e-3)
        assert not model.slack_[~rows, part].any()


def test_budget_per_row_can_be_tuned():
    X, y = noisy_blobs(0, n=200, flips=0)
    search = GridSearchCV(
        MaxMarginClassifier(), {"budget_per_row": [0.4, 0.7]}, error_score="raise"
    )
    assert search.fit(X, y).best_score_ > 0.85


def test_a_search_that_is_cut_short_anywhere_claims_nothing():
    X, y = noisy_blobs(0, n=100)
    whole = MaxMarginClassifier(budget=50, kernel="rbf").fit(X, y)
    for max_iter in np.linspace(1, 0.9 * whole.n_iter_[0], 15, dtype=int):
        with pytest.warns(ConvergenceWarning):
            model = MaxMarginClassifier(budget=50, kernel="rbf", max_iter=max_iter).fit(X, y)
        assert model.certificate_.status == "max_iter"


@pytest.mark.parametrize("limit", [{"max_iter": 5}, {"max_time": 1e-9}])
def test_a_range_that_is_cut_short_claims_no_lower_end(limit):
    with pytest.raises(ValueError, match=r"too large.*less than 100; max_time or") as raised:
        MaxMarginClassifier(budget=200, kernel="rbf", **limit).fit(*load_iris(return_X_y=True))
    assert np.isnan(raised.value.least)


def test_the_range_suits_every_pair_of_classes():
    X, y = load_iris(return_X_y=True)
    X, y = X[40:], y[40:]
    with pytest.raises(ValueError, match="too large") as raised:
        MaxMarginClassifier(budget=30).fit(X, y)
    expected = least_slack(X[10:], 2.0 * y[10:] - 3), 20
    assert (raised.value.least, raised.value.most) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("budget", [0, 20])
def test_an_indefinite_kernel_is_refused(budget):
    with pytest.raises(ValueError, match="positive semidefinite"):
        MaxMarginClassifier(budget=budget, kernel="sigmoid").fit(*noisy_blobs(0))


@pytest.mark.parametrize(
    "bad", [{"budget": -1}, {"budget": np.nan}, {"budget": 1, "budget_per_row": 0.1}]
)
def test_bad_budgets_are_named(bad):
    with pytest.raises(ValueError, match="budget"):
        MaxMarginClassifier(**bad).fit([[0], [1]], [0, 1])


# The sparse checks have equal rows of different classes and need a mean slack of 0.33; the weight
# checks allow 0.35. The training check equates `predict` with the best score, even on tied votes.
@parametrize_with_checks(
    [MaxMarginClassifier(kernel="rbf", budget_per_row=0.34, break_ties=True)],
    expected_failed_checks=lambda _: {
        "check_class_weight_classifiers": "its weights put the end of the range at 2e-7 a row"
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_class_weights_scale_the_slack():
    X, y = noisy_blobs(0, n=60)
    copies = np.where(y > 0, 3, 1)
    model = MaxMarginClassifier(budget=55, class_weight={1: 3, -1: 1}).fit(X, y)
    expected = widest_margin(X.repeat(copies, axis=0), y.repeat(copies), 55)
    assert model.margin_ == pytest.approx(expected, rel=1e-3)
