import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV, _sigmoid_calibration
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel

from rampsvm import SVC, RampSVC, RampSVCCV
from rampsvm.models.calibration import Calibration

MODELS = [SVC, RampSVC, RampSVCCV]


@pytest.mark.parametrize("scale", [1.0, 1e-4])
def test_two_classes_are_platt_scaling(scale):
    rng = np.random.default_rng(0)
    y = (rng.random(300) < 0.3).astype(int)
    scores = rng.normal(2 * y - 1.0)
    a, b = _sigmoid_calibration(scores, y)
    squeezed = scale * scores[:, None] - 1
    calibration = Calibration.fit(squeezed, y, np.ones(300), n_classes=2)
    expected = 1 / (1 + np.exp(a * scores + b))
    assert_allclose(calibration.probabilities(squeezed)[:, 1], expected, atol=2e-4)


def test_probabilities_rise_with_the_score_even_if_the_labels_do_not():
    scores = np.linspace(-1, 1, 20)[:, None]
    calibration = Calibration.fit(scores, np.repeat([1, 0], 10), np.ones(20), n_classes=2)
    assert (np.diff(calibration.probabilities(scores)[:, 1]) > 0).all()


@pytest.mark.parametrize("model", [SVC, RampSVC])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(("n_classes", "multi_class"), [(2, "ovo"), (4, "ovo"), (4, "ovr")])
def test_log_loss_matches_scikit_learns(noisy, model, kernel, n_classes, multi_class):
    X, y = noisy(2500, n_classes)
    train, test = slice(600), slice(600, None)
    ours = model(kernel=kernel, probability=True, multi_class=multi_class).fit(X[train], y[train])
    peer = CalibratedClassifierCV(sklearn.svm.SVC(kernel=kernel), ensemble=False)
    expected = log_loss(y[test], peer.fit(X[train], y[train]).predict_proba(X[test]))
    # A line against the rest is a weaker model than the peer's lines between pairs.
    slack = 1.25 if (kernel, multi_class) == ("linear", "ovr") else 1.03
    assert log_loss(y[test], ours.predict_proba(X[test])) < slack * expected


def test_a_model_that_memorises_noise_is_not_confident():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 20)), rng.integers(2, size=300)
    model = SVC(C=100, probability=True).fit(X, y)
    assert ((model.raw_decision_function(X) > 0) == y).all()
    assert np.abs(model.predict_proba(X) - 0.5).max() < 0.2


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_methods_agree_and_raw_scores_are_untouched(noisy, model, n_classes):
    X, y = noisy(150, n_classes)
    fitted = model(probability=True).fit(X, y)
    chances, decision = fitted.predict_proba(X), fitted.decision_function(X)
    assert_allclose(chances.sum(axis=1), 1)
    assert_array_equal(fitted.predict(X), chances.argmax(axis=1))
    logs = np.log(chances)
    assert_allclose(decision, logs[:, 1] - logs[:, 0] if n_classes == 2 else logs, atol=1e-9)
    assert_array_equal(fitted.raw_decision_function(X), model().fit(X, y).decision_function(X))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_two_rows(model, kernel):
    fitted = model(kernel=kernel, probability=True).fit([[-1, -1], [1, 1]], [0, 1])
    line = np.linspace(-1, 1, 6)[:, None] * [1, 1]
    chances = fitted.predict_proba(line)
    assert (np.diff(chances[:, 1]) > 0).all()
    assert_array_equal(fitted.predict(line), [0, 0, 0, 1, 1, 1])


@pytest.mark.parametrize("model", MODELS)
def test_a_class_with_one_row_is_kept(model):
    X, y = load_iris(return_X_y=True)
    X, y = np.vstack([X, [9, 6, 9, 5]]), np.append(y, 3)
    fitted = model(probability=True).fit(X, y)
    assert fitted.score(X, y) > 0.93
    assert fitted.predict_proba(X)[:, 3].argmax() == 150


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
def test_a_class_without_weight_has_no_chance(multi_class):
    X, y = load_iris(return_X_y=True)
    model = SVC(probability=True, gamma=0.1, multi_class=multi_class)
    chances = model.fit(X, y, sample_weight=y > 0).predict_proba(X)
    assert not chances[:, 0].any()
    assert np.mean(chances.argmax(axis=1)[50:] == y[50:]) > 0.9


def test_weights_are_copies_in_any_order_on_any_threads(noisy):
    X, y = noisy(150, 3)
    rng = np.random.default_rng(0)
    counts = rng.integers(4, size=len(y))
    copies = rng.permutation(np.repeat(np.arange(len(y)), counts))
    weighted = RampSVC(probability=True, n_jobs=1).fit(X, y, counts)
    copied = RampSVC(probability=True, n_jobs=2).fit(X[copies], y[copies])
    assert_allclose(weighted.predict_proba(X), copied.predict_proba(X), atol=1e-9)


