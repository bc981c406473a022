"""The clock here moves only when a test says that some work took time."""

import time
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import f1_score
from sklearn.neighbors import NearestNeighbors

from rampsvm import TableClassifier, find_label_issues
from rampsvm.audit import evidence, features, sketch, verdict
from rampsvm.models import floors
from rampsvm.runtime.clock import Clock


@pytest.fixture
def clock(monkeypatch):
    def charge(owner, name, seconds):
        work = getattr(owner, name)

        def charged(*arguments, **options):
            result = work(*arguments, **options)
            fake.now += seconds(*arguments)
            return result

        monkeypatch.setattr(owner, name, charged)

    fake = SimpleNamespace(now=0.0, charge=charge)
    monkeypatch.setattr(time, "monotonic", lambda: fake.now)
    return fake


def noisy_blobs(n_rows, n_classes=2, apart=3):
    rng = np.random.default_rng(0)
    truth = np.arange(n_rows) % n_classes
    X = apart * rng.normal(size=(n_classes, 8))[truth] + rng.normal(size=(n_rows, 8))
    wrong = rng.random(n_rows) < 0.05
    return X, (truth + wrong * rng.integers(1, n_classes, n_rows)) % n_classes, wrong


@pytest.mark.parametrize("n_classes", [2, 40])
def test_no_time_gives_a_rough_answer_without_any_svm(monkeypatch, n_classes):
    monkeypatch.delattr(evidence, "fit_folds")
    X, y, wrong = noisy_blobs(1600, n_classes)
    with pytest.warns(ConvergenceWarning, match="may have missed some.$"):
        found = find_label_issues(X, y, max_time=0)
    assert f1_score(wrong, found.flagged) > 0.9


def test_the_rough_answer_has_not_seen_the_labels_that_it_judges():
    X = np.random.default_rng(0).normal(size=(300, 400))
    with pytest.warns(ConvergenceWarning, match="no label could be judged"):
        find_label_issues(X, np.arange(300) % 2, max_time=0)


def test_ample_time_changes_nothing(clock):
    X, y, _ = noisy_blobs(400, apart=1)
    assert_array_equal(find_label_issues(X, y, max_time=9).scores, find_label_issues(X, y).scores)


def test_no_model_starts_after_the_deadline(clock):
    starts = []
    clock.charge(evidence, "fit_folds", lambda *_: starts.append(clock.now) or 6)
    X, y, wrong = noisy_blobs(400)
    with pytest.warns(ConvergenceWarning, match="Time ran out"):
        assert_array_equal(find_label_issues(X, y, max_time=10, n_jobs=1).flagged, wrong)
    assert starts == [0, 6]


def test_as_many_rows_are_checked_as_time_allows(clock, monkeypatch):
    monkeypatch.setattr(sketch, "_FIRST_ROWS", 200)
    clock.charge(sketch, "_evidence", lambda training, rows, fold: len(rows) / 1000)
    X, y, wrong = noisy_blobs(5000)
    with pytest.warns(ConvergenceWarning, match=r"It checked 1,\d+ of 5,000 rows"):
        found = find_label_issues(X, y, max_time=2)
    assert clock.now <= 2
    assert_array_equal(found.flagged, wrong & found.checked)
    assert "Time ran out" in found.reason(found.checked.argmin())
    assert "not checked" in repr(found)
    with pytest.warns(ConvergenceWarning):
        assert_array_equal(
            find_label_issues(X[::-1], y[::-1], max_time=2).scores[::-1], found.scores
        )
    _, read = TableClassifier(max_time=2).find_suspects(X, y)
    assert any("of 5,000 rows" in note for note in read.notes)


def test_pairs_of_classes_are_fitted_only_while_there_is_time(clock):
    clock.charge(floors, "_log_chances", lambda: 1)
    labels = np.arange(500) % 50
    verdict.weigh_labels(np.eye(50)[None, labels], labels, np.arange(500), Clock(deadline=2.5))
    assert clock.now == 3


def test_columns_are_ranked_only_while_there_is_time(clock, monkeypatch):
    monkeypatch.setattr(features, "_ALWAYS_RANKED", 0)
    clock.charge(features, "_tamed", lambda column: 1)
    X = noisy_blobs(400)[0] * 10.0 ** np.arange(8)
    assert features.comparable(X, Clock(deadline=2.5)).std(axis=0) == pytest.approx(1, abs=0.05)
    assert clock.now == 3


def test_neighbours_are_looked_up_only_while_there_is_time(clock, monkeypatch):
    monkeypatch.setattr("rampsvm.audit.reasons._PRODUCTS_AT_ONCE", 0)
    clock.charge(NearestNeighbors, "kneighbors", lambda search, rows: 0.4 * len(rows))
    X, y, _ = noisy_blobs(400)
    found = find_label_issues(X, y, max_time=10)
    rows = found.ranking[:10]
    reasons = found.reasons(rows)
    assert all("most similar rows" in reason for reason in reasons[:3])
    assert reasons[3:] == [
        f"Models that never saw its label take it for {1 - k}." for k in y[rows[3:]]
    ]
