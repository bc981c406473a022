import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from shared_data import load_set
from sklearn.datasets import load_iris, load_wine
from sklearn.metrics import average_precision_score, f1_score

from rampsvm import find_label_issues
from rampsvm.audit import LabelIssues, evidence
from rampsvm.audit.reasons import Reasons
from rampsvm.audit.verdict import Verdict, weigh_labels
from rampsvm.models.training import TrainingSet
from rampsvm.runtime.clock import Clock

# Classes far apart along one axis are warned of when no label is wrong.
pytestmark = pytest.mark.filterwarnings("ignore::rampsvm.audit.LabelCopyWarning")


def blobs(sizes, apart, seed=0):
    """Unit Gaussians in a line."""
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = np.random.default_rng(seed).normal(size=(len(y), 3))
    X[:, 0] += apart * y
    return X, y


def flip(y, share, only=None, seed=1):
    wrong = np.random.default_rng(seed).random(len(y)) < share
    wrong &= only is None or y == only
    return (y + wrong) % (y.max() + 1), wrong


@pytest.mark.parametrize("sizes", [(300, 300), (200, 200, 200), (950, 50)])
@pytest.mark.parametrize("apart", [4.5, 8])
def test_flipped_labels_are_found_and_mended(sizes, apart):
    X, truth = blobs(sizes, apart)
    y, wrong = flip(truth, 0.06)
    issues = find_label_issues(X, y)
    assert f1_score(wrong, issues.flagged) > 0.85
    assert np.mean(issues.suggested == truth) > 0.98
    assert issues.scores.sum() == pytest.approx(wrong.sum(), rel=0.3)


@pytest.mark.parametrize("changes", [{3: 1}, {120: 0}, {3: 2, 30: 2, 120: 0}, {3: 2, 60: 0}])
def test_a_few_plain_errors(changes):
    X, y = load_iris(return_X_y=True)
    y[list(changes)] = list(changes.values())
    issues = find_label_issues(X, y)
    assert set(issues.ranking[: len(changes)]) == set(changes)
    assert issues.flagged[list(changes)].all()
    assert issues.flagged.sum() <= len(changes) + 1


def test_one_way_noise_is_seen_as_such():
    X, truth = blobs((1000, 1000), 2.5)
    y, wrong = flip(truth, 0.2, only=0)
    issues = find_label_issues(X, y)
    assert_allclose(issues.noise_rates, [[0.8, 0.2], [0, 1]], atol=0.05)
    bayes = (y == 1) * -X[:, 0] - 100 * (y == 0)
    best = average_precision_score(wrong, bayes)
    assert average_precision_score(wrong, issues.scores) > best - 0.02


