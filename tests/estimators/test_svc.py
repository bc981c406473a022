"""SVC against scikit-learn's, and against a QP solver."""

import numpy as np
import pytest
import scipy.sparse as sp
from oracles import hinge_optimum
from shared_data import load_set
from sklearn import svm
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import scale

from rampsvm import SVC


def blobs(n, n_classes=2, n_columns=8, seed=0):
    return make_classification(
        n, n_columns, n_informative=5, n_classes=n_classes, flip_y=0.05, random_state=seed
    )


def dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else matrix


def worst_violation(model, K, y, cost):
    """The largest KKT violation of a two-class model, from its public attributes."""
    sign, alpha = 2.0 * y - 1, np.zeros(len(y))
    alpha[model.support_] = np.abs(dense(model.dual_coef_)[0])
    assert abs(sign @ alpha) <= 1e-9 * alpha.sum()
    assert (alpha <= cost * (1 + 1e-12)).all()
    u = 1 - sign * (K @ (sign * alpha) + model.intercept_[0])
    return max(u[alpha < cost * (1 - 1e-12)].max(), -u[alpha > 0].min())


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
def test_attributes_match_scikit_learn(kernel, n_classes, sparse):
    X, y = blobs(240, n_classes)
    X, y = sp.csr_matrix(X) if sparse else X, np.array(list("dcba"))[y]
    options = {"kernel": kernel, "tol": 1e-9, "class_weight": {"d": 2.0}, "coef0": 0.5}
    ours, theirs = SVC(**options).fit(X, y), svm.SVC(**options).fit(X, y)
    for name in [
        "classes_",
        "support_",
        "n_support_",
        "class_weight_",
        "shape_fit_",
        "fit_status_",
    ]:
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))
    for name in ["support_vectors_", "dual_coef_", "intercept_"] + ["coef_"] * (kernel == "linear"):
        assert sp.issparse(getattr(ours, name)) == sp.issparse(getattr(theirs, name))
        np.testing.assert_allclose(
            dense(getattr(ours, name)), dense(getattr(theirs, name)), atol=2e-3
        )
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    for settings in [
        {"decision_function_shape": "ovo"},
        {"decision_function_shape": "ovr"},
        {"break_ties": True},
    ]:
        ours.set_params(**settings), theirs.set_params(**settings)
        np.testing.assert_allclose(
            ours.decision_function(X), theirs.decision_function(X), atol=1e-4
        )
        np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


def test_one_against_the_rest_matches_the_wrapper():
    X, y = blobs(300, 3)
    X = np.round(X[:, :3])  # duplicates across classes
    ours = SVC(multi_class="ovr", gamma=0.3, tol=1e-8).fit(X, y)
    theirs = OneVsRestClassifier(svm.SVC(gamma=0.3, tol=1e-8)).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)
    rebuilt = rbf_kernel(X, ours.support_vectors_, gamma=0.3) @ ours.dual_coef_.T + ours.intercept_
    np.testing.assert_allclose(ours.decision_function(X), rebuilt, atol=1e-10)


@pytest.mark.parametrize("cache_size", [0.1, 200])
@pytest.mark.parametrize("n", [90, 700])
def test_supplied_kernels_give_the_built_in_model(n, cache_size):
    X, y = blobs(n, 3)
    K, options = rbf_kernel(X, gamma=0.1), {"tol": 1e-7, "cache_size": cache_size}
    expected = SVC(gamma=0.1, **options).fit(X, y).decision_function(X)
    precomputed = SVC(kernel="precomputed", **options).fit(K, y)
    function = SVC(kernel=lambda a, b: rbf_kernel(a, b, gamma=0.1), **options).fit(X, y)
    np.testing.assert_allclose(precomputed.decision_function(K), expected, atol=1e-5)
    np.testing.assert_allclose(function.decision_function(X), expected, atol=1e-5)


def test_a_kernel_function_may_take_strings():
    words = ["aab", "aba", "aaa", "bbc", "cbb", "cbc"]

    def shared_letters(left, right):
        return np.array([[sum(b.count(letter) for letter in a) for b in right] for a in left])

    model = SVC(kernel=shared_letters).fit(words, [0, 0, 0, 1, 1, 1])
    assert model.predict(["aaaa", "ccb"]).tolist() == [0, 1]


@pytest.mark.parametrize("seed", range(12))
def test_objective_and_gap_against_a_qp_solver(seed):
    rng = np.random.default_rng(seed)
    X, y = blobs(int(rng.choice([30, 200, 400])), n_columns=int(rng.choice([8, 150])), seed=seed)
    C, gamma = 10 ** rng.uniform(-2, 4), 10 ** rng.uniform(-2, 0.5) / X.shape[1]
    weights = rng.choice([0, 0.5, 1, 3], len(y))
    optimum = hinge_optimum(rbf_kernel(X, gamma=gamma), 2.0 * y - 1, C * weights)
    loose = SVC(C=C, gamma=gamma, tol=0.1).fit(X, y, weights).certificate_
    tight = SVC(C=C, gamma=gamma, tol=1e-9).fit(X, y, weights).certificate_
    assert tight.objective == pytest.approx(optimum, rel=1e-6)
    assert loose.objective - loose.gap <= optimum * (1 + 1e-6) <= loose.objective * (1 + 2e-6)


