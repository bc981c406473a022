"""Screening, through the two estimators that have it."""

import math

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.metrics import f1_score
from sklearn.metrics.pairwise import rbf_kernel

from rampsvm import RampSVCCV, TableClassifier, find_label_issues, load, save
from rampsvm.audit.verdict import Verdict

SMALL_GRID = {"Cs": [1, 16], "gammas": ["scale"]}


def one_way(n_rows=900, n_classes=2, apart=3.0, seed=0):
    """Gaussians in a line; 30% of the first class carry the second's label."""
    rng = np.random.default_rng(seed)
    truth = np.arange(n_rows) % n_classes
    X = rng.normal(size=(n_rows, 4))
    X[:, 0] += apart * truth
    return X, np.where((truth == 0) & (rng.random(n_rows) < 0.3), 1, truth), truth


def mask(rows, size):
    return np.isin(np.arange(size), rows)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("make", [RampSVCCV, TableClassifier])
def test_the_default_comes_near_the_best_possible_rule(make, n_classes):
    X, y, truth = one_way(1800, n_classes)
    X_new, _, y_new = one_way(20_000, n_classes, seed=1)
    X_new = X_new.clip(X.min(axis=0), X.max(axis=0))
    model = make().fit(X, y)
    best = 1 - norm.cdf(-1.5) * 2 * (n_classes - 1) / n_classes
    assert model.score(X_new, y_new) > best - 0.015
    assert f1_score(y != truth, mask(model.screened_, len(y))) > 0.8
    assert model.certificate_.screened == len(model.screened_)
    assert f"without the {len(model.screened_)} rows" in model.certificate_.verdict


@pytest.mark.parametrize(
    ("options", "screens"),
    [
        ({"mus": [math.inf]}, False),
        ({"mus": [math.inf], "screen": True}, True),
        ({"screen": False}, False),
        ({"mus": [2]}, True),
    ],
)
def test_hinge_loss_alone_is_a_plain_svm_unless_screening_is_asked_for(options, screens):
    X, y, _ = one_way(300)
    assert bool(len(RampSVCCV(**options, **SMALL_GRID).fit(X, y).screened_)) == screens
    own = {"mu": options.get("mus", [None])[0], "screen": options.get("screen", "auto")}
    table = TableClassifier(**own, audit=False).fit(X, y, test=(X[:9] + 1, y[:9]))
    assert bool(len(table.screened_)) == screens


def test_the_screened_rows_are_the_audits_first_and_are_listed():
    X, y, _ = one_way(400)
    scores = find_label_issues(X, y).scores
    screened = mask(RampSVCCV(**SMALL_GRID).fit(X, y).screened_, 400)
    assert screened[scores > 0.5].all()
    assert not screened[scores < 0.1].any()
    table = TableClassifier().fit(pd.DataFrame(X, index=np.arange(400) + 1000), y)
    assert f1_score(screened, mask(table.screened_ - 1000, 400)) > 0.9
    assert table.screened_.isin(table.audit_.ranking.index).all()


def test_scores_still_count_the_screened_rows():
    X, y, truth = one_way(apart=8)
    ceiling = np.mean(y == truth)
    assert RampSVCCV(**SMALL_GRID).fit(X, y).best_score_ == pytest.approx(ceiling, abs=0.01)
    assessment = TableClassifier(audit=False).fit(X, y).assessment_
    assert assessment.rows == len(y)
    assert assessment.score.value == pytest.approx(ceiling, abs=0.01)


def test_the_plain_rival_is_what_infinite_mu_gives():
    X, y, _ = one_way(600, apart=2.5)
    test = one_way(4000, apart=2.5, seed=1)[::2]
    ours = TableClassifier(audit=False).fit(X, y, test=test).assessment_
    plain = TableClassifier(audit=False, mu=math.inf).fit(X, y, test=test).assessment_
    assert ours.rivals["plain SVM"].value == pytest.approx(plain.score.value, abs=0.015)
    assert ours.score.value > plain.score.value + 0.02


@pytest.mark.parametrize("kernel", ["precomputed", rbf_kernel, "linear"])
def test_any_kernel_is_screened(kernel):
    X, y, truth = one_way(400, apart=5)
    rows = rbf_kernel(X) if kernel == "precomputed" else X
    model = RampSVCCV(kernel=kernel, Cs=[1]).fit(rows, y, np.arange(400) >= 20)
    assert f1_score((y != truth)[20:], mask(model.screened_, 400)[20:]) > 0.9
    assert model.screened_.min() >= 20


