"""Inputs on which other SVM tools hang, crash or are silently wrong."""

import warnings
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from random_problems import confirm
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris, make_classification
from sklearn.exceptions import ConvergenceWarning

import rampsvm
from rampsvm import SVC, MaxMarginClassifier, RampSVC

IRIS, SPECIES = load_iris(return_X_y=True)
NOISY, LABELS = make_classification(
    240, 6, n_informative=4, n_classes=3, flip_y=0.1, random_state=0
)

each_loss = pytest.mark.parametrize("Model", [SVC, RampSVC])
each_engine = pytest.mark.parametrize("kernel", ["rbf", "linear"])
each_estimator = pytest.mark.parametrize(
    "make",
    [
        pytest.param(SVC, id="hinge"),
        pytest.param(RampSVC, id="ramp"),
        pytest.param(partial(SVC, kernel="linear"), id="linear hinge"),
        pytest.param(partial(RampSVC, kernel="linear", multi_class="ovr"), id="linear ramp"),
        pytest.param(partial(RampSVC, probability=True), id="calibrated"),
        pytest.param(partial(MaxMarginClassifier, kernel="rbf", budget_per_row=0.2), id="budget"),
        pytest.param(
            lambda **options: rampsvm.RampSVCCV(Cs=[1, 10], gammas=[0.1], cv=3, **options),
            id="tuned",
        ),
    ],
)


def assert_identical(model, other, X):
    assert_array_equal(model.decision_function(X), other.decision_function(X))


def assert_same_to_tolerance(model, X, other, Z):
    if isinstance(model, RampSVC):  # it may reach another minimum
        assert model.certificate_.objective == pytest.approx(other.certificate_.objective, rel=0.02)
        assert np.mean(model.predict(X) == other.predict(Z)) > 0.95
    else:
        assert_allclose(model.decision_function(X), other.decision_function(Z), atol=0.02)


@each_loss
def test_a_huge_polynomial_kernel_is_solved_or_blamed_on_scale(Model):
    X, y = np.array([[1.0, 99999], [2, 99999]]), np.array([0, 1])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = Model(kernel="poly", degree=2, gamma="auto").fit(X, y)
    confirm(model, X, y)
    if model.certificate_.is_kkt:
        assert_array_equal(model.predict(X), y)
    else:
        assert "scale the features" in str(caught[0].message)


@each_loss
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "blend", "linear", "poly", "sigmoid"])
@pytest.mark.parametrize("gamma", ["scale", "auto"])
@pytest.mark.filterwarnings("error")
def test_overflow_is_blamed_on_scale(Model, kernel, gamma):
    with pytest.raises(ValueError, match="scale"):
        Model(kernel=kernel, gamma=gamma).fit(IRIS * 1e200, SPECIES)


@each_loss
def test_unscaled_features_converge_the_same_for_any_seed(Model):
    X, y = load_breast_cancer(return_X_y=True)
    first, second = (Model(kernel="linear", C=100, random_state=s).fit(X, y) for s in (0, 1))
    confirm(first, X, y)
    assert_identical(first, second, X)


@each_loss
@each_engine
def test_an_offset_changes_nothing(Model, kernel):
    options = {"kernel": kernel, "gamma": 0.5, "decision_function_shape": "ovo"}
    plain, moved = (Model(**options).fit(IRIS + offset, SPECIES) for offset in (0, 1e8))
    assert_same_to_tolerance(plain, IRIS, moved, IRIS + 1e8)


@each_loss
def test_an_offset_leaves_the_default_gamma(Model):
    plain, moved = (Model().fit(IRIS + offset, SPECIES) for offset in (0, 1e8))
    assert moved.gamma_ == pytest.approx(plain.gamma_, rel=1e-6)