@pytest.mark.parametrize("tol", [1e-3, 1e-8])
@pytest.mark.parametrize(
    ("n_columns", "options"),
    [
        (8, {}),
        (8, {"C": 1000}),
        (8, {"shrinking": False}),
        (8, {"C": 1e4, "gamma": 1e-3}),
        (150, {}),
        (150, {"cache_size": 2}),
    ],
)
def test_decomposition_honours_the_tolerance(n_columns, options, tol):
    X, y = blobs(3000, n_columns=n_columns)
    model = SVC(tol=tol, **options).fit(X, y)
    violation = worst_violation(model, rbf_kernel(X, gamma=model.gamma_), y, model.C)
    assert model.certificate_.status == "optimal"
    assert violation <= tol
    assert model.certificate_.residual == pytest.approx(
        violation, abs=max(tol / 4, model.C * 1e-12)
    )


@pytest.mark.parametrize("weighted", [False, True])
def test_a_start_from_a_sample_ends_at_the_same_optimum(weighted):
    rng = np.random.default_rng(0)
    y = (rng.random(10_000) < 0.3).astype(int)
    X = rng.normal(size=(10_000, 3)) + y[:, None]
    weights = rng.choice([0, 1, 4], len(y)) if weighted else None
    started, plain = (SVC(shrinking=on).fit(X, y, weights) for on in (True, False))
    assert started.certificate_.objective == pytest.approx(plain.certificate_.objective, rel=1e-5)
    np.testing.assert_allclose(started.decision_function(X), plain.decision_function(X), atol=5e-3)


def test_wide_sparse_rows_stay_sparse():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2500)
    columns = (
        rng.zipf(1.5, (2500, 20)) % 1000 * 2 + (rng.random((2500, 20)) < 0.3 + 0.4 * y[:, None])
    ) * 50_021
    X = sp.csr_matrix((np.ones(columns.size), columns.ravel(), np.arange(2501) * 20), (2500, 2**27))
    model = SVC(gamma=0.01).fit(X, y)
    narrow = sp.csr_matrix((X.data, X.indices // 50_021, X.indptr)).toarray()
    assert worst_violation(model, rbf_kernel(narrow, gamma=0.01), y, 1.0) <= 1e-3


@pytest.mark.parametrize(
    "name", ["pima", "sonar", "ionosphere", "oj", "spambase", "satellite", "shuttle"]
)
def test_scores_on_real_data_match_a_tight_libsvm(name):
    X, y = load_set(name)
    X, options = scale(X), {"C": 10, "decision_function_shape": "ovo"}
    theirs = svm.SVC(tol=1e-7, **options).fit(X, y).decision_function(X[::7])
    np.testing.assert_allclose(
        SVC(**options).fit(X, y).decision_function(X[::7]), theirs, atol=5e-3
    )


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
def test_predict_is_exact_on_the_boundary(multi_class):
    X, y = blobs(900, 3)
    model = SVC(C=100, multi_class=multi_class, decision_function_shape="ovo").fit(X, y)
    inside, outside = X[y == 0][:100], X[y == 1][:100]
    for _ in range(30):  # bisect to far closer than float32 can tell
        middle = (inside + outside) / 2
        same = (model.predict(middle) == 0)[:, None]
        inside, outside = np.where(same, middle, inside), np.where(same, outside, middle)
    rows = np.vstack([inside, outside])
    one_by_one = [model.predict(row[None])[0] for row in rows]
    np.testing.assert_array_equal(model.predict(rows), one_by_one)


@pytest.mark.parametrize("n", [500, 3000])
def test_a_warm_start_reaches_the_same_model_sooner(n):
    X, y = blobs(n)
    cold = SVC(C=1.05).fit(X, y)
    warm = SVC(warm_start=True).fit(X, y).set_params(C=1.05).fit(X, y)
    np.testing.assert_allclose(warm.decision_function(X), cold.decision_function(X), atol=5e-3)
    assert warm.fit(X, y).n_iter_[0] < cold.n_iter_[0] / 10


@pytest.mark.parametrize("n", [500, 3000])
@pytest.mark.parametrize(("option", "value"), [("max_iter", 20), ("max_time", 1e-9)])
def test_stopping_early_warns_and_says_how_far_off(n, option, value):
    X, y = blobs(n)
    with pytest.warns(ConvergenceWarning, match="largest KKT violation"):
        model = SVC(**{option: value}).fit(X, y)
    assert (model.certificate_.status, model.fit_status_) == (option, 1)
    best = SVC().fit(X, y).certificate_.objective
    assert (
        model.certificate_.objective - model.certificate_.gap < best < model.certificate_.objective
    )


def test_an_indefinite_kernel_claims_no_minimum():
    X, y = load_breast_cancer(return_X_y=True)
    certificate = SVC(kernel="sigmoid").fit(scale(X), y).certificate_
    assert (certificate.status, certificate.is_local_minimum) == ("kkt", False)
    assert np.isnan(certificate.gap)