def test_few_distinct_rows():
    X, y = np.tile([[0.0, 0], [0, 1], [1, 0], [1, 1]], (50, 1)), np.tile([0, 1, 1, 0], 50)
    assert log_loss(y, SVC(probability=True).fit(X, y).predict_proba(X)) < 0.05


def test_balanced_classes_stay_balanced():
    rng = np.random.default_rng(0)
    y = (rng.random(2000) < 0.05).astype(int)
    X = rng.normal(2.0 * y)[:, None]
    plain, balanced = (
        SVC(kernel="linear", probability=True, class_weight=weight).fit(X, y).predict_proba([[1.0]])
        for weight in (None, "balanced")
    )
    assert plain[0, 1] < 0.1
    assert balanced[0, 1] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_every_way_to_give_a_kernel(noisy, n_classes):
    X, y = noisy(120, n_classes)
    expected = SVC(gamma=0.2, probability=True).fit(X, y).predict_proba(X)
    sparse = SVC(gamma=0.2, probability=True).fit(sp.csr_array(X), y)
    function = SVC(kernel=lambda A, B: rbf_kernel(A, B, gamma=0.2), probability=True).fit(X, y)
    assert_allclose(sparse.predict_proba(X), expected, atol=0.01)
    assert_allclose(function.predict_proba(X), expected, atol=0.01)
    K = rbf_kernel(X, gamma=0.2)  # other rows, so other folds
    given = SVC(kernel="precomputed", probability=True).fit(K, y).predict_proba(K)
    assert np.abs(given - expected).mean() < 0.1


def test_out_of_time_says_so(noisy):
    X, y = noisy(3000)
    with pytest.warns(ConvergenceWarning) as caught:
        model = SVC(probability=True, max_time=1e-9).fit(X, y)
    assert any("calibrated on training rows" in str(warning.message) for warning in caught)
    assert np.isfinite(model.predict_proba(X)).all()


def with_floors(n_rows, rates, seed=0):
    """Classes in a ring, recorded at these rates, and the true class of each row."""
    rng, n_classes = np.random.default_rng(seed), len(rates)
    truth = np.arange(n_rows) % n_classes
    angles = 2 * np.pi * truth / n_classes
    X = (
        rng.normal(size=(n_rows, 2))
        + (0.5 + 0.6 * n_classes) * np.c_[np.cos(angles), np.sin(angles)]
    )
    return X, (rng.random((n_rows, 1)) > np.cumsum(rates, axis=1)[truth]).sum(axis=1), truth


ONE_WAY = {2: [[0.7, 0.3], [0, 1]], 3: [[0.7, 0.3, 0], [0, 1, 0], [0.3, 0, 0.7]]}


@pytest.mark.parametrize("n_classes", ONE_WAY)
def test_probabilities_do_not_learn_one_way_noise_into_the_decision(n_classes):
    X, y, _ = with_floors(1500, ONE_WAY[n_classes])
    X_new, recorded, truth = with_floors(20_000, ONE_WAY[n_classes], seed=1)
    model = SVC(probability=True).fit(X, y)
    assert model.score(X_new, truth) > SVC().fit(X, y).score(X_new, truth) - 0.005
    assert np.abs(model.calibration_.noise_rates - ONE_WAY[n_classes]).max() < 0.07
    # They are still the frequencies of the labels, which might have been true outcomes.
    chances = model.predict_proba(X_new)
    deep = (X_new[:, 0] > 2.5) & (truth == 0)
    assert chances[deep, 1].mean() == pytest.approx(np.mean(recorded[deep] == 1), abs=0.06)


@pytest.mark.parametrize("seed", range(20))
def test_floors_never_change_the_likeliest_class(seed):
    rng = np.random.default_rng(seed)
    n_classes = int(rng.integers(3, 7))
    rates = 0.51 * np.eye(n_classes) + 0.49 * rng.dirichlet(np.full(n_classes, 0.2), n_classes)
    layout = {"multi_class": "ovr", "n_classes": n_classes, "present": np.arange(n_classes)}
    calibration = Calibration(
        **layout, slopes=np.ones(1), biases=np.zeros(n_classes), noise_rates=rates
    )
    scores = rng.normal(size=(500, n_classes)) * 10.0 ** rng.integers(-3, 3, (500, 1))
    chances = calibration.probabilities(scores)
    assert (chances.argmax(axis=1) == scores.argmax(axis=1)).all()
    assert np.allclose(calibration.probabilities(1e3 * np.eye(n_classes)), rates)


def test_right_labels_and_class_weights_get_no_floors():
    X, y, truth = with_floors(1000, ONE_WAY[2])
    assert SVC(probability=True, kernel="linear").fit(X, truth).calibration_.noise_rates is None
    assert SVC(probability=True, class_weight="balanced").fit(X, y).calibration_.noise_rates is None