@each_loss
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "blend", "linear", "poly", "sigmoid"])
@pytest.mark.parametrize("probability", [False, True])
@pytest.mark.parametrize(
    ("X", "y"),
    [
        (np.ones((6, 2)), np.arange(6) % 2),
        (np.zeros((6, 3)), np.arange(6) % 3),
        (np.c_[IRIS[::5], np.full(30, 7.0)], SPECIES[::5]),
        (IRIS[::5, :1], SPECIES[::5]),
        (IRIS[[0, -1]], SPECIES[[0, -1]]),
    ],
    ids=["identical rows", "all zero", "constant column", "one column", "two rows"],
)
@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:.*constant classifier")
def test_degenerate_data_gives_a_finite_model(Model, kernel, probability, X, y):
    model = Model(kernel=kernel, probability=probability, decision_function_shape="ovo").fit(X, y)
    assert np.isfinite(model.decision_function(X)).all()
    assert np.isfinite(model.certificate_.objective)
    if not probability:
        confirm(model, X, y)


def test_ramp_ignores_and_names_a_far_wrong_row():
    X = np.r_[np.linspace(-2, -1, 20), np.linspace(1, 2, 20), 100][:, None]
    y = np.repeat([0, 1, 0], [20, 20, 1])
    model = RampSVC(kernel="linear").fit(X, y)
    assert_array_equal(model.predict(X[:40]), y[:40])
    assert_array_equal(model.outliers_, [40])


@pytest.mark.parametrize("Model", [SVC, RampSVC, MaxMarginClassifier])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_the_intercept_is_free(Model, store):
    X = store(np.r_[np.linspace(998, 999, 10), np.linspace(1001, 1002, 10)][:, None])
    y = np.repeat([0, 1], 10)
    assert_array_equal(Model(kernel="linear").fit(X, y).predict(X), y)


@each_estimator
def test_a_class_without_weight_keeps_its_place_and_is_never_predicted(make):
    rest = SPECIES > 0
    model = make().fit(IRIS, SPECIES, sample_weight=rest * 1.0)
    assert_array_equal(model.classes_, [0, 1, 2])
    assert model.decision_function(IRIS).shape == (150, 3)
    assert (len(model.n_support_), len(model.intercept_), model.n_support_[0]) == (3, 3, 0)
    far = np.random.default_rng(0).normal(scale=1e3, size=(200, 4))
    assert 0 not in model.predict(np.r_[IRIS, far])
    without = make().fit(IRIS[rest], SPECIES[rest])
    assert np.mean(model.predict(IRIS[rest]) == without.predict(IRIS[rest])) >= 0.98


@each_loss
@each_engine
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("probability", [False, True])
def test_two_classes_without_weight_leave_an_empty_problem(Model, kernel, store, probability):
    y = np.r_[3, 4, SPECIES[2:]]
    model = Model(kernel=kernel, probability=probability).fit(store(IRIS), y, 1.0 * (y < 3))
    assert set(model.predict(IRIS)) == {0, 1, 2}


@each_estimator
def test_row_numbers_are_the_callers_despite_zero_weights(make):
    weights = np.r_[np.zeros(10), np.ones(len(LABELS) - 10)]
    model, without = make().fit(NOISY, LABELS, weights), make().fit(NOISY[10:], LABELS[10:])
    assert_array_equal(model.support_, without.support_ + 10)
    assert_array_equal(model.support_vectors_, NOISY[model.support_])
    if isinstance(model, RampSVC):
        assert_array_equal(model.outliers_, without.outliers_ + 10)


@each_estimator
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_weight_of_k_is_k_copies(make, class_weight):
    rng = np.random.default_rng(0)
    weights = rng.integers(0, 4, len(LABELS))
    weights[:5] = 20
    copies = rng.permutation(np.repeat(np.arange(len(LABELS)), weights))
    weighted = make(class_weight=class_weight).fit(NOISY, LABELS, weights)
    copied = make(class_weight=class_weight).fit(NOISY[copies], LABELS[copies])
    assert_allclose(weighted.decision_function(NOISY), copied.decision_function(NOISY), atol=1e-10)


def with_first(values, first):
    values = np.array(values, dtype=float)
    values.flat[0] = first
    return values


