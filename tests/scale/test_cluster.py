"""Fits on worker processes, against the same fits in memory."""

import os
import pickle
import signal

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from rampsvm import SVC, MaxMarginClassifier, RampSVC, RampSVCCV, load, save

pytest.importorskip("distributed")

import dask.array as da
import dask.dataframe as dd
import joblib
from distributed import get_task_stream

from rampsvm.cluster import pool, solver, worker

pytestmark = pytest.mark.usefixtures("client")


def noisy(n, d=6, n_classes=2, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n)
    X = rng.normal(size=(n, d)) + 0.8 * rng.normal(size=(n_classes, d))[y] + 10
    return X, np.where(rng.random(n) < 0.08, rng.integers(n_classes, size=n), y)


def cut(X, y, sizes):
    return da.from_array(X, chunks=(sizes, -1), asarray=False), da.from_array(y, chunks=(sizes,))


def objective(model, X, y, mu=np.inf):
    violation = 1 - (2 * y - 1) * (X @ model.coef_[0] + model.intercept_[0])
    return (model.coef_**2).sum() / 2 + model.C * violation.clip(0, mu).sum()


def shards_left(client):
    return sum(client.run(lambda: len(worker._shards)).values())


@pytest.mark.parametrize("gathered", [solver.MOST_GATHERED, 0])
def test_hinge_with_empty_uneven_and_one_class_partitions(client, monkeypatch, gathered):
    monkeypatch.setattr(solver, "MOST_GATHERED", gathered)
    X, y = noisy(20_000)
    X, y = X[y.argsort()], np.sort(y)
    model = SVC(kernel="linear").fit(*cut(X, y, (0, 1, 4000, 0, 15_000, 999)))
    best = objective(SVC(kernel="linear", tol=1e-7).fit(X, y), X, y)
    assert model.certificate_.status == "optimal"
    assert objective(model, X, y) == pytest.approx(best, rel=1e-4)
    assert model.certificate_.objective == pytest.approx(objective(model, X, y))
    assert shards_left(client) == 0


