"""What a table gets with no option: a learnt kernel, rare classes that rank, and bounded work."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

import rampsvm
from rampsvm import TableClassifier
from rampsvm.encoding.encoders import TableEncoding
from rampsvm.models.training import TrainingSet
from rampsvm.runtime.clock import Clock
from rampsvm.tables import assessment, sampling
from rampsvm.tables.preparation import prepare
from rampsvm.warping.folds import learn_warps


def few_matter(n, seed=0):
    X = np.random.default_rng(seed).normal(size=(n, 20))
    return X, (X[:, 0] > 0.5) ^ (X[:, 1] > 0)


def test_idle_columns_cost_far_less_than_with_rbf():
    test = few_matter(2000, 1)
    default, rbf = (
        TableClassifier(kernel=kernel, audit=False).fit(*few_matter(600), test=test)
        for kernel in ("auto", "rbf")
    )
    assert default.score(*test) > 0.95 > 0.8 > rbf.score(*test)
    assert default.assessment_.score.value == default.score(*test)
    assert default.certificate_.is_p_stationary
    assert rbf.warp_ is None


@pytest.mark.filterwarnings("ignore::rampsvm.tables.classifier.UnfamiliarDataWarning")
def test_random_labels_give_neither_a_score_nor_confidence():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2300, 60)), rng.integers(2, size=2300)
    model = TableClassifier(audit=False).fit(X[:300], y[:300])
    assert model.assessment_.score.low < 0.5 < model.assessment_.score.high
    assert log_loss(y[300:], model.predict_proba(X[300:])) < np.log(2) + 0.02


def test_a_held_out_label_reaches_nothing_that_scores_it():
    X, y = few_matter(300)
    y = y ^ (np.arange(300) % 7 == 0)
    model, held_out = TableClassifier(audit=False), np.arange(0, 300, 5)
    predicted = []
    for labels in (y, y ^ np.isin(np.arange(300), held_out)):
        data = prepare(X, labels, model.get_params(), weights=None, groups=None, marks=None)
        rows = data.examples.without(held_out), data.examples[held_out], held_out
        trial = assessment._run_trial(
            model._procedure(data, data.examples.X, None, Clock()), *rows, Clock()
        )
        assert len(trial.fit.tuning.screened) > 5
        predicted.append(trial.probabilities["chosen"])
    assert_array_equal(*predicted)


def test_a_folds_warp_does_not_depend_on_the_labels_that_it_holds_out(monkeypatch):
    X, y = few_matter(300)
    tests = np.array_split(np.arange(300), 3)
    monkeypatch.setattr("rampsvm.warping.folds._tests", lambda *_: tests)
    values = []
    for labels in (y, y ^ (np.arange(300) < 100)):
        training = TrainingSet.from_labels(np.asarray(X), labels)
        warps = learn_warps(training, groups=None, seed=0, clock=Clock(), n_threads=1)[0]
        values.append([warp.lengths[: warp.starts[1]] for warp in warps.by_fold])
    assert_array_equal(values[0][0], values[1][0])
    assert not np.allclose(values[0][1], values[1][1])


def test_threads_do_not_change_the_model():
    X, y = few_matter(900)
    one, two = (
        TableClassifier(audit=False, n_jobs=n).fit(X, y, test=few_matter(50, 1)) for n in (1, 2)
    )
    assert_array_equal(one.predict_proba(X), two.predict_proba(X))


@pytest.mark.parametrize("kernel", ["auto", "rbf", "linear"])
def test_a_rare_class_is_ranked_and_keeps_its_frequency(kernel):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 5))
    chance = expit(X[:, 0] + X[:, 1] / 2 - 3.7)
    y = rng.random(len(X)) < chance
    test = X[2000:], y[2000:]
    model = TableClassifier(kernel=kernel, audit=False).fit(X[:2000], y[:2000], test=test)
    probabilities = model.predict_proba(test[0])[:, 1]
    assert roc_auc_score(test[1], probabilities) > roc_auc_score(test[1], chance[2000:]) - 0.03
    assert probabilities.mean() == pytest.approx(y[:2000].mean(), rel=0.2)


def test_a_large_table_is_sampled_and_says_so_until_effort_buys_it_all(monkeypatch, tmp_path):
    monkeypatch.setattr(sampling, "_ALWAYS_AFFORDABLE", 100)
    monkeypatch.setattr(sampling, "_VALUES_PER_ROW", 30)
    X, y = few_matter(1000)
    options = {"kernel": "blend", "C": 10.0, "gamma": 1.0, "mu": np.inf, "audit": False}
    rampsvm.save(TableClassifier(**options).fit(X, y), tmp_path / "model")
    model = rampsvm.load(tmp_path / "model")
    rows = model.model_.shape_fit_[0]
    assert 200 < rows < 300
    assert model.certificate_.sampled_share == pytest.approx(rows / 1000, abs=0.005)
    assert "on a sample of 24% of the rows" in model.certificate_.verdict
    assert "--effort" in model.notes_[0]

    exact = TableClassifier(effort=5, **options).fit(X, y)
    assert (exact.model_.shape_fit_[0], exact.certificate_.sampled_share) == (1000, 1)
    assert exact.notes_ == ()


def test_a_sample_keeps_a_rare_class_and_its_frequency(monkeypatch):
    monkeypatch.setattr(sampling, "_ALWAYS_AFFORDABLE", 2000)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 3))
    y = rng.random(len(X)) < expit(X[:, 0] - 6)
    model = TableClassifier(effort=0.05, audit=False).fit(X, y)
    assert model.certificate_.sampled_share < 0.2
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.35)


def test_a_signal_spread_over_many_columns_is_not_lost():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2400)
    X = rng.normal(size=(2400, 200)) + 0.2 * y[:, None]
    default, rbf = (
        TableClassifier(kernel=kernel, audit=False).fit(X[:400], y[:400], test=(X[400:], y[400:]))
        for kernel in ("auto", "rbf")
    )
    assert default.assessment_.score.value > rbf.assessment_.score.value - 0.02


def test_weights_that_fade_to_nothing_are_fitted_and_certified():
    X, y = few_matter(400)
    model = TableClassifier(audit=False, max_time=60).fit(X, y, np.exp(-np.arange(400) / 6))
    assert model.certificate_.is_kkt
    assert "with smoothing" in model.certificate_.verdict


@pytest.mark.parametrize("kernel", ["auto", "rbf"])
def test_classes_that_are_one_group_each_get_a_model(kernel):
    X, y = few_matter(60)
    model = TableClassifier(kernel=kernel, metric="f1", audit=False).fit(X, y, groups=y)
    assert model.score(X, y) > 0.5


def test_memory_follows_the_columns_and_not_their_levels():
    codes = np.random.default_rng(0).integers(60, size=(20_000, 10))
    table = pd.DataFrame(codes).astype("category")
    encoding = TableEncoding.fit(table)
    tracemalloc.start()
    X = encoding.transform(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * X.shape[0] * X.shape[1] / 8
    assert_allclose(X.sum(axis=1), 10)
