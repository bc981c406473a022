import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_array_equal
from sklearn.datasets import load_iris, make_blobs
from sklearn.exceptions import ConvergenceWarning

import rampsvm
from rampsvm import SVC, MaxMarginClassifier, RampSVC, RampSVCCV
from rampsvm.solvers.engines import Engines


@pytest.fixture
def tied():
    """Three blobs, and points of which some win one vote each."""
    X, y = make_blobs(random_state=27)
    return X, y, np.random.default_rng(0).uniform(X.min(0), X.max(0), (10_000, 2))


@pytest.mark.parametrize(
    "model",
    [RampSVC(kernel="linear"), RampSVCCV(kernel="linear"), MaxMarginClassifier(budget_per_row=0.4)],
)
def test_our_own_estimators_break_ties_by_score(tied, model):
    X, y, points = tied
    best = model.fit(X, y).decision_function(points).argmax(axis=1)
    assert_array_equal(model.predict(points), best)
    assert_array_equal(model.set_params(decision_function_shape="ovo").predict(points), best)
    assert (model.set_params(break_ties=False).predict(points) != best).any()


def test_svc_gives_a_tie_to_the_first_class_as_scikit_learn_does(tied):
    X, y, points = tied
    ours, peer = (kind(kernel="linear", tol=1e-8).fit(X, y) for kind in (SVC, sklearn.svm.SVC))
    assert_array_equal(ours.predict(points), peer.predict(points))


def test_scikit_learns_own_parameters_fit(tmp_path):
    X, y = load_iris(return_X_y=True)
    model = SVC(**{**sklearn.svm.SVC().get_params(), "probability": "deprecated"}).fit(X, y)
    assert not hasattr(model, "predict_proba")
    rampsvm.save(model, tmp_path / "model")
    assert_array_equal(rampsvm.load(tmp_path / "model").predict(X), SVC().fit(X, y).predict(X))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_no_further_problem_is_set_up_once_time_has_run_out(monkeypatch, tmp_path, kernel):
    X, y = make_blobs(300, centers=20, random_state=0)
    made, solver = [], Engines.solver
    monkeypatch.setattr(Engines, "solver", lambda *a: made.append(1) or solver(*a))
    with pytest.warns(ConvergenceWarning):
        model = SVC(kernel=kernel, C=2, probability=True, max_time=1e-9).fit(X, y)
    assert len(made) == 1
    assert model.certificate_.status == "max_time"
    assert model.parts_[-1].certificate.objective == 2 * 30  # every row has a violation of 1
    rampsvm.save(model, tmp_path / "model")
    assert np.isfinite(rampsvm.load(tmp_path / "model").predict_proba(X)).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_huge_stand_in_in_most_rows_leaves_the_other_values_their_digits():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y, X[:120, 2] = X[:, 0] * X[:, 2] > 0, 1e17
    model = SVC(gamma=0.5).fit(X, y)
    values = np.exp(-0.5 * ((X[:, None] - model.support_vectors_) ** 2).sum(axis=2))
    expected = values @ model.dual_coef_[0] + model.intercept_
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-9)
