"""A quick share of the seeded problems. RAMPSVM_FUZZ multiplies their number."""

import os

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from random_problems import confirm, draw_case, fit_and_confirm

from rampsvm import SVC, MaxMarginClassifier, RampSVC, RampSVCCV, find_label_issues, load, save

EFFORT = int(os.environ.get("RAMPSVM_FUZZ", "1"))
pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore:.*constant classifier",
    "error::RuntimeWarning",
)


def seeds(first, count):
    return pytest.mark.parametrize("seed", range(first, first + count * EFFORT))


def options_for(Model, case):
    accepted = Model().get_params()
    return {name: value for name, value in case.model.get_params().items() if name in accepted}


def fits(model, case, *causes):
    """Whether it was fitted; if not, the message names the scale or one of these causes."""
    try:
        model.fit(case.X, case.y, case.weights)
    except ValueError as error:
        if any(cause in str(error) for cause in ("scale", *causes)):
            return False
        raise
    return True


def assert_survives_saving(model, X, folder):
    save(model, folder / "model")
    assert_array_equal(load(folder / "model").decision_function(X), model.decision_function(X))


@seeds(0, 250)
def test_every_fit_ends_with_a_true_certificate_or_a_reason(seed):
    fit_and_confirm(draw_case(seed))


@seeds(100_000, 25)
def test_a_warm_start_from_another_problem_is_as_true(seed):
    case = draw_case(seed)
    model, labels = case.model.set_params(warm_start=True), case.y
    case.y = np.roll(labels, 1) if case.weights is None else labels
    if fits(model.set_params(C=model.C * 30), case):
        case.y, case.weights = labels, None
        model.set_params(C=model.C / 30)
        fit_and_confirm(case)


@seeds(200_000, 25)
def test_probabilities_are_proper_and_decide(seed, tmp_path):
    case = draw_case(seed)
    if fits(model := case.model.set_params(probability=True), case):
        confirm(model, case.X, case.y, case.weights)
        probabilities = model.predict_proba(case.X)
        assert_allclose(probabilities.sum(axis=1), 1)
        assert_array_equal(model.predict(case.X), probabilities.argmax(axis=1))
        assert_survives_saving(model, case.X, tmp_path)


@seeds(300_000, 25)
def test_a_margin_keeps_to_its_budget_or_is_refused(seed, tmp_path):
    case, budget = draw_case(seed), [0.0, 0.1, 0.5][seed % 3]
    model = MaxMarginClassifier(**options_for(MaxMarginClassifier, case))
    model.set_params(budget_per_row=budget, class_weight=None)
    if fits(model, case, "budget", "separa", "semidefinite"):
        assert_survives_saving(model, case.X, tmp_path)
        if model.certificate_.is_kkt and len(model.classes_) == 2:
            slack = np.maximum(1 - (2 * case.y - 1) * model.decision_function(case.X), 0)
            assert np.average(slack, weights=case.weights) <= budget + 3 * model.tol


@seeds(400_000, 12)
def test_tuning_ends_with_a_true_certificate_or_a_reason(seed, tmp_path):
    case = draw_case(seed)
    model = RampSVCCV(Cs=2, gammas=2, cv=3, **options_for(RampSVCCV, case))
    if fits(model, case):
        confirm(model.best_estimator_, case.X, case.y, case.weights)
        assert_survives_saving(model, case.X, tmp_path)


@seeds(500_000, 8)
def test_an_audit_scores_every_row(seed):
    case = draw_case(seed)
    scores = find_label_issues(sp.csr_array(case.X) if seed % 2 else case.X, case.y).scores
    assert scores.shape == case.y.shape
    assert ((scores >= 0) & (scores <= 1)).all()


@pytest.mark.parametrize("model", [SVC(), RampSVC(kernel="linear")])
def test_the_check_catches_a_certificate_for_other_labels(model):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 2)), np.arange(40) % 2
    X[:, 0] += 3 * y
    confirm(model.fit(X, y), X, y)
    y[model.support_[0]] ^= 1
    with pytest.raises(AssertionError, match=r"claims KKT|out of balance"):
        confirm(model, X, y)
