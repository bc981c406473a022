"""A quick share of the seeded problems. RAMPSVM_FUZZ multiplies their number."""

import itertools
import os

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from random_problems import (
    CERTIFIED,
    LEAST_CERTIFIED_SHARE,
    certified_share,
    confirm,
    dense,
    draw_case,
    fit_and_confirm,
    fits,
    gamma_for,
    gram,
    is_well_posed,
)
from sklearn import svm

from rampsvm import (
    SVC,
    BudgetError,
    MaxMarginClassifier,
    NotSeparableError,
    RampSVC,
    RampSVCCV,
    find_label_issues,
    load,
    save,
)

EFFORT = int(os.environ.get("RAMPSVM_FUZZ", "1"))
SMALL_BATCH_FLOOR = 0.75  # chance moves the share of a dozen or two problems further
pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore:.*constant classifier",
    "error::RuntimeWarning",
)


def seeds(first, count):
    return pytest.mark.parametrize("seed", range(first, first + count * EFFORT))


def batches(first, size, count=1):
    starts = range(first, first + size * count * EFFORT, size)
    return pytest.mark.parametrize("batch", [range(s, s + size) for s in starts], ids=str)


def options_for(Model, case):
    accepted = Model().get_params()
    return {name: value for name, value in case.model.get_params().items() if name in accepted}


def assert_mostly_certified(outcome_of, seeds, floor=LEAST_CERTIFIED_SHARE):
    """One test holds a whole batch, so its share does not depend on how tests are spread out."""
    outcomes = {}
    for seed in seeds:
        try:
            outcomes[seed] = outcome_of(seed)
        except Exception as error:
            error.add_note(f"{seed=}: {draw_case(seed).story}")
            raise
    rest = {seed: outcome for seed, outcome in outcomes.items() if outcome not in CERTIFIED}
    assert certified_share(outcomes.values()) >= floor, f"too few are certified: {rest}"


def assert_survives_saving(model, X, folder):
    save(model, folder / "model")
    assert_array_equal(load(folder / "model").decision_function(X), model.decision_function(X))


@batches(0, 50, 5)
def test_nearly_every_fit_ends_with_a_true_certificate_and_the_rest_with_a_reason(batch):
    assert_mostly_certified(lambda seed: fit_and_confirm(draw_case(seed)), batch)


@batches(100_000, 25)
def test_a_warm_start_from_another_problem_is_as_true(batch):
    def outcome_of(seed):
        case = draw_case(seed)
        model, labels = case.model.set_params(warm_start=True), case.y
        case.y = np.roll(labels, 1) if case.weights is None else labels
        if not fits(model.set_params(C=model.C * 30), case):
            return "refused"
        case.y, case.weights = labels, None
        model.set_params(C=model.C / 30)
        return fit_and_confirm(case)

    assert_mostly_certified(outcome_of, batch, SMALL_BATCH_FLOOR)


@batches(200_000, 25)
def test_probabilities_are_proper_and_decide(batch, tmp_path):
    def outcome_of(seed):
        case = draw_case(seed)
        if not fits(model := case.model.set_params(probability=True), case):
            return "refused"
        confirm(model, case.X, case.y, case.weights)
        assert model.certificate_.is_kkt or not is_well_posed(case)
        probabilities = model.predict_proba(case.X)
        assert_allclose(probabilities.sum(axis=1), 1)
        assert_array_equal(model.predict(case.X), probabilities.argmax(axis=1))
        assert_survives_saving(model, case.X, tmp_path)
        return model.certificate_.status

    assert_mostly_certified(outcome_of, batch, SMALL_BATCH_FLOOR)


def kernel_matrix(case):
    X = dense(case.X)
    if case.model.kernel == "linear":
        return (X - X.mean(axis=0)) @ (X - X.mean(axis=0)).T
    return gram(case.model, X, gamma_for(case))