def test_scores_are_bayes_rule_when_the_model_is_right():
    rng = np.random.default_rng(0)
    logits = 3 * rng.normal(size=(6000, 3))
    chances = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    truth = (rng.random((6000, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    y, _ = flip(truth, 0.2, only=1)
    expected = chances * np.array([[1, 0, 0], [0, 0.8, 0.2], [0, 0, 1]]).T[y]
    expected /= expected.sum(axis=1, keepdims=True)
    verdict = weigh_labels(logits[None], y, np.arange(6000), Clock())
    assert np.abs(verdict.chances - expected).mean() < 0.015


@pytest.mark.parametrize(
    ("sizes", "apart"),
    [
        ((200, 200), 8),
        ((600, 600), 2),
        ((600, 600), 1),
        ((300, 300), 0),
        ((900, 100), 2),
        ((980, 20), 2),
        ((980, 20), 0),
        ((990, 6), 8),
        ((400, 400, 15), 3),
    ],
)
def test_clean_rare_and_overlapping_classes_are_left_alone(sizes, apart):
    summary = find_label_issues(*blobs(sizes, apart)).summary()
    assert summary.flagged.sum() <= (0.02 if apart < 8 else 0) * sum(sizes)
    assert summary.share_flagged.max() <= 0.15


def test_a_class_with_one_row_and_tiny_inputs():
    X, y = blobs((100, 100), 6)
    y[0] = 2
    issues = find_label_issues(X, y)
    assert not issues.flagged.any()
    assert issues.reason(0) == "Its class is tiny, and cannot be told from 0."
    assert issues.summary().judged.tolist() == [True, True, False]
    for X, y in ([[0], [1]], [0, 1]), (np.ones((6, 2)), [0, 1] * 3), (np.eye(3), list("abc")):
        frame = find_label_issues(X, y).to_frame()
        assert frame.score.between(0, 1).all()
        assert not frame.flagged.any()


def test_fine_structure_needs_no_tuning():
    X = np.random.default_rng(0).random((2000, 2))
    y, wrong = flip((6 * X).astype(int).sum(axis=1) % 2, 0.05)
    assert average_precision_score(wrong, find_label_issues(X, y).scores) > 0.7


def test_units_storage_order_and_threads_change_nothing():
    X, truth = load_wine(return_X_y=True)
    y, _ = flip(truth, 0.1)
    expected = find_label_issues(X, y, n_jobs=1).scores
    assert_array_equal(find_label_issues(sp.csr_array(X), y, n_jobs=2).scores, expected)
    assert_array_equal(find_label_issues(X[::-1], y[::-1]).scores[::-1], expected)
    assert_array_equal(find_label_issues(X * 2.0 ** np.arange(13), y).scores, expected)


def test_the_ranking_is_stable_across_seeds():
    X, truth = blobs((500, 500), 2.5)
    y, _ = flip(truth, 0.1)
    first, second = (find_label_issues(X, y, random_state=seed) for seed in (1, 2))
    assert not np.array_equal(first.scores, second.scores)
    assert len(set(first.ranking[:50]) & set(second.ranking[:50])) >= 42


def test_a_mixed_frame_keeps_its_index_and_names_rows_by_it():
    X, truth = blobs((80, 80), 6)
    frame = pd.DataFrame(
        {"mass": 1000 * X[:, 0], "size": X[:, 1], "shade": np.where(truth, "dark", "pale")},
        index=[f"bird-{k}" for k in range(160)],
    )
    frame.iloc[::9, 1] = np.nan
    y = pd.Series(np.where(truth, "crow", "dove"), frame.index)
    frame.iloc[150] = frame.iloc[5]
    y.iloc[100] = "dove"
    issues = find_label_issues(frame, y)
    ranked = issues.to_frame()
    assert sorted(ranked.index) == sorted(frame.index)
    assert ranked.score.is_monotonic_decreasing
    assert ranked[ranked.flagged].suggested.to_dict() == {"bird-100": "crow", "bird-150": "dove"}
    assert "its duplicate is labelled dove (row bird-5)" in ranked.reason["bird-150"]
    cited = re.findall(r"bird-\d+", ranked.reason["bird-100"])
    assert cited
    assert (y[cited] == "crow").all()
    assert issues.summary().most_suggested.to_dict() == {"crow": "dove", "dove": "crow"}


def test_a_reason_counts_the_true_neighbours(monkeypatch):
    monkeypatch.setattr("rampsvm.audit.evidence._MOST_WARPED", 0)
    X, truth = blobs((100, 100), 4)
    y, _ = flip(truth, 0.1)
    issues = find_label_issues(X, y, scale=False)
    for row in issues.ranking[:5]:
        nearest = np.argsort(cdist(X[[row]], X)[0])[1:11]
        others = nearest[y[nearest] != y[row]]
        assert issues.reason(row).startswith(f"{len(others)} of its 10 most similar rows")
        assert f"rows {others[0]}, {others[1]}" in issues.reason(row)


def test_a_row_between_two_other_classes_is_unsure():
    training = TrainingSet.from_labels(np.eye(3), list("abc"), None)
    chances = np.array([[0.1, 0.5, 0.4], [0.1, 0.1, 0.8], [0.1, 0.1, 0.8]])
    verdict = Verdict(
        np.arange(3), chances, chances.argmax(axis=1), np.eye(3), *np.ones((2, 3), bool)
    )
    issues = LabelIssues(training, verdict, Reasons(training, training.X, None, None))
    assert issues.suggested.tolist() == ["unsure", "c", "c"]
    assert issues.has_suggestion.tolist() == [False, True, True]
    assert issues.flagged.tolist() == [True, True, False]


def test_groups_keep_a_wrong_batch_from_vouching_for_itself():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(80), 8)
    truth = groups % 2
    X = rng.normal(size=(80, 30))[groups] + 0.05 * rng.normal(size=(640, 30))
    X[:, :10] += 2.5 * truth[:, None]
    wrong = groups < 4
    y = truth ^ wrong
    assert find_label_issues(X, y).flagged[wrong].mean() < 0.5
    assert find_label_issues(X, y, groups=groups).flagged[wrong].mean() > 0.9


def test_word_counts():
    rng = np.random.default_rng(0)
    truth = np.arange(450) % 3
    topics = rng.dirichlet(np.full(2000, 0.05), 3) + rng.dirichlet(np.full(2000, 0.05))
    X = sp.csr_array(rng.poisson(topics[truth] * rng.integers(15, 200, (450, 1))))
    y, wrong = flip(truth, 0.1)
    assert f1_score(wrong, find_label_issues(X, y).flagged) > 0.9


def test_rows_beyond_the_training_pool_are_judged_too(monkeypatch):
    monkeypatch.setattr(evidence, "_MOST_TRAINED", 200)
    X, truth = blobs((600, 600), 6)
    y, wrong = flip(truth, 0.05)
    assert f1_score(wrong, find_label_issues(X, y).flagged) > 0.9


def test_bad_input():
    X, y = blobs((150, 150), 6)
    for arguments, message in [
        ((X, y[:-1]), "inconsistent numbers"),
        ((X, 0 * y), "greater than one"),
        ((X, X[:, 0]), "continuous"),
        ((np.where(X > 2, np.inf, X), y), "infinity"),
        ((X, np.arange(300) % 250), "at most 200"),
    ]:
        with pytest.raises(ValueError, match=message):
            find_label_issues(*arguments)


def test_real_crowd_errors():
    X, y = load_set("music_crowd")
    wrong = y != load_set("music_crowd", y="y_true")[1]
    assert average_precision_score(wrong, find_label_issues(X, y).scores) > 0.7


def test_none_found_is_not_said_where_errors_could_hide():
    assert find_label_issues(*blobs((200, 200), 9)).conclusion == "No wrong label was found."
    X, y = blobs((500, 500), 1.5)
    issues = find_label_issues(X, y)
    assert issues.conclusion.startswith("No label stands out.")
    assert "cannot be told" in issues.conclusion
    assert issues.in_doubt.mean() == pytest.approx(0.227, abs=0.03)  # the Bayes error
    assert str(find_label_issues(*blobs((200, 200), 0))).startswith("No label could be judged")


def test_a_typo_is_told_from_a_rare_class():
    X, codes = blobs((100, 100, 4, 30), 8)
    X[codes == 3, 0] = X[:30, 0]
    y = np.array(["dog", "cat", "owl", "pug"], dtype=object)[codes]
    y[100:103] = "cart"
    issues = find_label_issues(X, y)
    assert issues.merges == {"cart": "cat"}
    assert "'cart' (3 rows) cannot be told from 'cat'" in str(issues)
    assert "too mixed with other classes: 'pug'" in str(issues)
    assert set(issues.ranking[issues.flagged.sum() :][:3]) == {100, 101, 102}


def test_a_rare_outcome_gets_no_merge_and_no_false_comfort():
    assert not find_label_issues(*blobs((500, 8), 1.5)).merges
    issues = find_label_issues(*blobs((2940, 60), 4))
    assert issues.in_doubt.mean() < 0.01
    assert "cannot be told" in issues.conclusion


def test_no_reason_argues_against_its_flag():
    rng = np.random.default_rng(0)
    truth = np.arange(600) % 2
    X = rng.normal(size=(600, 600)) + 0.25 * truth[:, None] * (np.arange(600) < 400)
    frame = find_label_issues(X, flip(truth, 0.15)[0]).to_frame().query("flagged")
    counts = frame.reason.str.extract(r"^(\d+) of its 10 most similar rows are")[0].astype(float)
    assert counts.min() > 5
    assert counts.isna().any()
    assert frame.reason[counts.isna()].str.startswith("Models that never saw").all()


def test_duplicates_have_the_same_cells_and_do_not_outvote_a_flag():
    texts = [f"{word} only{k} once{k}" for k, word in enumerate(["tasty", "stale"] * 100)]
    y = np.arange(200) % 2
    y[0] = 1
    assert not any(
        "duplicate" in r
        for r in find_label_issues(pd.DataFrame({"text": texts}), y).to_frame().reason
    )
    X, y = blobs((100, 100), 6)
    X[1:4], y[3] = X[0], 1
    for rows in (X, sp.csr_array(X), pd.DataFrame(X)):
        issues = find_label_issues(rows, y)
        assert issues.reason(3).startswith("Conflicting duplicates: 3 of its 3")
        assert "duplicate" not in issues.reason(0)


def test_the_learnt_kernel_finds_errors_among_useless_columns():
    X = np.random.default_rng(0).normal(size=(1200, 30))
    y, wrong = flip((X[:, 0] * X[:, 1] > 0).astype(int), 0.1)
    assert average_precision_score(wrong, find_label_issues(X, y).scores) > 0.8