@each_estimator
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"sample_weight": with_first(np.ones(150), np.nan)}, "sample_weight contains NaN"),
        ({"sample_weight": with_first(np.ones(150), np.inf)}, "sample_weight contains infinity"),
        ({"sample_weight": with_first(np.ones(150), -1)}, "Negative values in sample_weight"),
        ({"sample_weight": np.zeros(150)}, "sample_weight is zero"),
        ({"sample_weight": np.ones(149)}, r"sample_weight has shape \(149,\)"),
        ({"sample_weight": 1.0 * (SPECIES == 1)}, "two classes have any weight"),
        ({"sample_weight": np.full(150, 1e308)}, "sample_weight .* too large"),
        ({"X": with_first(IRIS, np.nan)}, "X contains NaN"),
        ({"X": sp.csr_array(with_first(IRIS, np.inf))}, "X contains infinity"),
        ({"X": np.ma.masked_greater(IRIS, 7.5)}, "X contains NaN"),
        ({"y": np.ones(150)}, "1 class"),
        ({"y": IRIS[:, 0]}, "continuous"),
        ({"y": with_first(SPECIES, np.nan)}, "y contains NaN"),
        ({"y": [None, *"ab" * 74, "a"]}, "missing"),
        ({"y": [np.nan, *"ab" * 74, "a"]}, "missing"),
        ({"y": [None, *SPECIES[1:]]}, "missing"),
        ({"y": np.ma.masked_equal(SPECIES, 2)}, "missing"),
        ({"y": np.array(["NaT", "2020", "2021"], "datetime64[Y]")[SPECIES]}, "missing"),
        ({"y": [1, *"ab" * 74, "a"]}, "mixes text and numbers"),
        ({"y": SPECIES[1:]}, "150 in X, 149 in y"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_its_cause_and_loses_nothing(make, changes, cause):
    model = make()
    with pytest.raises(ValueError, match=cause):
        model.fit(**{"X": IRIS, "y": SPECIES} | changes)
    assert vars(model) == vars(clone(model))


def iris_with_a_class_of_one():
    return np.r_[IRIS, [[9.0, 6, 1, 4]]], np.r_[SPECIES, 3]


@pytest.mark.parametrize(
    "make", [partial(SVC, probability=True), lambda: rampsvm.RampSVCCV(probability=True)]
)
def test_a_class_of_one_row_survives_tuning_and_calibration(make):
    X, y = iris_with_a_class_of_one()
    model = make().fit(X, y)
    probabilities = model.predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities[:, 3].argmax() == 150
    assert 150 in model.support_
    assert model.score(X, y) > 0.9


def test_a_class_of_one_row_is_not_written_off_by_the_audit():
    assert not rampsvm.find_label_issues(*iris_with_a_class_of_one()).flagged[150]


@each_loss
@each_engine
def test_probabilities_from_two_rows_rise_with_the_score(Model, kernel):
    model = Model(kernel=kernel, probability=True).fit([[-1, -1], [1, 1]], [0, 1])
    X = np.linspace([-1, -1], [1, 1], 10)
    probabilities = model.predict_proba(X)
    assert (np.diff(probabilities[:, 1]) > 0).all()
    assert_array_equal(model.predict(X), probabilities.argmax(axis=1))
    assert_array_equal(model.predict(X[[0, -1]]), [0, 1])


def with_wide_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def with_unsorted_indices(X):
    X = sp.csr_matrix(X[:, ::-1])
    return sp.csr_matrix((X.data, X.shape[1] - 1 - X.indices, X.indptr), X.shape)


def with_repeated_entries(X):
    X = sp.csr_matrix(X)
    return sp.csr_matrix((X.data.repeat(2) / 2, X.indices.repeat(2), 2 * X.indptr), X.shape)


def buffers(X):
    return [X.data, X.indices, X.indptr] if sp.issparse(X) else [X]


@each_loss
@each_engine
@pytest.mark.parametrize("n_columns", [6, 500])
@pytest.mark.parametrize(
    "store",
    [
        np.array,
        np.asfortranarray,
        sp.csr_array,
        sp.csc_matrix,
        with_wide_indices,
        with_unsorted_indices,
        with_repeated_entries,
        pytest.param(lambda X: X.repeat(2, axis=1)[:, ::2], id="strided"),
        pytest.param(lambda X: X.astype(np.int16), id="integer"),
        pytest.param(lambda X: X.astype(np.float32), id="float32"),
        pytest.param(lambda X: X.astype(">f8"), id="big-endian"),
        pytest.param(lambda X: sp.csr_array(X, dtype=np.float32), id="sparse float32"),
    ],
)
def test_any_read_only_storage_gives_the_same_model(Model, kernel, n_columns, store):
    extra = np.random.default_rng(0).random((120, n_columns - 6)) < 0.02
    X, y = np.c_[np.round(2 * NOISY[:120]), extra], LABELS[:120] > 0
    stored = store(X)
    before = [array.copy() for array in buffers(stored)]
    for array in [*buffers(stored), y]:
        array.flags.writeable = False
    model = Model(kernel=kernel).fit(stored, y)
    assert_same_to_tolerance(model, stored, Model(kernel=kernel).fit(X, y), X)
    assert_allclose(model.decision_function(stored), model.decision_function(X), atol=1e-9)
    for array, earlier in zip(buffers(stored), before, strict=True):
        assert_array_equal(array, earlier)


@each_estimator
def test_the_model_shares_no_memory_with_the_callers_data(make):
    X, y, weights = NOISY.copy(), LABELS.copy(), np.ones(len(LABELS))
    model = make().fit(X, y, weights)
    assert_array_equal(X, NOISY)
    scores = model.decision_function(NOISY)
    X[:], y[:], weights[:] = 0, 0, 0
    assert_array_equal(model.decision_function(NOISY), scores)


@pytest.mark.parametrize("place", [-1, 4])
def test_a_sparse_matrix_with_a_bad_index_is_refused(place):
    X = sp.csr_array(IRIS)
    model = SVC().fit(X, SPECIES)
    X.indices[5] = place
    for use in (model.predict, lambda X: SVC().fit(X, SPECIES)):
        with pytest.raises(ValueError, match="indices"):
            use(X)


@each_loss
def test_the_cache_size_changes_nothing(Model):
    X, y = make_classification(1200, 300, random_state=0)
    small, large = (Model(cache_size=size).fit(X, y) for size in (1, 100_000))
    assert_same_to_tolerance(small, X, large, X)


@each_loss
def test_a_test_by_test_kernel_matrix_is_refused_with_the_shape_expected(Model):
    model = Model(kernel="precomputed").fit(IRIS @ IRIS.T, SPECIES)
    with pytest.raises(ValueError, match=r"\(20, 150\)"):
        model.predict(IRIS[:20] @ IRIS[:20].T)


def test_roles_refuse_labels_that_the_model_never_saw():
    model = SVC().fit(IRIS, np.where(SPECIES == 2, "virginica", "other"))
    with pytest.raises(ValueError, match="not one of the model's classes"):
        model.roles(IRIS, SPECIES == 2)


@each_estimator
def test_threads_repeats_and_row_order_change_nothing(make):
    X, y = make_classification(900, 8, n_informative=6, n_classes=3, class_sep=2, random_state=0)
    model = make(n_jobs=1).fit(X, y)
    assert_identical(model, make(n_jobs=3).fit(X, y), X)
    assert_identical(model, make(n_jobs=None).fit(X[::-1], y[::-1]), X)


@each_loss
@each_engine
@pytest.mark.parametrize(("limit", "value"), [("max_iter", 1), ("max_time", 1e-9)])
def test_a_fit_cut_short_says_so_and_still_predicts(Model, kernel, limit, value):
    X, y = make_classification(20_000, 40, flip_y=0.2, random_state=0)
    with pytest.warns(ConvergenceWarning, match=limit):
        model = Model(kernel=kernel, C=100, **{limit: value}).fit(X, y)
    assert model.certificate_.status == limit
    assert np.isfinite(model.decision_function(X[:100])).all()


@each_loss
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "blend", "linear", "poly", "sigmoid"])
def test_rows_too_large_to_score_are_refused(Model, kernel):
    model = Model(kernel=kernel).fit(IRIS[::3] - 3, SPECIES[::3])
    with pytest.raises(ValueError, match="scale"):
        model.predict([[1.7e308, -1.7e308, 1.7e308, 1.7e308]])