@pytest.mark.parametrize("n", [120, 20_000])
def test_ramp_is_certified_and_names_its_outliers_lazily(n):
    X, y = noisy(n)
    model = RampSVC(kernel="linear").fit(*cut(X, y, n // 5))
    local = RampSVC(kernel="linear").fit(X, y)
    assert model.certificate_.status == local.certificate_.status == "p-stationary"
    assert objective(model, X, y, 2) == pytest.approx(objective(local, X, y, 2), rel=0.01)
    assert isinstance(model.outliers_, da.Array)
    beyond = (2 * y - 1) * model.decision_function(X) < -1
    np.testing.assert_array_equal(model.outliers_.compute(), beyond.nonzero()[0])


@pytest.mark.parametrize("copies", [1, 2])
def test_twins_in_different_partitions_still_prove_a_local_minimum(copies):
    X = np.array([-1.0, -1, 1, 1, 1] + [1] * (copies - 1))[:, None]
    y = np.array([0, 0, 1, 1, 0] + [1] * (copies - 1))
    local = RampSVC(kernel="linear").fit(X, y).certificate_
    spread = RampSVC(kernel="linear").fit(*cut(X, y, 1)).certificate_
    assert (spread.status, spread.kink_rows) == ("local-minimum", (4,))
    assert spread.objective == pytest.approx(local.objective)


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
def test_classes_weights_and_lazy_support(multi_class):
    X, y = noisy(1500, n_classes=3)
    X, y = np.repeat(X, 2, axis=0)[y.repeat(2).argsort(kind="stable")], np.sort(y.repeat(2))
    weights = np.random.default_rng(0).integers(0, 3, len(y)) * (np.arange(len(y)) >= 500)
    local = SVC(kernel="linear", tol=1e-8, class_weight="balanced", multi_class=multi_class)
    model = clone(local).fit(*cut(X, y, 500), sample_weight=weights)
    local.fit(X, y, sample_weight=weights)
    np.testing.assert_allclose(model.coef_, local.coef_, atol=1e-6)
    support = model.support_.compute()
    np.testing.assert_array_equal(support, local.support_)
    np.testing.assert_array_equal(model.n_support_.compute(), local.n_support_)
    np.testing.assert_array_equal(model.support_vectors_.compute(), X[support])
    np.testing.assert_allclose(model.dual_coef_.compute(), local.dual_coef_, atol=1e-5)


def test_dataframes_with_words_for_labels():
    X, y = noisy(3000, d=3)
    table = pd.DataFrame(X, columns=list("abc")).assign(label=np.array(["no", "yes"])[y])
    lazy = dd.from_pandas(table, npartitions=4)
    lazy, table = lazy[lazy.index.to_series() >= 800], table[800:]  # empties the first partition
    model = SVC(kernel="linear", tol=1e-6).fit(lazy[list("abc")], lazy["label"])
    local = SVC(kernel="linear", tol=1e-6).fit(table[list("abc")], table["label"])
    assert list(model.feature_names_in_) == list("abc")
    predictions = model.predict(lazy[list("abc")])
    assert isinstance(predictions, da.Array)
    np.testing.assert_array_equal(predictions.compute(), local.predict(table[list("abc")]))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(lazy[list("cba")])


@pytest.mark.parametrize("n_columns", [80, 2000])
def test_sparse_partitions(n_columns):
    X = sp.random(600, n_columns, 10 / n_columns, format="csr", random_state=0)
    y = (X @ np.random.default_rng(0).normal(size=n_columns) > 0).astype(int)
    model, local = SVC(kernel="linear").fit(*cut(X, y, 250)), SVC(kernel="linear").fit(X, y)
    assert model.certificate_.objective == pytest.approx(local.certificate_.objective, rel=1e-4)
    assert (model.support_vectors_.compute() != X[model.support_.compute()]).nnz == 0


def test_predictions_compute_nothing_until_asked():
    X, y = noisy(300, n_classes=3)
    model = SVC(probability=True).fit(X, y)
    lazy = cut(X, y, (100, 0, 200))[0]
    broken = lazy.map_blocks(lambda block: 1 / 0, meta=lazy._meta)
    for name in ("predict", "decision_function", "predict_proba"):
        expected = getattr(model, name)(X)
        assert getattr(model, name)(broken).shape == expected.shape
        np.testing.assert_allclose(getattr(model, name)(lazy).compute(), expected, atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_low_rank_model_is_the_one_fitted_in_memory(n_classes):
    X, y = noisy(4000, n_classes=n_classes)
    local = SVC(n_components=60, tol=1e-6)
    model = clone(local).fit(*cut(X, y, 900))
    local.fit(X, y)
    assert model.certificate_.approximate
    np.testing.assert_array_equal(model.support_, local.support_)
    np.testing.assert_allclose(model.decision_function(X), local.decision_function(X), atol=1e-4)


def test_a_fitted_model_travels_without_its_data(tmp_path):
    X, y = noisy(20_000)
    model = RampSVC(kernel="linear", effort=0).fit(*cut(X, y, 5000))
    assert len(pickle.dumps(model)) < 10_000
    save(model, tmp_path / "model.rampsvm")
    np.testing.assert_array_equal(load(tmp_path / "model.rampsvm").predict(X), model.predict(X))
    assert isinstance(model.fit(X, y).outliers_, np.ndarray)


def test_traffic_does_not_grow_with_the_rows(monkeypatch):
    monkeypatch.setattr(solver, "MOST_GATHERED", 0)
    broadcast, sizes = pool.WorkerPool._broadcast, []

    def measured(self, function, *arguments):
        replies = broadcast(self, function, *arguments)
        sizes.append(len(pickle.dumps((arguments, replies))))
        return replies

    monkeypatch.setattr(pool.WorkerPool, "_broadcast", measured)
    typical = []
    for n in (4000, 60_000):
        sizes.clear()
        SVC(kernel="linear").fit(*cut(*noisy(n, d=20), 1000))
        typical.append(np.percentile(sizes, 90))
    assert typical[1] < 1.2 * typical[0]


def test_spilled_shards_give_the_same_model(client):
    X, y = noisy(30_000, d=20)
    expected = RampSVC(kernel="linear", effort=0).fit(*cut(X, y, 10_000))
    usual = worker._RESIDENT_SHARE

    def set_share(share):
        from rampsvm.cluster import worker

        worker._RESIDENT_SHARE = share

    client.run(set_share, 0.0)
    try:
        model = RampSVC(kernel="linear", effort=0).fit(*cut(X, y, 10_000))
    finally:
        client.run(set_share, usual)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-8)


def test_limits_stop_the_fit():
    with pytest.warns(ConvergenceWarning):
        model = SVC(kernel="linear", max_iter=1).fit(*cut(*noisy(20_000), 5000))
    assert model.certificate_.status == "max_iter"


@pytest.mark.parametrize(
    ("model", "error", "words"),
    [
        (SVC(), ValueError, "n_components"),
        (SVC(kernel="precomputed"), ValueError, "precomputed"),
        (SVC(kernel="linear", probability=True), ValueError, "probability"),
        (SVC(kernel="linear", C=np.inf), ValueError, "C=inf"),
        (MaxMarginClassifier(), TypeError, "gather"),
        (RampSVCCV(kernel="linear"), TypeError, "gather"),
    ],
)
def test_what_would_gather_the_rows_is_refused(model, error, words):
    with pytest.raises(error, match=words):
        model.fit(*cut(*noisy(100), 50))


def test_bad_input_is_named_and_leaves_nothing(client):
    X, y = noisy(100)
    model = SVC(kernel="linear")
    with pytest.raises(ValueError, match="inconsistent numbers"):
        model.fit(cut(X, y, 50)[0], y[1:])
    with pytest.raises(ValueError, match="one"):
        model.fit(*cut(X, 0 * y, 50))
    X[70, 1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.fit(*cut(X, y, 50))
    assert not hasattr(model, "n_features_in_")
    assert shards_left(client) == 0


def test_tuning_through_joblib(client):
    X, y = noisy(400)
    local = RampSVCCV(Cs=[0.1, 1], gammas=[0.05, 0.2], cv=3).fit(X, y)
    with get_task_stream(client) as stream, joblib.parallel_config(backend="dask"):
        model = clone(local).fit(X, y)
    assert stream.data
    assert model.best_params_ == local.best_params_


@pytest.mark.parametrize(("kind", "moment"), [(SVC, 12), (RampSVC, 30)])
def test_killing_a_worker_changes_nothing(client, monkeypatch, kind, moment):
    client.wait_for_workers(2)
    X, y = noisy(20_000)
    expected = kind(kernel="linear").fit(*cut(X, y, 2500))
    ask, asked = pool.WorkerPool.ask, []

    def ask_after_a_death(self, order):
        asked.append(order)
        if len(asked) == moment:
            held = self._broadcast(worker.list_shards)
            victim = max(held, key=lambda address: len(held[address]))
            os.kill(client.run(os.getpid)[victim], signal.SIGKILL)
        return ask(self, order)

    monkeypatch.setattr(pool.WorkerPool, "ask", ask_after_a_death)
    model = kind(kernel="linear").fit(*cut(X, y, 2500))
    assert len(asked) > moment
    assert model.certificate_.is_kkt
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-8)