@pytest.mark.parametrize("make", [RampSVCCV, TableClassifier])
def test_oversampling_does_not_make_right_labels_look_wrong(make):
    y = (np.arange(600) < 30).astype(int)
    X = np.random.default_rng(0).normal(size=(600, 3)) + [1.8, 0, 0] * y[:, None]
    rows = np.r_[np.arange(600), np.random.default_rng(1).integers(30, size=540)]
    assert len(set(rows[make().fit(X[rows], y[rows]).screened_])) < 5


def test_order_storage_threads_and_weightless_rows_change_nothing(monkeypatch):
    monkeypatch.setattr("rampsvm.selection.validation._WORTH_THREADS", 0)
    X, y, _ = one_way(300)
    expected = mask(RampSVCCV(n_jobs=1, **SMALL_GRID).fit(X, y).screened_, 300)
    order = np.random.default_rng(0).permutation(300)
    moved = RampSVCCV(n_jobs=2, **SMALL_GRID).fit(
        sp.csr_array(np.r_[X[order], 50 * X[:40]]), np.r_[y[order], y[:40]], np.arange(340) < 300
    )
    assert_array_equal(moved.screened_, np.flatnonzero(expected[order]))


@pytest.mark.parametrize("apart", [0, 1.5, 3])
@pytest.mark.parametrize("seed", range(3))
def test_a_rare_class_with_right_labels_is_left_alone(apart, seed):
    y = (np.arange(1000) < 30).astype(int)
    X = np.random.default_rng(seed).normal(size=(1000, 3)) + [apart, 0, 0] * y[:, None]
    assert (
        np.sum(RampSVCCV(**SMALL_GRID, mus=[2], class_weight="balanced").fit(X, y).screened_ < 30)
        <= 2
    )


@pytest.mark.parametrize(("size", "kept"), [(6, 6), (20, 10), (200, 50)])
def test_however_bad_a_class_looks_its_likeliest_rows_stay(size, kept):
    labels = np.repeat([0, 1], [size, 100])
    wrong = np.r_[np.linspace(0.6, 1, size), np.zeros(100)]
    chances = np.where(np.eye(2)[labels], 1 - wrong[:, None], wrong[:, None])
    verdict = Verdict(
        np.arange(len(labels)), chances, labels, np.eye(2), np.ones(2, bool), labels >= 0
    )
    screened = verdict.screening(labels, np.ones(len(labels))).screened
    assert_array_equal(np.flatnonzero(screened), np.arange(kept, size))


def test_a_row_that_a_review_keeps_is_trained_on():
    X, y, _ = one_way(300, apart=6)
    first = TableClassifier().fit(X, y)
    review = first.suspects_.head(5).assign(decision="keep")
    assert review.index.isin(first.screened_).all()
    second = TableClassifier().fit(X, y, review=review)
    assert set(second.screened_) == set(first.screened_) - set(review.index)


def test_a_review_relabels_and_drops_as_an_edit_of_the_table_would():
    X, y, _ = one_way(300, apart=6)
    review = TableClassifier().fit(X, y).suspects_.head(2).assign(decision=["relabel", "drop"])
    edited = np.where(np.arange(300) == review.index[0], 0, y)
    reviewed = TableClassifier().fit(X, y, review=review)
    direct = TableClassifier().fit(X, edited, np.arange(300) != review.index[1])
    assert_allclose(reviewed.predict_proba(X), direct.predict_proba(X), atol=1e-9)


def test_a_large_table_screens_the_rows_that_it_was_scored_on_too(monkeypatch):
    monkeypatch.setattr("rampsvm.tables.search._TUNING_ROWS", 300)
    X, y, truth = one_way(800, apart=6)
    model = TableClassifier().fit(X, y)
    assert f1_score(y != truth, mask(model.screened_, 800)) > 0.95
    assert f1_score(y != truth, mask(model.suspects_.index, 800)) > 0.95


def test_screening_and_floors_are_saved(tmp_path):
    X, y, _ = one_way(400)
    model = RampSVCCV(probability=True, **SMALL_GRID).fit(X, y)
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert model.calibration_.noise_rates[0, 1] == pytest.approx(0.3, abs=0.07)
    assert_array_equal(loaded.screened_, model.screened_)
    assert_allclose(loaded.predict_proba(X), model.predict_proba(X), rtol=0)
    assert loaded.certificate_.screened == len(model.screened_)