def libsvm_finds_a_margin(case, budget):
    """Whether every binary problem has a boundary within the budget, and no constant is."""
    K, classes = kernel_matrix(case), np.unique(case.y)
    K = (K / (abs(K).max() or 1)).astype(float)
    weights = np.ones(len(K)) if case.weights is None else case.weights / case.weights.mean()
    if case.model.multi_class == "ovo":
        problems = [(np.isin(case.y, pair), pair[1]) for pair in itertools.combinations(classes, 2)]
    else:
        problems = [(True, positive) for positive in classes]
    for involved, positive in problems:
        rows = np.flatnonzero(involved & (weights > 0))
        sign, weight = np.where(case.y[rows] == positive, 1, -1), weights[rows]
        if len(set(sign)) < 2:
            continue
        peer = svm.SVC(kernel="precomputed", C=1e4, max_iter=100_000)
        margins = sign * peer.fit(K[rows][:, rows], sign, weight).decision_function(
            K[rows][:, rows]
        )
        slack = np.average(np.maximum(1 - margins, 0), weights=weight)
        slack_of_a_constant = 1 - abs(np.average(sign, weights=weight))
        if not (margins.min() > 0.5 or slack < budget) or budget > slack_of_a_constant - 1e-6:
            return False
    return True


@batches(300_000, 25)
def test_a_margin_keeps_to_its_budget_or_is_rightly_refused(batch, tmp_path):
    def outcome_of(seed):
        case, budget = draw_case(seed), [0.0, 0.1, 0.5][seed % 3]
        model = MaxMarginClassifier(**options_for(MaxMarginClassifier, case))
        model.set_params(budget_per_row=budget, class_weight=None)
        try:
            model.fit(case.X, case.y, case.weights)
        except ValueError as error:
            if "semidefinite" in str(error):
                assert np.linalg.eigvalsh(kernel_matrix(case).astype(float))[0] < 0
                assert model.kernel == "sigmoid"
            elif isinstance(error, BudgetError | NotSeparableError) or "too thin" in str(error):
                assert not libsvm_finds_a_margin(case, budget), "refused, but a margin exists"
            else:
                raise
            return "refused"
        assert_survives_saving(model, case.X, tmp_path)
        if model.certificate_.is_kkt and len(model.classes_) == 2:
            slack = np.maximum(1 - (2 * case.y - 1) * model.decision_function(case.X), 0)
            assert np.average(slack, weights=case.weights) <= budget + 3 * model.tol
        return model.certificate_.status

    assert_mostly_certified(outcome_of, batch, floor=0.2)  # over half have no margin to find


@batches(400_000, 12)
def test_tuning_ends_with_a_true_certificate_or_a_reason(batch, tmp_path):
    def outcome_of(seed):
        case = draw_case(seed)
        model = RampSVCCV(Cs=2, gammas=2, cv=3, **options_for(RampSVCCV, case))
        if not fits(model, case):
            return "refused"
        weights = np.ones(len(case.y)) if case.weights is None else case.weights.copy()
        weights[model.screened_] = 0
        confirm(model.best_estimator_, case.X, case.y, weights)
        assert_survives_saving(model, case.X, tmp_path)
        return model.certificate_.status

    assert_mostly_certified(outcome_of, batch, SMALL_BATCH_FLOOR)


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


def test_the_check_catches_a_solver_that_stops_early():
    case = draw_case(0)
    assert fit_and_confirm(case) in CERTIFIED
    case.model.set_params(max_iter=1)
    with pytest.raises(AssertionError, match="well-posed"):
        fit_and_confirm(case)
    with pytest.raises(AssertionError, match="too few"):
        assert_mostly_certified(lambda seed: "kkt" if seed % 5 else "stalled", range(50))


def test_the_check_catches_a_refusal_without_cause(monkeypatch):
    def refuse(*_):
        raise ValueError("The kernel overflows on these features; scale them.")

    case = draw_case(0)
    monkeypatch.setattr(case.model, "fit", refuse)
    with pytest.raises(ValueError, match="overflows"):
        fit_and_confirm(case)
